// Which cores read a project's XML.
#include <algorithm>

#include "pleat/base/text.h"
#include "pleat/contracts/unitfile/vocabulary.h"
#include "pleat/server/cores/cores.h"

namespace pleat::server {
namespace {

/// Records the terms of a project that was added before they were kept.
void survey_project(Site& site, const Project& project) {
  std::set<std::string> terms;
  for (int run = 0; run < project.runs; ++run) {
    const std::shared_ptr<const RunFacts> facts = site.runs.facts(project.id, run);
    site.runs.fetch_inputs(facts->run);
    terms.merge(unitfile::xml_terms(facts->inputs));
  }
  site.database.transaction([&] {
    const std::optional<Project> before = site.database.catalog.project(project.id, Read::kForUpdate);
    if (!before || before->runs != project.runs) {
      throw Conflict("it has changed meanwhile");
    }
    Project after = *before;
    after.needs.xml.assign(terms.begin(), terms.end());
    site.database.catalog.update_project(*before, after);
  });
}

}  // namespace

std::string unread_by(const CoreRecord& core, const Requirements& needs) {
  if (core.manifest.empty()) {
    return "";
  }
  const coreapi::Manifest& manifest = manifest_of(core);
  if (needs.xml.empty() && manifest.os != coreapi::kLinux) {
    return "inputs that the server has not surveyed";
  }
  return unitfile::unread_terms(manifest, needs.xml);
}

std::vector<std::string> reading_warnings(const std::vector<CoreRecord>& cores, const Project& project) {
  std::map<std::string, std::string> unread;
  for (const CoreRecord& core : cores) {
    if (core.state != CoreState::kWithdrawn && !core.manifest.empty()) {
      const std::string terms = unread_by(core, project.needs);
      if (const auto [entry, is_first] = unread.emplace(manifest_of(core).os, terms); terms.empty()) {
        entry->second.clear();
      }
    }
  }
  std::vector<std::string> warnings;
  for (const auto& [os, terms] : unread) {
    if (!terms.empty()) {
      warnings.push_back(
          fmt::format("project {0} goes to no machine that runs {1}, since no core for {1} reads {2}",
                      project.id, coreapi::os_name(os), terms));
    }
  }
  return warnings;
}

std::vector<std::string> core_warnings(const Catalog& catalog) {
  std::vector<std::string> warnings;
  if (const std::optional<std::string> warning = cuda_warning(catalog.cores)) {
    warnings.push_back(*warning);
  }
  for (const Project& project : catalog.projects) {
    if (project.state == ProjectState::kActive) {
      std::ranges::copy(reading_warnings(catalog.cores, project), std::back_inserter(warnings));
    }
  }
  return warnings;
}

void survey_projects(Site& site, const Report& report) {
  const std::shared_ptr<const Catalog> catalog = site.database.catalog.current();
  for (const Project& project : catalog->projects) {
    if (project.state == ProjectState::kRetired || !project.needs.xml.empty()) {
      continue;
    }
    report(fmt::format("Reading the inputs of project {}, to see which cores can fold it", project.id));
    try {
      survey_project(site, project);
    } catch (const Error& error) {
      report(fmt::format("Warning: cannot survey project {}: {}. Publish the core again to try once more",
                         project.id, error.what()));
    }
  }
}

}  // namespace pleat::server

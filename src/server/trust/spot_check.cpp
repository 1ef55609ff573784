// A host's first result is always checked, and after N passed checks one in N + 1 is, down to the project's
// share. Nothing waits for a check, so a lab with one host goes on. One host's word against another's decides
// nothing: the result is then in dispute, and a third host decides. It is invalidated only if both checkers
// have found the same, and otherwise the host that stands alone gets a strike.
#include "spot_check.h"

#include <cmath>
#include <set>

#include <fmt/format.h>

#include "pleat/base/log.h"
#include "pleat/contracts/coreapi/manifest.h"
#include "pleat/contracts/unitfile/dynamics.h"

#include "dispatch/attempts.h"
#include "dispatch/matching.h"
#include "final_energies.h"
#include "formats/state_forms.h"
#include "host_record.h"
#include "results/output_check.h"

namespace pleat::server {
namespace {

using protocol::Verdict;

/// So that the checks of a lab with one host do not pile up.
constexpr int kMostUnanswered = 3;
/// Stands for the energy of a state that a core will not start from.
constexpr double kBlownUp = 1e300;

std::string check_settings(const unitfile::Settings& settings) {
  std::string text;
  FunctionSink sink([&](std::string_view bytes) { text += bytes; });
  unitfile::XmlWriter writer(sink);
  const auto option = [&](const char* name, const auto& value) {
    writer.open(1, name);
    writer.attribute("v", fmt::format("{}", value));
  };
  writer.open(0, "config");
  option("numSteps", 1);
  option("xtcFreq", 0);
  option("disableViewer", 1);
  option("disableFastPath", 1);
  option("precision", settings.precision);
  option("forceTolerance", settings.force_tolerance);
  option("energyTolerance", settings.energy_tolerance);
  if (const unitfile::EnergySettings& energies = settings.energies;
      energies.interval > 0 && !energies.states.empty()) {
    std::string lists;
    for (std::size_t i = 0; i < energies.parameters.size(); ++i) {
      lists += fmt::format("{}{} =", i > 0 ? "; " : "", energies.parameters[i]);
      for (const std::vector<double>& state : energies.states) {
        lists += fmt::format(" {}", state[i]);
      }
    }
    option("energyFreq", 1);
    option("energyStates", lists);
    // Any will do, since the table gives its kT.
    option("energyTemperature", 300);
  }
  writer.finish();
  return text;
}

std::string idle_integrator(int force_groups) {
  return fmt::format(R"(<Integrator constraintTolerance="1e-05" integrationForceGroups="{}" )"
                     R"(kineticEnergyExpression="m*v*v/2" randomSeed="0" stepSize=".001" )"
                     R"(type="CustomIntegrator" version="3">
<GlobalVariables><Variable name="pleat_idle" value="0"/></GlobalVariables><PerDofVariables/>
<Computations><Computation computationExpression="0" computationType="0" computationVariable="pleat_idle"/>
</Computations><Functions/></Integrator>
)",
                     force_groups);
}

/// What the checker has found, if anything.
std::optional<FinalEnergies> read_answer(const Content& payload, const unitfile::Settings& settings) {
  try {
    const unitfile::OpenedResult result = unitfile::open_result(payload);
    if (result.summary.status == unitfile::CoreStatus::kFinished) {
      const Outputs outputs{result.files, ""};
      const FinalEnergies found =
          read_final_energies(outputs.final_state(), settings.energies,
                              [&](const char* name) { return outputs.required(name).content; });
      return std::isfinite(found.potential) ? std::optional(found) : std::nullopt;
    }
    // The maker's core would have refused such a state too. Any other failure may be the checker's own.
    const std::string& reason = result.summary.reason;
    if (reason.find("are blowing up") != std::string::npos ||
        reason.find("NaNs detected") != std::string::npos) {
      return FinalEnergies{kBlownUp};
    }
  } catch (const SystemError&) {
    throw;
  } catch (const Error& error) {
    log::warning("A spot check has come back unreadable: {}", error.what());
  }
  return std::nullopt;
}

struct Opinion {
  double potential = 0;
  /// Nothing if the checker agrees with the maker.
  std::optional<std::string> objection;
};

std::optional<Opinion> opinion_in(const PayloadStore& store, const unitfile::Settings& settings,
                                  const Submission& submission, const Content& payload) {
  const std::string& key = submission.unit.result_key;
  const std::optional<FinalEnergies> found =
      submission.attempt.offer.status == protocol::ResultStatus::kDumped ? std::nullopt
                                                                         : read_answer(payload, settings);
  if (!found) {
    return std::nullopt;
  }
  if (found->potential == kBlownUp) {
    return Opinion{kBlownUp, "its last state fails the state tests"};
  }
  const FinalEnergies claimed =
      read_final_energies(store.fetch_final_state(key), settings.energies,
                          [&](const char* name) { return store.fetch_file(key, name); });
  return Opinion{found->potential, find_discrepancy(claimed, *found, settings.energy_tolerance)};
}

void pass_check(Database& database, const Check& check, const Unit& unit, WallTime now) {
  database.checks.remove(check.unit);
  // Hosts are locked in the order of their ids.
  for (const std::string& client_id : std::set{check.maker, check.doubter}) {
    std::optional<Host> host = database.hosts.find(client_id, Read::kForUpdate);
    if (host && client_id == check.maker) {
      ++host->checks_passed;
      database.hosts.save(*host);
    } else if (host) {
      add_strike(database.hosts, client_id, now);
      database.hosts.add_failure({unit.project, unit.run, unit.clone, unit.gen, now,
                                  "its spot check found other energies than two other hosts", "", 0,
                                  client_id, host->user});
    }
  }
}

}  // namespace

std::vector<std::string> spot_check_terms() {
  return {"CustomIntegrator:3", "CustomIntegrator.Variable", "CustomIntegrator.integrationForceGroups"};
}

void consider_spot_check(Database& database, const Unit& unit) {
  const std::string& maker = unit.made.client_id;
  const Project project = database.catalog.project(unit.project).value();
  const auto passed = static_cast<double>(database.hosts.find(maker).value_or(Host()).checks_passed);
  // The salt keeps a host from knowing which of its results will be checked.
  const double lot = std::ldexp(static_cast<double>(hash_to_number(project.salt + unit.result_key)), -64);
  if (project.spot_check_percent > 0 &&
      lot <= std::max(1 / (passed + 1), project.spot_check_percent / 100.0) &&
      database.checks.count_unanswered(maker) < kMostUnanswered) {
    database.checks.add({.unit = unit.id, .project = unit.project, .maker = maker});
  }
}

std::vector<archive::Member> spot_check_files(const PayloadStore& store, const RunFacts& facts,
                                              const Unit& unit, const Recipe& recipe) {
  const unitfile::Omissions answers{
      .sections = {"Energies", "Forces", "IntegratorParameters", unitfile::kCarryoverElement}};
  const archive::Member state = store.fetch_final_state(unit.result_key);
  const bool binary = unitfile::is_binary_state(state.path) && recipe.has(coreapi::kBinaryStateFeature);
  std::vector<archive::Member> files = unitfile::unit_files(
      facts.inputs,
      rewrite_state(state, answers, binary ? unitfile::kBinaryStateFile : "state.xml.gz", store.cache()), {});
  for (archive::Member& file : files) {
    if (file.path.starts_with("core.")) {
      file = {"core.xml", Content(check_settings(facts.settings))};
    } else if (file.path.starts_with("integrator.")) {
      file = {"integrator.xml", Content(idle_integrator(unitfile::read_dynamics(facts.inputs).force_groups))};
    }
  }
  return files;
}

Settled settle_spot_check(Database& database, RunCache& runs, const PayloadStore& store,
                          const Submission& submission, const Content& payload) {
  const Unit& unit = submission.unit;
  const std::shared_ptr<const RunFacts> facts = runs.facts(unit.project, unit.run);
  // Once another host has settled the check, the state may have been pruned.
  const std::optional<Opinion> opinion =
      database.checks.find(unit.id) ? opinion_in(store, facts->settings, submission, payload) : std::nullopt;
  return settle_with(database, submission, [&](const Holding& holding, Settled& settled) {
    const Attempt& attempt = holding.attempt;
    std::optional<Check> check = database.checks.find(unit.id, Read::kForUpdate);
    if (!check || attempt.closed) {
      settled.receipt = submission.receipt(Verdict::kDuplicate, "the spot check has already been settled");
      return;
    }
    settled.receipt = submission.receipt(Verdict::kAccepted, "");
    if (opinion && !opinion->objection) {
      pass_check(database, *check, unit, submission.now);
      return;
    }
    if (!opinion) {
      add_dump(database.hosts, attempt, submission.now);
    } else if (!check->doubter.empty() &&
               potentials_agree(check->found, opinion->potential, facts->settings.energy_tolerance)) {
      settled.refuted = {unit.result_key,
                         unit.project,
                         unit.run,
                         unit.clone,
                         unit.gen,
                         "two spot checks have found that " + *opinion->objection,
                         true};
      return;
    } else {
      log::warning("{} disputes the result of {}: {}", describe_host(attempt.user, attempt.client_id),
                   describe(unit), *opinion->objection);
      check->doubter = attempt.client_id;
      check->found = opinion->potential;
    }
    check->reissue_at = check->holder == attempt.id ? WallTime() : check->reissue_at;
    database.checks.update(*check);
  });
}

}  // namespace pleat::server

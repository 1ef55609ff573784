#include "status_page.h"

namespace pleat::server {
namespace {

constexpr const char* kPageHead = R"(<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="refresh" content="60"><title>Pleat lab status</title>
<style>
:root { color-scheme: light dark; }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 56rem; margin: 2rem auto; padding: 0 1rem; }
section { border-top: 1px solid #8886; margin-top: 1.5rem; }
progress { width: 100%; }
table { border-collapse: collapse; width: 100%; margin-bottom: 1.5rem; }
caption { font-weight: bold; text-align: left; }
th, td { border-bottom: 1px solid #8884; padding: .2rem .5rem; text-align: right; }
th:nth-child(2), td:nth-child(2) { text-align: left; width: 60%; }
p, h3, td, pre { overflow-wrap: anywhere; }
pre { background: #8882; padding: .75rem; white-space: pre-wrap; }
small { opacity: .8; font-weight: normal; }
</style>
<main><h1>Pleat lab status</h1>
)";

/// <bdi> keeps right-to-left text from reordering what is around it.
std::string as_text(std::string_view text) {
  std::string html = "<bdi>";
  for (const char letter : text) {
    const bool special = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
    html += special ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
  }
  return html + "</bdi>";
}

std::string project_html(const ProjectProgress& progress) {
  const auto& [project, counts, last_hour, last_day] = progress;
  const bool open = project.key == 0;
  const std::int64_t total = project.total_units();
  std::string notes = counts.done == total ? "finished" : std::string(kProjectStateNames.of(project.state));
  notes += project.beta ? ", beta" : "";
  notes += !open ? ", by invitation" : project.cause.empty() ? "" : ", " + as_text(project.cause);
  std::string html = fmt::format("<h3>Project {}{} <small>({})</small></h3>\n", project.id,
                                 open && !project.title.empty() ? ": " + as_text(project.title) : "", notes);
  if (open && !project.description.empty()) {
    html += fmt::format("<p>{}</p>\n", as_text(project.description));
  }
  return html + fmt::format(
                    "<progress aria-label=\"Project {0}\" max=\"{1}\" value=\"{2}\"></progress>\n"
                    "<p>{2} of {1} units done; {3} running, {4} waiting, {5} failed. "
                    "{6} in the last hour, {7} in the last day.</p>\n",
                    project.id, total, counts.done, counts.running, counts.waiting, counts.failed, last_hour,
                    last_day);
}

std::string leaders_html(const char* kind, const std::vector<Standing>& standings) {
  std::string html = fmt::format(
      "<table><caption>{0}s</caption><tr><th>Rank</th><th>{0}</th><th>Units</th><th>Points</th></tr>\n",
      kind);
  for (std::size_t i = 0; i < standings.size(); ++i) {
    html += fmt::format("<tr><td>{}</td><td>{}</td><td>{}</td><td>{}</td></tr>\n", i + 1,
                        as_text(standings[i].name), standings[i].units, standings[i].credit);
  }
  return html + "</table>\n";
}

}  // namespace

std::string status_page(const Overview& overview) {
  std::int64_t last_hour = 0;
  std::int64_t last_day = 0;
  std::string projects;
  for (const ProjectProgress& progress : overview.projects) {
    last_hour += progress.last_hour;
    last_day += progress.last_day;
    projects += project_html(progress);
  }
  return fmt::format(
      "{0}<p>Units finished: {1} in the last hour, {2} in the last day. Machines that finished one in the "
      "last "
      "day: {3}. <small>As of {4}.</small></p>\n"
      "<section><h2>Join</h2><p>Install Pleat, then run:</p>\n<pre>pleatctl join {5} --fingerprint "
      "{6}</pre>\n"
      "<p>The fingerprint is the SHA-256 of the lab's <a href=\"/root.pem\">root certificate</a>. "
      "Whoever holds "
      "its key can run programs on your machine, so check it with the lab by another route.</p></section>\n"
      "<section><h2>Projects</h2>\n{7}</section>\n<section><h2>Leaderboard</h2>\n{8}{9}</section></main></"
      "html>\n",
      kPageHead, last_hour, last_day, overview.hosts, format_iso(overview.time), overview.url,
      overview.fingerprint, projects.empty() ? "<p>There is none yet.</p>" : projects,
      leaders_html("User", overview.users), leaders_html("Team", overview.teams));
}

}  // namespace pleat::server

#include "status_page.h"

#include "pleat/system/net/url.h"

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
p, h1, h3, li, td:nth-child(2), pre { overflow-wrap: anywhere; }
form { display: flex; gap: .5rem; margin-bottom: 1rem; }
input, button { font: inherit; padding: .4rem .75rem; }
input { flex: 1; min-width: 0; }
pre { background: #8882; padding: .75rem; white-space: pre-wrap; }
small { opacity: .8; font-weight: normal; }
</style>
)";

/// For an element's text or an attribute's value.
std::string html_escaped(std::string_view text) {
  std::string html;
  for (const char letter : text) {
    const bool special = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
    html += special ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
  }
  return html;
}

/// <bdi> keeps right-to-left text from reordering what is around it.
std::string as_text(std::string_view text) {
  return "<bdi>" + html_escaped(text) + "</bdi>";
}

std::string trouble_html(const ProjectHealth& health, bool with_causes) {
  if (health.condition == Condition::kSound) {
    return "";
  }
  std::string causes;
  for (const std::string& cause : with_causes ? health.causes : std::vector<std::string>()) {
    causes += fmt::format("<li>{}</li>", as_text(cause));
  }
  return fmt::format("<p><strong>This project is {}:</strong> {}.</p>\n{}",
                     kConditionNames.of(health.condition), as_text(health.reason),
                     causes.empty() ? "" : "<ul>" + causes + "</ul>\n");
}

std::string project_html(const ProjectProgress& progress, const ProjectHealth& health) {
  const auto& [project, counts, last_hour, last_day] = progress;
  const bool open = project.key == 0;
  const std::int64_t total = project.planned_units;
  std::string notes = counts.done == total ? "finished" : std::string(kProjectStateNames.of(project.state));
  notes = health.condition == Condition::kSound ? notes : kConditionNames.of(health.condition);
  notes += project.beta ? ", beta" : "";
  notes += !open ? ", by invitation" : project.cause.empty() ? "" : ", " + as_text(project.cause);
  std::string html =
      fmt::format("<h3 id=\"project-{0}\">Project {0}{1} <small>({2})</small></h3>\n", project.id,
                  open && !project.title.empty() ? ": " + as_text(project.title) : "", notes);
  if (open && !project.description.empty()) {
    html += fmt::format("<p>{}</p>\n", as_text(project.description));
  }
  return html + trouble_html(health, open) +
         fmt::format(
             "<progress aria-label=\"Project {0}\" max=\"{1}\" value=\"{2}\"></progress>\n"
             "<p>{2} of {1} units done; {3} running, {4} waiting, {5} failed. "
             "{6} in the last hour, {7} in the last day.</p>\n",
             project.id, total, counts.done, counts.running, counts.waiting, counts.failed, last_hour,
             last_day);
}

std::string leaders_html(const char* kind, const std::vector<Ranked>& found) {
  std::string html = fmt::format(
      "<table><caption>{0}s</caption><tr><th>Rank</th><th>{0}</th><th>Units</th><th>Points</th></tr>\n",
      kind);
  for (const auto& [name, rank] : found) {
    html += fmt::format("<tr><td>{}</td><td>{}</td><td>{}</td><td>{}</td></tr>\n", rank.place, as_text(name),
                        rank.units, rank.points);
  }
  return html + (found.empty() ? "<tr><td></td><td>None</td><td></td><td></td></tr>\n" : "") + "</table>\n";
}

std::string leaderboard_html(const Overview& overview, const std::string& sought) {
  return fmt::format(R"(<section id="leaderboard"><h2>Leaderboard</h2>
<form action="#leaderboard" role="search"><input type="search" name="find" value="{}"
aria-label="Volunteer or team" placeholder="A name or a team's number"><button>Find</button></form>
{}{}</section>)",
                     html_escaped(sought), leaders_html("User", overview.users.find(sought)),
                     leaders_html("Team", overview.teams.find(sought)));
}

std::string join_html(const Overview& overview) {
  const std::string link = fmt::format("{}/#fingerprint={}", overview.url, overview.fingerprint);
  return fmt::format(R"(<section><h2>Join</h2>
<p>Install Pleat, and then <a href="http://127.0.0.1:7396/#join={0}">join from its dashboard</a> on this machine,
or paste this link into the dashboard:</p>
<pre id="link">{1}</pre>
<p>In a terminal, run:</p>
<pre>pleatctl join {2} --fingerprint {3}</pre>
<p>The fingerprint is the SHA-256 of the lab's <a href="/root.pem">root certificate</a>. Whoever holds its key can
run programs on your machine, so check it with the lab by another route.</p></section>
)",
                     net::percent_encoded(link), html_escaped(link), html_escaped(overview.url),
                     overview.fingerprint);
}

}  // namespace

std::string status_page(const Overview& overview, const std::string& title, const std::string& sought) {
  std::int64_t last_hour = 0;
  std::int64_t last_day = 0;
  std::string projects;
  for (const ProjectProgress& progress : overview.projects) {
    last_hour += progress.last_hour;
    last_day += progress.last_day;
    projects += project_html(progress, overview.health.at(progress.project.id));
  }
  return fmt::format(R"({}<main><h1>{}</h1>
<p>Units finished: {} in the last hour, {} in the last day. Machines that finished one in the last day: {}.
<small>As of {}.</small></p>
{}<section><h2>Projects</h2>
{}</section>
{}</main></html>
)",
                     kPageHead, title.empty() ? "Pleat lab status" : as_text(title), last_hour, last_day,
                     overview.hosts, format_iso(overview.time), join_html(overview),
                     projects.empty() ? "<p>There is none yet.</p>" : projects,
                     leaderboard_html(overview, sought));
}

}  // namespace pleat::server

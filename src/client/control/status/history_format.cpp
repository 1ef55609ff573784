#include "pleat/base/text.h"
#include "pleat/client/control/status_format.h"
#include "pleat/client/engine/names.h"

namespace pleat::control {
namespace {

/// A spreadsheet runs a cell that starts like a formula, quoted or not, unless an apostrophe comes first.
std::string text_cell(std::string_view text) {
  const std::string safe = printable(text);
  const std::string_view start = trim(safe).substr(0, 1);
  std::string cell = start.find_first_of("=+-@") == 0 ? "\"'" : "\"";
  for (const char letter : safe) {
    cell.append(letter == '"' ? 2 : 1, letter);
  }
  return cell + '"';
}

std::string figure(double value, int decimals) {
  return value > 0 ? fmt::format("{:.{}f}", value, decimals) : "-";
}

}  // namespace

std::string history_text(const std::vector<engine::ClosedUnit>& units) {
  if (units.empty()) {
    return "No unit has ended yet\n";
  }
  const auto row = [](const auto&... cells) {
    return fmt::format("{:<16}  {:<4}  {:<23}  {:<9}  {:>8}  {:>7}  {:>9}  {}\n", cells...);
  };
  std::string text =
      row("Ended (UTC)", "Slot", "Project (run,clone,gen)", "Platform", "ns/day", "Wh", "Points", "Outcome");
  for (const auto& [record, outcome, credit, time] : units) {
    const engine::Coordinates& at = record.terms.coordinates;
    text += row(format_time(time, "%F %R"), fmt::format("{:02}", record.slot),
                fmt::format("{} ({},{},{})", at.project, at.run, at.clone, at.gen),
                record.platform.empty() ? "-" : printable(record.platform, 40), figure(record.ns_per_day, 1),
                figure(record.energy_wh.value_or(0), 1), figure(credit, 0),
                std::string(engine::kOutcomeNames.of(outcome)) +
                    (record.failure.empty() ? "" : ": " + printable(record.failure, 200)));
  }
  return text;
}

std::string history_csv(const std::vector<engine::ClosedUnit>& units) {
  std::string text =
      "ended,assigned,id,slot,project,run,clone,gen,outcome,credit,platform,ns_per_day,total_steps,energy_wh,"
      "server,reason,lab,title,simulated_ns\n";
  for (const auto& [record, outcome, credit, time] : units) {
    const engine::Coordinates& at = record.terms.coordinates;
    text +=
        fmt::format("{},{},{},{},{},{},{},{},{},{:.2f},{},{:.3f},{},{},{},{},{},{},{}\n", format_iso(time),
                    format_iso(record.terms.assigned), text_cell(record.terms.id), record.slot, at.project,
                    at.run, at.clone, at.gen, engine::kOutcomeNames.of(outcome), credit,
                    text_cell(record.platform), record.ns_per_day, record.total_steps,
                    record.energy_wh ? fmt::format("{:.3f}", *record.energy_wh) : "",
                    text_cell(record.terms.server), text_cell(record.failure), text_cell(record.terms.lab),
                    text_cell(record.terms.title), record.terms.simulated_ns);
  }
  return text;
}

}  // namespace pleat::control

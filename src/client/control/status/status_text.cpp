#include <algorithm>

#include "pleat/base/text.h"
#include "pleat/client/control/status_format.h"
#include "pleat/client/engine/names.h"

namespace pleat::control {
namespace {

constexpr int kBarWidth = 20;

class Report {
 public:
  void heading(const std::string& text) { text_ += printable(text) + "\n"; }
  void row(std::string_view name, const std::string& text) {
    text_ += fmt::format("  {:<9} {}\n", name, printable(text));
  }

  void reason(std::string_view name, const engine::Reason& reason,
              std::optional<Duration> retry_in = std::nullopt, std::string_view then = "trying again") {
    row(name, reason.text + (retry_in ? fmt::format("; {} in {}", then, format_duration(*retry_in)) : ""));
    if (!reason.remedy.empty()) {
      row("Fix", reason.remedy);
    }
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

std::string bar(double done, double total) {
  const double share = std::clamp(done / total, 0.0, 1.0);
  return fmt::format("[{:.<{}}] {:.1f}%", std::string(static_cast<int>(share * kBarWidth), '#'), kBarWidth,
                     share * 100);
}

std::string totals_text(const engine::Totals& totals) {
  return fmt::format(
      "{} points for {} unit{}{}", grouped(totals.points), grouped(static_cast<double>(totals.units)),
      totals.units == 1 ? "" : "s",
      totals.simulated_ns > 0 ? fmt::format(", {:.6g} ns simulated", totals.simulated_ns) : "");
}

std::string rank_text(const protocol::Rank& rank) {
  return fmt::format("rank {} of {}, with {} points", rank.place, rank.of,
                     grouped(static_cast<double>(rank.points)));
}

std::string progress_of(const engine::UnitStatus& unit) {
  std::vector<std::string> parts;
  if (unit.bytes_total > 0) {
    parts.push_back(bar(static_cast<double>(unit.bytes_done), static_cast<double>(unit.bytes_total)) +
                    " of " + format_size(unit.bytes_total));
  } else if (unit.record.total_steps > 0) {
    parts.push_back(bar(static_cast<double>(unit.step), static_cast<double>(unit.record.total_steps)));
  }
  parts.push_back(unit.activity);
  if (unit.running && unit.record.ns_per_day > 0) {
    parts.push_back(fmt::format("{:.1f} ns/day", unit.record.ns_per_day));
  }
  if (unit.running && unit.points_per_day > 0) {
    parts.push_back(grouped(unit.points_per_day) + " points/day");
  }
  if (unit.time_left) {
    parts.push_back(format_duration(*unit.time_left) + " left");
  }
  if (unit.progress_age > std::chrono::seconds(30)) {
    parts.push_back("no progress for " + format_duration(*unit.progress_age));
  }
  return join(parts, ", ");
}

void add_unit(Report& report, const engine::UnitStatus& unit, const engine::SlotStatus& slot,
              const engine::LabStatus* lab) {
  const engine::Coordinates& at = unit.record.terms.coordinates;
  const bool known =
      unit.record.phase() == engine::Phase::kReady || unit.record.phase() == engine::Phase::kSending;
  report.row(fmt::format("Unit {:02}", unit.record.queue_id),
             fmt::format("project {}", at.project) +
                 (known ? fmt::format(" (run {}, clone {}, gen {})", at.run, at.clone, at.gen) : ""));
  report.row("", progress_of(unit));
  const engine::UnitTerms& terms = unit.record.terms;
  if (!terms.title.empty()) {
    report.row("Project", terms.title);
  }
  if (!terms.description.empty()) {
    report.row("About", printable(terms.description, 300));
  }
  if (lab != nullptr && !lab->spec.url.empty()) {
    report.row("For", lab->title() + (terms.extended ? ", at " + project_link(lab->spec, at.project) : ""));
  }
  if (unit.trouble && slot.reason != unit.trouble) {
    report.reason("Trouble", *unit.trouble, unit.retry_in);
  }
}

std::string condition_of(const engine::SlotStatus& slot) {
  std::vector<std::string> parts;
  if (slot.temperature_c) {
    parts.push_back(fmt::format("{:.0f} C", *slot.temperature_c));
  }
  if (slot.power_w) {
    parts.push_back(fmt::format("{:.0f} W", *slot.power_w));
  }
  if (slot.usage_percent < 100) {
    parts.push_back(fmt::format("held to {}% usage", slot.usage_percent));
  }
  if (slot.concurrency > 1) {
    parts.push_back(fmt::format("{} units at once", slot.concurrency));
  }
  return join(parts, ", ");
}

void add_slot(Report& report, const engine::SlotStatus& slot) {
  report.heading(
      fmt::format("Slot {:02}  {}  {}", slot.id, engine::kSlotStateNames.of(slot.state), slot.description));
  if (slot.reason) {
    report.reason("Why", *slot.reason, slot.retry_in,
                  slot.state == engine::SlotState::kPaused ? "resuming" : "trying again");
  }
  if (slot.opened) {
    report.row("Platform", slot.opened->platform + (slot.opened->fast_path ? ", on the fast path" : ""));
    for (const coreapi::Fallback& fallback : slot.opened->fallbacks) {
      report.reason("No " + fallback.platform, {fallback.reason, fallback.remedy});
    }
  }
  if (const std::string condition = condition_of(slot); !condition.empty()) {
    report.row("Device", condition);
  }
  for (const engine::Reason& note : slot.notes) {
    report.reason("Note", note);
  }
}

std::string share_of(const engine::LabSpec& lab, const engine::Status& status) {
  if (lab.leaving != config::Leaving::kNo) {
    return "being left";
  }
  double shares = 0;
  for (const engine::LabStatus& other : status.labs) {
    shares += other.spec.leaving == config::Leaving::kNo ? other.spec.share : 0;
  }
  return lab.share == 0 ? "backup" : fmt::format("share {} ({:.0f}%)", lab.share, 100 * lab.share / shares);
}

void add_lab(Report& report, const engine::LabStatus& lab, const engine::Status& status) {
  const engine::LabSpec& spec = lab.spec;
  report.heading(fmt::format("Lab {}  {}  {}", spec.name, spec.url, share_of(spec, status)));
  if (!lab.news.title.empty()) {
    report.row("Title", lab.news.title);
  }
  report.row("As", fmt::format("{}{}; {} unit{} here", spec.user,
                               spec.team > 0 ? fmt::format(", team {}", spec.team) : "", lab.units,
                               lab.units == 1 ? "" : "s"));
  if (lab.totals.units > 0) {
    report.row("Done", totals_text(lab.totals));
  }
  if (lab.news.user) {
    report.row("You", rank_text(*lab.news.user));
  }
  if (lab.news.team) {
    report.row("Team", rank_text(*lab.news.team));
  }
  if (!lab.host.empty()) {
    report.row("Host", lab.host);
  }
  const auto is_shown = [&](const engine::SlotStatus& slot) { return slot.reason == lab.trouble; };
  if (lab.trouble && std::ranges::none_of(status.slots, is_shown)) {
    report.reason("Trouble", *lab.trouble, lab.retry_in);
  }
}

}  // namespace

std::string grouped(double number) {
  std::string digits = fmt::format("{:.0f}", number);
  for (std::size_t end = digits.size(); end > 3; end -= 3) {
    digits.insert(digits.begin() + static_cast<std::ptrdiff_t>(end - 3), ',');
  }
  return digits;
}

std::string labs_text(const engine::Status& status) {
  Report report;
  for (const engine::LabStatus& lab : status.labs) {
    add_lab(report, lab, {.labs = status.labs});
    report.row("Root", lab.spec.id);
  }
  return status.labs.empty() ? "No lab has been joined; see pleatctl join --help\n" : report.text();
}

double points_per_day(const engine::Status& status) {
  double total = 0;
  for (const engine::UnitStatus& unit : status.units) {
    total += unit.running ? unit.points_per_day : 0;
  }
  return total;
}

std::string status_text(const engine::Status& status) {
  Report report;
  if (status.reason) {
    report.heading("Not folding: " + to_string(*status.reason));
  }
  for (const engine::Alert& alert : status.alerts) {
    report.heading("Alert: " + to_string(alert.reason));
  }
  for (const engine::Reason& problem : status.problems) {
    report.heading("Problem: " + to_string(problem));
  }
  for (const engine::SlotStatus& slot : status.slots) {
    add_slot(report, slot);
    for (const engine::UnitStatus& unit : status.units) {
      if (unit.record.slot == slot.id) {
        add_unit(report, unit, slot, status.lab(unit.record.terms.lab));
      }
    }
  }
  for (const engine::LabStatus& lab : status.labs) {
    if (!lab.spec.url.empty()) {
      add_lab(report, lab, status);
    }
  }
  if (std::ranges::count(status.units, true, &engine::UnitStatus::running) > 1 &&
      points_per_day(status) > 0) {
    report.heading(fmt::format("In all: {} points/day", grouped(points_per_day(status))));
  }
  if (status.totals.units > 0) {
    report.heading("So far: " + totals_text(status.totals));
  }
  if (status.idle) {
    report.heading(*status.idle ? "Machine: idle" : "Machine: in use");
  }
  return report.text();
}

}  // namespace pleat::control

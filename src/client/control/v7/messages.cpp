#include "messages.h"

#include <algorithm>

#include "pleat/base/encoding.h"
#include "pleat/base/text.h"
#include "pleat/client/config/address_list.h"
#include "pleat/client/config/lookup.h"
#include "pleat/client/control/access.h"
#include "pleat/client/control/pyon.h"

namespace pleat::control {
namespace {

using engine::Phase;
using engine::SlotState;
using engine::UnitStatus;

constexpr int kFrames = 100;
constexpr std::int64_t kSecondsPerYear = std::int64_t{365} * 86400;

std::int64_t whole_seconds(Duration duration) {
  return std::chrono::floor<std::chrono::seconds>(duration).count();
}

std::string two_digits(int id) {
  return fmt::format("\"{:02}\"", id);
}

std::string digits(double points) {
  return fmt::format("\"{:.0f}\"", points > 0 ? points : 0.0);
}

std::string time_or_invalid(WallTime time) {
  return pyon_string(time == WallTime() ? "<invalid>" : format_iso(time));
}

std::string duration_or_zero(std::optional<Duration> duration) {
  return pyon_string(v7_duration(duration.value_or(Duration())));
}

std::string list_of_lines(const std::vector<std::string>& items) {
  return items.empty() ? "[]" : "[\n  " + join(items, ",\n  ") + "\n]";
}

std::string description_of(const engine::SlotStatus& slot) {
  if (slot.type == engine::SlotType::kCpu) {
    return slot.description.starts_with("cpu:") ? slot.description : "cpu:0";
  }
  const std::string text = slot.description.starts_with("gpu") ? slot.description : "gpu:" + slot.description;
  const std::size_t space = text.find(' ');
  return space == std::string::npos ? text : text.substr(0, space + 1) + v7_card_name(text.substr(space + 1));
}

std::string reason_of(const engine::SlotStatus& slot) {
  if (!slot.reason || slot.state == SlotState::kReady || slot.state == SlotState::kStopping) {
    return "";
  }
  const std::string& text = slot.reason->text;
  if (text.starts_with("paused by user")) {
    return "by user";
  }
  return text.starts_with("waiting") && text.find("idle") != std::string::npos ? "waiting for idle" : text;
}

/// The field takes nothing but an IPv4 address.
std::string address_of(const engine::UnitTerms& terms) {
  const std::string host = terms.server.substr(0, terms.server.find(':'));
  return config::parse_ipv4(host)                   ? host
         : config::parse_ipv4(terms.server_address) ? terms.server_address
                                                    : "0.0.0.0";
}

bool is_finished(const engine::UnitRecord& record) {
  return record.phase() == Phase::kSending && record.delivery() == engine::Delivery::kFinished;
}

double share_done(const UnitStatus& unit) {
  const auto total = static_cast<double>(unit.record.total_steps);
  return is_finished(unit.record) ? 1
         : total > 0              ? std::clamp(static_cast<double>(unit.step) / total, 0.0, 1.0)
                                  : 0;
}

int frames_done(const UnitStatus& unit) {
  // 29 / 100.0 * 100 is a little under 29.
  return static_cast<int>(share_done(unit) * kFrames + 1e-9);
}

std::string state_of(const UnitStatus& unit) {
  return unit.record.phase() == Phase::kSending ? "SEND"
         : unit.record.phase() != Phase::kReady ? "DOWNLOAD"
         : unit.running                         ? "RUNNING"
                                                : "READY";
}

std::string error_of(const engine::UnitRecord& record) {
  return record.phase() != Phase::kSending || is_finished(record) ? "NO_ERROR"
         : record.delivery() == engine::Delivery::kFailed         ? "FAULTY"
                                                                  : "DUMPED";
}

std::string waiting_on(const UnitStatus& unit) {
  return !unit.retry_in                           ? ""
         : unit.record.terms.id.empty()           ? "WS Assignment"
         : unit.record.phase() == Phase::kSending ? "Send Results"
                                                  : "Download";
}

std::string unit_line(const UnitStatus& unit, WallTime now) {
  const engine::UnitTerms& terms = unit.record.terms;
  const engine::Coordinates& at = terms.coordinates;
  const bool assigned = !terms.id.empty();
  const std::string id = to_hex(from_base64(terms.id).value_or("").substr(0, 16));
  return pyon_line(
      {{"id", two_digits(unit.record.queue_id)},
       {"state", pyon_string(state_of(unit))},
       {"error", pyon_string(error_of(unit.record))},
       {"project", std::to_string(at.project)},
       {"run", std::to_string(at.run)},
       {"clone", std::to_string(at.clone)},
       {"gen", std::to_string(at.gen)},
       {"core", pyon_string(assigned ? fmt::format("0x{:02x}", terms.core.type) : "unknown")},
       {"unit", fmt::format("\"0x{:0>32}\"", id)},
       {"percentdone", fmt::format("\"{:.2f}%\"", share_done(unit) * 100)},
       {"eta", duration_or_zero(unit.time_left)},
       {"ppd", digits(unit.points_per_day)},
       {"creditestimate", digits(unit.credit_estimate)},
       {"waitingon", pyon_string(waiting_on(unit))},
       {"nextattempt", duration_or_zero(unit.retry_in)},
       {"timeremaining", pyon_string(assigned ? v7_duration(terms.deadline - now) : "unknown time")},
       {"totalframes", std::to_string(unit.record.phase() >= Phase::kReady ? kFrames : 0)},
       {"framesdone", std::to_string(frames_done(unit))},
       {"assigned", time_or_invalid(terms.assigned)},
       {"timeout", time_or_invalid(terms.timeout)},
       {"deadline", time_or_invalid(terms.deadline)},
       {"ws", pyon_string(address_of(terms))},
       {"cs", pyon_string("0.0.0.0")},
       {"attempts", std::to_string(unit.attempts)},
       {"slot", two_digits(unit.record.slot)},
       {"tpf", duration_or_zero(unit.frame_time)},
       {"basecredit", digits(terms.base_credit)}});
}

/// FAHClient shows a slot's wait for an assignment as a blank unit.
std::vector<UnitStatus> with_blank_units(const engine::Status& status) {
  std::vector<UnitStatus> units = status.units;
  int queue_id = 0;
  for (const engine::SlotStatus& slot : status.slots) {
    if (slot.state == SlotState::kReady && slot.retry_in && unit_of(status, slot.id) == nullptr) {
      while (std::ranges::any_of(units,
                                 [&](const UnitStatus& unit) { return unit.record.queue_id == queue_id; })) {
        ++queue_id;
      }
      units.push_back({.record = {.queue_id = queue_id, .slot = slot.id}, .retry_in = slot.retry_in});
    }
  }
  return units;
}

std::string join_members(const Members& members, std::string_view separator) {
  std::string text;
  for (const auto& [key, value] : members) {
    text += fmt::format("{}{}: {}", text.empty() ? "" : separator, pyon_string(key), value);
  }
  return text;
}

}  // namespace

std::string pyon_line(const Members& members) {
  return "{" + join_members(members, ", ") + "}";
}

std::string pyon_block(const Members& members, std::size_t indent) {
  const std::string margin = "\n" + std::string(indent, ' ');
  return members.empty() ? "{}"
                         : fmt::format("{{{0}  {1}{0}}}", margin, join_members(members, "," + margin + "  "));
}

std::string v7_duration(Duration duration) {
  const double seconds = std::chrono::duration<double>(std::max(duration, Duration())).count();
  const std::int64_t whole = whole_seconds(duration);
  return seconds > kSecondsPerYear ? fmt::format("{:.2f} years", seconds / kSecondsPerYear)
         : seconds > 86400         ? fmt::format("{:.2f} days", seconds / 86400)
         : seconds > 3600          ? fmt::format("{} hours {:02} mins", whole / 3600, whole / 60 % 60)
         : seconds > 60            ? fmt::format("{} mins {:02} secs", whole / 60, whole % 60)
                                   : fmt::format("{:.2f} secs", seconds);
}

std::string v7_uptime(Duration duration) {
  const std::int64_t seconds = whole_seconds(duration);
  const auto part = [](std::int64_t count, int width, char unit) {
    return count == 0 ? "" : fmt::format("{:{}}{} ", count, width, unit);
  };
  return part(seconds / kSecondsPerYear, 1, 'y') + part(seconds / 86400 % 365, 3, 'd') +
         part(seconds / 3600 % 24, 2, 'h') + part(seconds / 60 % 60, 2, 'm') +
         fmt::format("{:2}s", seconds % 60);
}

std::string v7_card_name(const std::string& name) {
  return name.find('[') == std::string::npos ? "[" + name + "]" : name;
}

const config::Values& own_values(const config::Config& config, int slot) {
  static const config::Values none;
  const auto found = std::ranges::find(config.slots, slot, &config::SlotConfig::id);
  return found == config.slots.end() ? none : found->values;
}

const UnitStatus* unit_of(const engine::Status& status, int slot) {
  const UnitStatus* best = nullptr;
  for (const UnitStatus& unit : status.units) {
    if (unit.record.slot == slot && unit.record.phase() != Phase::kSending &&
        (best == nullptr || std::pair(unit.running, unit.step) > std::pair(best->running, best->step))) {
      best = &unit;
    }
  }
  return best;
}

std::string slots_message(const engine::Status& status, const config::Config& config, Rights rights) {
  std::vector<std::string> items;
  for (const engine::SlotStatus& slot : status.slots) {
    const config::Values& own = own_values(config, slot.id);
    Members options;
    for (const auto& [name, value] : own) {
      const config::Option* option = config::find_option(name);
      options.emplace_back(name,
                           pyon_string(option != nullptr ? shown_value(*option, value, rights) : value));
    }
    items.push_back(pyon_block({{"id", two_digits(slot.id)},
                                {"status", pyon_string(engine::kSlotStateNames.of(slot.state))},
                                {"description", pyon_string(description_of(slot))},
                                {"options", pyon_line(options)},
                                {"reason", pyon_string(reason_of(slot))},
                                {"idle", config::Lookup(own, config.values).flag("idle") ? "True" : "False"}},
                               2));
  }
  return pyon_message("slots", list_of_lines(items));
}

std::string units_message(const engine::Status& status, WallTime now) {
  std::vector<std::string> items;
  for (const UnitStatus& unit : with_blank_units(status)) {
    items.push_back(unit_line(unit, now));
  }
  return pyon_message("units", list_of_lines(items));
}

std::string simulation_message(const engine::Status& status, const config::Config& config, int slot) {
  const UnitStatus* found = unit_of(status, slot);
  const UnitStatus unit = found != nullptr ? *found : UnitStatus{};
  const engine::UnitTerms& terms = unit.record.terms;
  const config::Lookup option(config.values);
  return pyon_message(
      "simulation-info",
      pyon_line({{"user", pyon_string(option.text("user"))},
                 {"team", pyon_string(option.text("team"))},
                 {"project", std::to_string(terms.coordinates.project)},
                 {"run", std::to_string(terms.coordinates.run)},
                 {"clone", std::to_string(terms.coordinates.clone)},
                 {"gen", std::to_string(terms.coordinates.gen)},
                 {"core_type", std::to_string(terms.core.type)},
                 {"core", pyon_string(found != nullptr ? fmt::format("OPENMM_{:02X}", terms.core.type) : "")},
                 {"total_iterations", std::to_string(found != nullptr ? kFrames : 0)},
                 {"iterations_done", std::to_string(frames_done(unit))},
                 {"energy", "0"},
                 {"temperature", "0"},
                 {"start_time", time_or_invalid(terms.assigned)},
                 {"timeout", "0"},
                 {"deadline", std::to_string(whole_seconds(terms.deadline.time_since_epoch()))},
                 {"eta", std::to_string(whole_seconds(unit.time_left.value_or(Duration())))},
                 {"progress", fmt::format("{:.5f}", share_done(unit))},
                 {"slot", std::to_string(slot)}}));
}

std::string info_message(const std::vector<InfoSection>& sections) {
  std::vector<std::string> items;
  for (const InfoSection& section : sections) {
    std::string& item = items.emplace_back("[\n    " + pyon_string(section.title));
    for (const auto& [key, value] : section.entries) {
      item += fmt::format(",\n    [{}, {}]", pyon_string(key), pyon_string(value));
    }
    item += "\n  ]";
  }
  return pyon_message("info", list_of_lines(items));
}

}  // namespace pleat::control

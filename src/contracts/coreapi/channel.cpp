#include "pleat/contracts/coreapi/channel.h"

#include <algorithm>

#include "pleat/base/enum_names.h"
#include "pleat/base/json.h"
#include "pleat/base/text.h"

namespace pleat::coreapi {
namespace {

constexpr EnumNames<Phase, 7> kPhases{
    {"loading", "opening", "minimizing", "testing", "held", "stepping", "finishing"}};
constexpr EnumNames<Outcome, 8> kOutcomes{{"finished", "interrupted", "restart", "bad-unit", "unstable",
                                           "device-fault", "host-fault", "disk-full"}};
constexpr EnumNames<Command::Kind, 5> kCommands{{"hold", "go", "throttle", "checkpoint", "stop"}};

constexpr std::size_t kMaxTextBytes = 1500;
constexpr std::size_t kMaxFallbacks = 5;
constexpr std::int64_t kMaxCount = std::int64_t{1} << 48;

std::string short_text(std::string_view text) {
  return printable(text, kMaxTextBytes);
}

std::string text_at(const Json& json, const char* name) {
  return short_text(json.value(name, ""));
}

std::int64_t count_at(const Json& json, const char* name) {
  return static_cast<std::int64_t>(std::clamp<double>(json.value(name, 0.0), 0, kMaxCount));
}

Json to_json(const Progress& progress) {
  return {{"type", "progress"},
          {"phase", kPhases.of(progress.phase)},
          {"step", progress.step},
          {"total_steps", progress.total_steps},
          {"checkpoint_step", progress.checkpoint_step},
          {"activity", progress.activity},
          {"ns_per_day", progress.ns_per_day},
          {"fast_path", progress.fast_path}};
}

Json to_json(const Opened& opened) {
  Json fallbacks = Json::array();
  for (const Fallback& fallback : opened.fallbacks) {
    fallbacks.push_back({{"platform", fallback.platform},
                         {"reason", short_text(fallback.reason)},
                         {"remedy", short_text(fallback.remedy)}});
  }
  return {{"type", "opened"},
          {"platform", opened.platform},
          {"device_name", opened.device_name},
          {"uuid", opened.uuid},
          {"pci", opened.pci},
          {"precision", opened.precision},
          {"fallbacks", fallbacks},
          {"atoms", opened.atoms},
          {"shared", opened.shared},
          {"fast_path", opened.fast_path}};
}

Json to_json(const Verdict& verdict) {
  return {{"type", "verdict"},
          {"outcome", kOutcomes.of(verdict.outcome)},
          {"reason", short_text(verdict.reason)},
          {"remedy", short_text(verdict.remedy)}};
}

Opened read_opened(const Json& json) {
  Opened opened{text_at(json, "platform"), text_at(json, "device_name"), text_at(json, "uuid"),
                text_at(json, "pci"), text_at(json, "precision")};
  for (const Json& item : json.value("fallbacks", Json::array())) {
    if (opened.fallbacks.size() < kMaxFallbacks) {
      opened.fallbacks.push_back(
          {text_at(item, "platform"), text_at(item, "reason"), text_at(item, "remedy")});
    }
  }
  opened.atoms = count_at(json, "atoms");
  opened.shared = json.value("shared", false);
  opened.fast_path = json.value("fast_path", false);
  return opened;
}

std::optional<Report> read_report(const Json& json) {
  const std::string type = text_at(json, "type");
  if (type == "progress") {
    return Progress{kPhases.parse(text_at(json, "phase")),
                    count_at(json, "step"),
                    count_at(json, "total_steps"),
                    count_at(json, "checkpoint_step"),
                    count_at(json, "activity"),
                    std::clamp<double>(json.value("ns_per_day", 0.0), 0, kMaxCount),
                    json.value("fast_path", false)};
  }
  if (type == "opened") {
    return read_opened(json);
  }
  if (type == "verdict") {
    return Verdict{kOutcomes.parse(text_at(json, "outcome")), text_at(json, "reason"),
                   text_at(json, "remedy")};
  }
  return std::nullopt;
}

std::optional<Command> read_command(const Json& json) {
  return Command{kCommands.parse(text_at(json, "type")),
                 static_cast<int>(std::clamp(json.value("percent", 100.0), 1.0, 100.0))};
}

template <typename Message>
std::optional<Message> decode(std::string_view line, std::optional<Message> (*read)(const Json&)) {
  try {
    return decode_json(line, "a channel message", read);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

std::string_view phase_name(Phase phase) {
  return kPhases.of(phase);
}

std::string encode(const Report& report) {
  return dump_json(std::visit([](const auto& message) { return to_json(message); }, report)) + '\n';
}

std::string encode(const Command& command) {
  Json json{{"type", kCommands.of(command.kind)}};
  if (command.kind == Command::Kind::kThrottle) {
    json["percent"] = command.percent;
  }
  return dump_json(json) + '\n';
}

std::optional<Report> decode_report(std::string_view line) {
  return decode(line, read_report);
}

std::optional<Command> decode_command(std::string_view line) {
  return decode(line, read_command);
}

}  // namespace pleat::coreapi

#include "codec.h"

#include "pleat/base/enum_names.h"
#include "pleat/base/json_integer.h"
#include "pleat/base/text.h"

namespace pleat::unitfile {
namespace {

constexpr int kFormat = 1;
constexpr EnumNames<CoreStatus, 3> kStatusNames{{"finished", "failed", "handed-back"}};

Json begin(const Coordinates& coordinates) {
  Json json;
  json["format"] = kFormat;
  json["project"] = coordinates.project;
  json["run"] = coordinates.run;
  json["clone"] = coordinates.clone;
  json["gen"] = coordinates.gen;
  return json;
}

Coordinates read_beginning(const Json& json, std::string_view what) {
  if (json.at("format") != kFormat) {
    throw Error("{} has a format that this version of Pleat cannot read; upgrade Pleat", what);
  }
  const auto number = [&](const char* name) { return integer_at<std::uint32_t>(json, name, what); };
  return {number("project"), number("run"), number("clone"), number("gen")};
}

}  // namespace

std::string encode(const SignedContents& contents) {
  const UnitDescription& description = contents.description;
  Json json = begin(description.coordinates);
  json["issued"] = format_iso(description.issued);
  json["seed"] = description.seed;
  if (description.velocity_temperature) {
    json["velocity_temperature"] = *description.velocity_temperature;
  }
  if (!description.platforms.empty()) {
    json["platforms"] = description.platforms;
  }
  if (description.binary_state) {
    json["binary_state"] = true;
  }
  json["files"] = contents.hashes;
  return dump_json(json, 2) + "\n";
}

SignedContents decode_contents(std::string_view text) {
  return decode_json(text, kDescriptionFile, [](const Json& json) {
    SignedContents contents;
    UnitDescription& description = contents.description;
    description.coordinates = read_beginning(json, kDescriptionFile);
    const std::optional<WallTime> issued = parse_iso(json.at("issued").get<std::string>());
    if (!issued) {
      throw Error("{} is malformed: 'issued' is not a time", kDescriptionFile);
    }
    description.issued = *issued;
    description.seed = integer_at<std::uint64_t>(json, "seed", kDescriptionFile);
    if (json.contains("velocity_temperature")) {
      description.velocity_temperature = json.at("velocity_temperature").get<double>();
    }
    description.platforms = json.value("platforms", description.platforms);
    description.binary_state = json.value("binary_state", false);
    for (const auto& [name, hash] : json.at("files").get_ref<const Json::object_t&>()) {
      contents.hashes[name] = hash.get<std::string>();
    }
    return contents;
  });
}

std::string encode(const ResultSummary& summary) {
  Json json = begin(summary.coordinates);
  json["status"] = std::string(kStatusNames.of(summary.status));
  json["step"] = summary.step;
  json["total_steps"] = summary.total_steps;
  json["atoms"] = summary.atoms;
  json["time_ps"] = summary.time_ps;
  json["core_version"] = summary.core_version;
  json["platform"] = summary.platform;
  json["kernels"] = summary.kernels;
  json["device"] = summary.device;
  json["precision"] = summary.precision;
  json["ns_per_day"] = summary.ns_per_day;
  json["reason"] = summary.reason;
  return dump_json(json, 2) + "\n";
}

ResultSummary decode_summary(std::string_view text) {
  return decode_json(text, kSummaryFile, [](const Json& json) {
    const auto words = [&](const char* name) { return printable(json.at(name).get<std::string>()); };
    const auto count = [&](const char* name) { return integer_at<std::int64_t>(json, name, kSummaryFile); };
    const Coordinates coordinates = read_beginning(json, kSummaryFile);
    return ResultSummary{.status = kStatusNames.parse(words("status")),
                         .coordinates = coordinates,
                         .step = count("step"),
                         .total_steps = count("total_steps"),
                         .atoms = count("atoms"),
                         .time_ps = json.at("time_ps"),
                         .core_version = words("core_version"),
                         .platform = words("platform"),
                         .device = words("device"),
                         .precision = words("precision"),
                         .ns_per_day = json.at("ns_per_day"),
                         .reason = words("reason"),
                         .kernels = printable(json.value("kernels", ""))};
  });
}

}  // namespace pleat::unitfile

#include "codec.h"

#include <algorithm>
#include <limits>

#include "pleat/base/encoding.h"
#include "pleat/base/limits.h"
#include "pleat/base/text.h"
#include "pleat/base/version.h"

namespace pleat::protocol {
namespace {

constexpr std::size_t kDigestBytes = 32;
constexpr std::int64_t kMostInt = std::numeric_limits<int>::max();
/// Keeps arithmetic on times and points far from overflow.
constexpr std::int64_t kMostSeconds = kMostInt;
constexpr std::int64_t kMostCredit = 1'000'000'000'000;

bool has(const Json& object, const char* name) {
  return object.contains(name) && !object.at(name).is_null();
}

std::int64_t to_number(const Json& value, const char* name, std::int64_t most) {
  const double number = value.is_number() ? value.get<double>() : -1;
  if (number < 0 || number > static_cast<double>(most)) {
    throw Error("'{}' is not a number from 0 to {}", name, most);
  }
  return static_cast<std::int64_t>(number);
}

std::int64_t number(const Json& object, const char* name, std::int64_t most) {
  return to_number(member(object, name), name, most);
}

std::optional<int> optional_int(const Json& object, const char* name) {
  return has(object, name) ? std::optional(static_cast<int>(number(object, name, kMostInt))) : std::nullopt;
}

int int_or_zero(const Json& object, const char* name) {
  return optional_int(object, name).value_or(0);
}

std::uint64_t bits_or_zero(const Json& object, const char* name) {
  return has(object, name) && object.at(name).is_number_unsigned() ? object.at(name).get<std::uint64_t>() : 0;
}

std::chrono::seconds seconds(const Json& object, const char* name) {
  return std::chrono::seconds(number(object, name, kMostSeconds));
}

std::string digest(const std::optional<std::string>& bytes) {
  if (!bytes || bytes->size() != kDigestBytes) {
    throw Error("'sha256' is not a SHA-256 digest");
  }
  return *bytes;
}

std::string optional_digest(const Json& object) {
  const std::string text = optional_text(object, "sha256");
  return text.empty() ? text : digest(from_base64(text));
}

const Json& optional_member(const Json& object, const char* name) {
  static const Json absent;
  return has(object, name) ? object.at(name) : absent;
}

std::vector<std::string> texts(const Json& object, const char* name) {
  std::vector<std::string> all;
  for (const Json& item : optional_member(object, name)) {
    if (!item.is_string()) {
      throw Error("'{}' is not a list of strings", name);
    }
    all.push_back(item.get_ref<const std::string&>());
  }
  return all;
}

void add_list(Json& object, const char* name, const std::vector<std::string>& items) {
  for (const std::string& item : items) {
    object[name].push_back(item);
  }
}

void add_text(Json& object, const char* name, const std::string& text) {
  if (!text.empty()) {
    object[name] = text;
  }
}

/// For members that another server may use in a way of its own.
std::string text_if_any(const Json& object, const char* name) {
  return optional_member(object, name).is_string() ? text_member(object, name) : "";
}

void add_api(Json& gpu, const char* name, const std::optional<GpuApi>& api) {
  if (api) {
    gpu[name] = {{"platform", api->platform},
                 {"device", api->device},
                 {"compute", api->compute},
                 {"driver", api->driver}};
  }
}

std::optional<GpuApi> decode_api(const Json& gpu, const char* name) {
  if (!has(gpu, name)) {
    return std::nullopt;
  }
  const Json& api = gpu.at(name);
  return GpuApi{int_or_zero(api, "platform"), int_or_zero(api, "device"), optional_text(api, "compute"),
                optional_text(api, "driver")};
}

Json encode_resources(const Request& request) {
  const CpuOffer& cpu = request.cpu;
  Json resources;
  resources["cpu"] = {
      {"cpu", cpu.architecture},          {"cpus", cpu.count},        {"vendor", cpu.vendor},
      {"signature", cpu.signature},       {"family", cpu.family},     {"model", cpu.model},
      {"stepping", cpu.stepping},         {"features", cpu.features}, {"extended", cpu.extended_features},
      {"80000001", cpu.features_80000001}};
  for (const GpuOffer& offer : request.gpus) {
    Json gpu = {{"gpu", offer.kind}, {"vendor", offer.pci_vendor}, {"device", offer.pci_device}};
    add_api(gpu, "cuda", offer.cuda);
    add_api(gpu, "hip", offer.hip);
    add_api(gpu, "opencl", offer.opencl);
    if (offer.memory_bytes != 0) {
      gpu["memory"] = offer.memory_bytes;
    }
    if (offer.double_precision) {
      gpu["double"] = *offer.double_precision;
    }
    add_text(gpu, "name", offer.name);
    resources[offer.id] = gpu;
  }
  return resources;
}

void decode_resources(const Json& resources, Request& request) {
  if (!resources.is_object()) {
    throw Error("'resources' is not an object");
  }
  for (const auto& [id, offer] : resources.get_ref<const Json::object_t&>()) {
    if (id == "cpu") {
      request.cpu = {optional_text(offer, "cpu"),     int_or_zero(offer, "cpus"),
                     optional_text(offer, "vendor"),  bits_or_zero(offer, "signature"),
                     int_or_zero(offer, "family"),    int_or_zero(offer, "model"),
                     int_or_zero(offer, "stepping"),  bits_or_zero(offer, "features"),
                     bits_or_zero(offer, "extended"), bits_or_zero(offer, "80000001")};
    } else {
      request.gpus.push_back({id, optional_text(offer, "gpu"), int_or_zero(offer, "vendor"),
                              int_or_zero(offer, "device"), decode_api(offer, "cuda"),
                              decode_api(offer, "hip"), decode_api(offer, "opencl"),
                              bits_or_zero(offer, "memory"),
                              has(offer, "double") ? std::optional(offer.at("double") == true) : std::nullopt,
                              text_if_any(offer, "name")});
    }
  }
}

int decode_core_type(const Json& core) {
  if (!member(core, "type").is_string()) {
    return static_cast<int>(number(core, "type", 255));
  }
  const std::string& text = text_member(core, "type");
  const bool hex = text.starts_with("0x") || text.starts_with("0X");
  const char* end = text.data() + text.size();
  unsigned char type = 0;
  const auto [stop, error] = std::from_chars(text.data() + (hex ? 2 : 0), end, type, hex ? 16 : 10);
  if (error != std::errc() || stop != end) {
    throw Error("'type' is not a core type such as 0x27");
  }
  return type;
}

}  // namespace

const Json& member(const Json& object, const char* name) {
  if (!has(object, name)) {
    throw Error("'{}' is missing", name);
  }
  return object.at(name);
}

const std::string& text_member(const Json& object, const char* name) {
  const Json& value = member(object, name);
  if (!value.is_string()) {
    throw Error("'{}' is not a string", name);
  }
  return value.get_ref<const std::string&>();
}

std::string optional_text(const Json& object, const char* name) {
  return has(object, name) ? text_member(object, name) : "";
}

std::string base64_member(const Json& object, const char* name) {
  if (std::optional<std::string> bytes = from_base64(text_member(object, name))) {
    return *std::move(bytes);
  }
  throw Error("'{}' is not base64", name);
}

std::uint64_t size_member(const Json& object, const char* name) {
  const Json& value = member(object, name);
  if (value.is_number() && value.get<double>() > static_cast<double>(limits::kPayloadBytes)) {
    throw Error("'{}' is larger than the limit of {}", name, format_size(limits::kPayloadBytes));
  }
  return number(object, name, limits::kPayloadBytes);
}

WallTime time_member(const Json& object, const char* name) {
  if (const std::optional<WallTime> time = parse_iso(text_member(object, name))) {
    return *time;
  }
  throw Error("'{}' is not of the form YYYY-MM-DDThh:mm:ssZ", name);
}

std::int64_t version_member(const Json& object, const char* name) {
  return number(object, name, std::int64_t{1} << 52);
}

Json encode(const Request& request) {
  Json project = {{"cause", request.cause}, {"beta", request.beta}};
  if (request.project_key != 0) {
    project["key"] = request.project_key;
  }
  for (const std::int64_t id : request.excluded_projects) {
    project["exclude"].push_back(id);
  }
  Json data = {
      {"time", format_iso(request.time)},
      {"wu", request.number},
      {"version", std::string(version())},
      {"client", "Pleat"},
      {"id", to_base64(request.client_id)},
      {"user", request.user.empty() ? "Anonymous" : request.user},
      {"team", request.team},
      {"passkey", request.passkey},
      {"os", {{"version", request.os_version}, {"type", request.os_type}, {"memory", request.memory_bytes}}},
      {"project", project},
      {"resources", encode_resources(request)}};
  if (request.hours_per_week != kHoursPerWeek || request.usage_percent != 100) {
    data["available"] = {{"hours", request.hours_per_week}, {"usage", request.usage_percent}};
  }
  add_text(data, "machine", request.machine);
  if (request.session.number > 0) {
    data["session"] = {{"number", request.session.number}, {"id", request.session.id}};
  }
  return data;
}

Request decode_request(const Json& data) {
  const Json& os = optional_member(data, "os");
  const Json& project = optional_member(data, "project");
  Request request{.time = time_member(data),
                  .number = bits_or_zero(data, "wu"),
                  .user = optional_text(data, "user"),
                  .team = int_or_zero(data, "team"),
                  .passkey = optional_text(data, "passkey"),
                  .os_version = optional_text(os, "version"),
                  .os_type = optional_text(os, "type"),
                  .memory_bytes = bits_or_zero(os, "memory"),
                  .cause = optional_text(project, "cause"),
                  .beta = optional_member(project, "beta") == true,
                  .project_key = bits_or_zero(project, "key"),
                  .client_id = base64_member(data, "id")};
  for (const Json& id : optional_member(project, "exclude")) {
    request.excluded_projects.push_back(to_number(id, "exclude", kMostInt));
  }
  decode_resources(member(data, "resources"), request);
  const Json& available = optional_member(data, "available");
  request.hours_per_week =
      std::clamp(optional_int(available, "hours").value_or(kHoursPerWeek), 1, kHoursPerWeek);
  request.usage_percent = std::clamp(optional_int(available, "usage").value_or(100), 1, 100);
  request.machine = text_if_any(data, "machine");
  const Json& session = optional_member(data, "session");
  request.session = {int_or_zero(session, "number"), optional_text(session, "id")};
  request.client_version = trim(text_if_any(data, "client") + " " + text_if_any(data, "version"));
  return request;
}

Json encode(const Assignment& assignment) {
  Json data = {{"time", format_iso(assignment.time)},
               {"ws", assignment.ws},
               {"port", 443},
               {"project", assignment.project},
               {"deadline", assignment.deadline.count()},
               {"timeout", assignment.timeout.count()},
               {"credit", assignment.credit},
               {"cpus", assignment.cpus}};
  if (assignment.min_cpus) {
    data["min_cpus"] = *assignment.min_cpus;
  }
  if (assignment.max_cpus) {
    data["max_cpus"] = *assignment.max_cpus;
  }
  add_list(data, "gpus", assignment.gpus);
  data["core"] = {{"type", fmt::format("0x{:02x}", assignment.core.type)},
                  {"url", assignment.core.url},
                  {"sha256", to_hex(assignment.core.sha256)}};
  add_text(data, "ws_url", assignment.ws_url);
  if (assignment.max_bonus) {
    data["max_bonus"] = *assignment.max_bonus;
  }
  if (assignment.share_gpu) {
    data["share_gpu"] = true;
  }
  if (assignment.estimate) {
    data["estimate"] = assignment.estimate->count();
  }
  if (assignment.key_statement > 0) {
    data["key_statement"] = assignment.key_statement;
  }
  add_text(data, "title", assignment.title);
  add_text(data, "description", assignment.description);
  add_text(data, "cause", assignment.cause);
  return data;
}

Assignment decode_assignment(const Json& data) {
  const Json& core = member(data, "core");
  return {.time = time_member(data),
          .ws = text_member(data, "ws"),
          .ws_url = optional_text(data, "ws_url"),
          .project = int_or_zero(data, "project"),
          .deadline = seconds(data, "deadline"),
          .timeout = seconds(data, has(data, "timeout") ? "timeout" : "deadline"),
          .credit = has(data, "credit") ? number(data, "credit", kMostCredit) : 0,
          .cpus = static_cast<int>(number(data, "cpus", kMostInt)),
          .min_cpus = optional_int(data, "min_cpus"),
          .max_cpus = optional_int(data, "max_cpus"),
          .gpus = texts(data, "gpus"),
          .core = {decode_core_type(core), text_member(core, "url"),
                   digest(from_hex(text_member(core, "sha256")))},
          .share_gpu = optional_member(data, "share_gpu") == true,
          .estimate = has(data, "estimate") ? std::optional(seconds(data, "estimate")) : std::nullopt,
          .key_statement = has(data, "key_statement") ? version_member(data, "key_statement") : 0,
          .title = text_if_any(data, "title"),
          .description = text_if_any(data, "description"),
          .cause = text_if_any(data, "cause"),
          .max_bonus = optional_int(data, "max_bonus")};
}

Json encode(const Work& work) {
  Json data;
  data["time"] = format_iso(work.time);
  add_list(data, "cs", work.cs);
  data["run"] = work.run;
  data["clone"] = work.clone;
  data["gen"] = work.gen;
  data["compression"] = "none";
  data["sha256"] = to_base64(work.sha256);
  if (work.estimate) {
    data["estimate"] = work.estimate->count();
  }
  if (work.size) {
    data["size"] = *work.size;
  }
  add_list(data, "cs_urls", work.cs_urls);
  data["receipts"] = work.receipts;
  if (work.simulated_fs > 0) {
    data["simulated_fs"] = work.simulated_fs;
  }
  if (work.is_check) {
    data["check"] = true;
  }
  if (!work.seal.empty()) {
    data["seal"] = to_base64(work.seal);
  }
  return data;
}

Work decode_work(const Json& data) {
  return {.time = time_member(data),
          .cs = texts(data, "cs"),
          .cs_urls = texts(data, "cs_urls"),
          .run = int_or_zero(data, "run"),
          .clone = int_or_zero(data, "clone"),
          .gen = int_or_zero(data, "gen"),
          .sha256 = digest(base64_member(data, "sha256")),
          .size = has(data, "size") ? std::optional(size_member(data, "size")) : std::nullopt,
          .estimate = has(data, "estimate") ? std::optional(seconds(data, "estimate")) : std::nullopt,
          // Pleat 0.1.0 gives receipts without saying so, and is known by the size.
          .receipts = has(data, "receipts") ? data.at("receipts") == true : has(data, "size"),
          .simulated_fs = bits_or_zero(data, "simulated_fs"),
          .is_check = has(data, "check") && data.at("check") == true,
          .seal = has(data, "seal") ? base64_member(data, "seal") : ""};
}

Results decode_results(const Json& results) {
  const ResultStatus status = kResultStatusNames.parse(text_member(results, "status"));
  return {status, status == ResultStatus::kDumped ? "" : digest(base64_member(results, "sha256"))};
}

Json encode(const Receipt& receipt) {
  return {{"unit", receipt.unit_id},          {"sha256", to_base64(receipt.sha256)},
          {"time", format_iso(receipt.time)}, {"verdict", std::string(kVerdictNames.of(receipt.verdict))},
          {"credit", receipt.credit},         {"reason", receipt.reason}};
}

Receipt decode_receipt(const Json& data) {
  return {text_member(data, "unit"),
          optional_digest(data),
          time_member(data),
          kVerdictNames.parse(text_member(data, "verdict")),
          number(data, "credit", std::numeric_limits<std::int64_t>::max() / 2),
          printable(optional_text(data, "reason"))};
}

}  // namespace pleat::protocol

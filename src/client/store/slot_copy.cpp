#include "slot_copy.h"

#include "pleat/base/files.h"
#include "pleat/base/json.h"
#include "pleat/client/engine/names.h"

namespace pleat::store {
namespace {

using engine::SlotRecord;

constexpr int kCopyFormat = 1;

Json encode(const SlotRecord& slot) {
  Json json{{"id", slot.id},
            {"device", slot.device},
            {"intent", engine::kIntentNames.of(slot.intent)},
            {"last_core", slot.last_core}};
  if (slot.paused_until) {
    json["paused_until_ms"] = slot.paused_until->time_since_epoch().count();
  }
  return json;
}

SlotRecord decode(const Json& json) {
  SlotRecord slot{json.at("id"), json.at("device"),
                  engine::kIntentNames.parse(json.at("intent").get<std::string>()), json.at("last_core")};
  if (json.contains("paused_until_ms")) {
    slot.paused_until = WallTime(Duration(json.at("paused_until_ms").get<std::int64_t>()));
  }
  return slot;
}

}  // namespace

void write_slot_copy(const fs::path& file, const std::vector<SlotRecord>& slots) {
  Json json{{"format", kCopyFormat}, {"slots", Json::array()}};
  for (const SlotRecord& slot : slots) {
    json["slots"].push_back(encode(slot));
  }
  write_file_atomically(file, dump_json(json));
}

std::optional<std::vector<SlotRecord>> read_slot_copy(const fs::path& file) {
  try {
    return decode_json(read_file(file), file.string(), [](const Json& json) {
      std::vector<SlotRecord> slots;
      for (const Json& slot : json.at("slots")) {
        slots.push_back(decode(slot));
      }
      return json.at("format") == kCopyFormat ? std::optional(slots) : std::nullopt;
    });
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace pleat::store

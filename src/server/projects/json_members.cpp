#include "json_members.h"

#include <algorithm>
#include <limits>

#include "pleat/base/text.h"

namespace pleat::server {

JsonMembers::JsonMembers(std::string_view text, std::string what) : what_(std::move(what)) {
  try {
    object_ = parse_json(text, what_);
  } catch (const Error& error) {
    throw UsageError("{}", error.what());
  }
  if (!object_.is_object()) {
    throw UsageError("{} must be a JSON object, in braces", what_);
  }
}

const Json* JsonMembers::find(const char* name) {
  known_.emplace_back(name);
  const auto found = object_.find(name);
  return found == object_.end() || found->is_null() ? nullptr : &*found;
}

void JsonMembers::refuse(const char* name, std::string_view wanted) const {
  throw UsageError("'{}' in {} must be {}, not {}", name, what_, wanted,
                   printable(dump_json(object_.value(name, Json())), 80));
}

std::optional<std::int64_t> JsonMembers::whole(const char* name) {
  const Json* value = find(name);
  if (value != nullptr &&
      (!value->is_number_integer() || (value->is_number_unsigned() && value->get<std::int64_t>() < 0))) {
    refuse(name, "a whole number");
  }
  return value != nullptr ? std::optional(value->get<std::int64_t>()) : std::nullopt;
}

std::optional<int> JsonMembers::whole(const char* name, int least, int most) {
  const std::optional<std::int64_t> value = whole(name);
  if (value && (*value < least || *value > most)) {
    refuse(name, fmt::format("a whole number from {} to {}", least, most));
  }
  return value ? std::optional(static_cast<int>(*value)) : std::nullopt;
}

std::optional<double> JsonMembers::real(const char* name) {
  const Json* value = find(name);
  if (value != nullptr && !value->is_number()) {
    refuse(name, "a number");
  }
  return value != nullptr ? std::optional(value->get<double>()) : std::nullopt;
}

std::optional<bool> JsonMembers::flag(const char* name) {
  const Json* value = find(name);
  if (value != nullptr && !value->is_boolean()) {
    refuse(name, "true or false");
  }
  return value != nullptr ? std::optional(value->get<bool>()) : std::nullopt;
}

std::optional<std::string> JsonMembers::text(const char* name) {
  const Json* value = find(name);
  if (value != nullptr && !value->is_string()) {
    refuse(name, "a string");
  }
  return value != nullptr ? std::optional(value->get<std::string>()) : std::nullopt;
}

std::optional<std::vector<std::string>> JsonMembers::texts(const char* name) {
  const Json* value = find(name);
  if (value != nullptr &&
      (!value->is_array() || !std::all_of(value->begin(), value->end(), std::mem_fn(&Json::is_string)))) {
    refuse(name, "a list of strings");
  }
  return value != nullptr ? std::optional(value->get<std::vector<std::string>>()) : std::nullopt;
}

std::string JsonMembers::list(const char* name) {
  constexpr const char* kWanted = "a whole number, a string or a list of those";
  const Json* value = find(name);
  if (value == nullptr) {
    return "";
  }
  std::vector<std::string> items;
  for (const Json& item : value->is_array() ? *value : Json::array({*value})) {
    if (!item.is_string() && !item.is_number_integer()) {
      refuse(name, kWanted);
    }
    items.push_back(item.is_string() ? item.get<std::string>() : item.dump());
  }
  // A script that has found nothing to choose does not mean everything.
  if (join(items, "").empty()) {
    refuse(name, fmt::format("{} that is not empty", kWanted));
  }
  return join(items, ",");
}

void JsonMembers::finish() const {
  for (const auto& [name, value] : object_.get_ref<const Json::object_t&>()) {
    if (std::ranges::count(known_, name) == 0) {
      const std::optional<std::string> meant = closest_match(name, known_);
      throw UsageError("{} has the unknown member '{}'{}", what_, printable(name, 80),
                       meant ? "; did you mean '" + *meant + "'?" : "");
    }
  }
}

}  // namespace pleat::server

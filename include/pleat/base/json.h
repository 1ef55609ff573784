// JSON that keeps member order and 64-bit integers. Slow to compile: include it only in files that encode or
// decode.
#pragma once

#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include "pleat/base/error.h"

namespace pleat {

using Json = nlohmann::ordered_json;

/// Throws an Error that names `what` if the text is malformed or past the limits on nesting and members.
Json parse_json(std::string_view text, std::string_view what);

/// Compact, or indented by `indent` spaces. Bytes that are not UTF-8 are replaced.
std::string dump_json(const Json& value, int indent = -1);

/// Parses `text` and returns `read(json)`. A missing member or a wrong type becomes an Error that names
/// `what`.
template <typename Read>
auto decode_json(std::string_view text, std::string_view what, Read read) {
  const Json json = parse_json(text, what);
  try {
    return read(json);
  } catch (const Json::exception& error) {
    throw Error("{} is malformed: {}", what, error.what());
  }
}

}  // namespace pleat

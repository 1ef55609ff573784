// unit.json and result.json.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "pleat/contracts/unitfile/result.h"

namespace pleat::unitfile {

inline constexpr const char* kDescriptionFile = "unit.json";
inline constexpr const char* kSummaryFile = "result.json";

/// What the server signs.
struct SignedContents {
  UnitDescription description;
  /// Each file's SHA-256 in hexadecimal, by its path in the tar.
  std::map<std::string, std::string> hashes;
};

std::string encode(const SignedContents& contents);
SignedContents decode_contents(std::string_view text);

std::string encode(const ResultSummary& summary);
ResultSummary decode_summary(std::string_view text);

}  // namespace pleat::unitfile

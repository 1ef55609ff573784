// Reads a JSON object that a researcher wrote. Every fault is a UsageError that names the member.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pleat/base/json.h"

namespace pleat::server {

/// A member that is absent or null gives nothing.
class JsonMembers {
 public:
  /// `what` names the text in errors.
  JsonMembers(std::string_view text, std::string what);

  const Json* find(const char* name);
  std::optional<std::int64_t> whole(const char* name);
  std::optional<int> whole(const char* name, int least, int most);
  std::optional<double> real(const char* name);
  std::optional<bool> flag(const char* name);
  std::optional<std::string> text(const char* name);
  std::optional<std::vector<std::string>> texts(const char* name);
  /// A whole number, a text or a list of either, as a text with commas. Empty only if it is absent.
  std::string list(const char* name);

  [[noreturn]] void refuse(const char* name, std::string_view wanted) const;
  /// Throws if there is a member that nobody has asked for.
  void finish() const;

 private:
  Json object_;
  std::string what_;
  std::vector<std::string> known_;
};

}  // namespace pleat::server

// What a lab tells anyone about itself and about a volunteer's rank. Nothing signs it, so it is only shown.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace pleat::protocol {

/// GET, with the optional query user=NAME&team=NUMBER.
inline constexpr const char* kLabPath = "/api/lab";

struct Rank {
  /// From 1, among `of`.
  std::int64_t place = 0;
  std::int64_t of = 0;
  std::int64_t units = 0;
  std::int64_t points = 0;
};

struct LabNews {
  /// The lab's own name for itself; may be empty.
  std::string title;
  /// The client that the lab wants its volunteers to have; may be empty.
  std::string client_version;
  /// Absent for one that has finished nothing there.
  std::optional<Rank> user;
  std::optional<Rank> team;
};

/// Whether it is like "0.3.1".
bool is_version(std::string_view text);

std::string lab_news_reply(const LabNews& news);
/// Throws if it is malformed. The title is made printable, and a version that is none is left out.
LabNews read_lab_news(std::string_view reply);

}  // namespace pleat::protocol

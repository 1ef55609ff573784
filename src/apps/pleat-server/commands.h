// What pleat-server's commands share.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>

#include "pleat/base/command_line.h"
#include "pleat/server/storage/site.h"

namespace pleat::server {

inline constexpr std::int64_t kMostInt = std::numeric_limits<int>::max();

struct Command {
  std::string_view name;
  std::string_view synopsis;
  std::string_view summary;
  std::string_view details;
  void (*run)(CommandLine&);
};

/// Those about projects and their results.
std::span<const Command> project_commands();

void print_line(const std::string& line);

/// DIR, and where its state is if --database and --store say. It is filled in when the line is parsed.
struct Place {
  explicit Place(CommandLine& line);
  Place(const Place&) = delete;
  Place& operator=(const Place&) = delete;

  Site open() const { return Site(folder, backends); }

  Backends backends;
  fs::path folder;
};

/// Parses the line of a command whose only word is DIR.
Site open_site(CommandLine& line);

}  // namespace pleat::server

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

/// Those that add and change projects and their runs.
std::span<const Command> project_commands();
/// Those that watch projects and take their results out.
std::span<const Command> result_commands();
/// Those about hosts and tokens.
std::span<const Command> access_commands();
/// Those that sign, renew and revoke.
std::span<const Command> key_commands();
/// Those that free the disk.
std::span<const Command> disk_commands();

void print_line(const std::string& line);

/// DIR, and where its state is if --database and --store say. It is filled in when the line is parsed.
struct Place {
  explicit Place(CommandLine& line);
  Place(const Place&) = delete;
  Place& operator=(const Place&) = delete;

  bool is_url() const { return folder.native().find("://") != std::string::npos; }
  /// Throws if it is a URL, for a command that works only where the folder is.
  const fs::path& local_folder() const;
  Site open() const { return Site(local_folder(), backends); }

  Backends backends;
  fs::path folder;
};

/// --key-bits and --days.
struct KeyOptions {
  explicit KeyOptions(CommandLine& line);
  KeyTerms over(const KeyTerms& usual) const;

  std::optional<std::int64_t> bits;
  std::optional<std::int64_t> days;
};

/// Parses the line of a command whose only word is DIR.
Site open_site(CommandLine& line);

}  // namespace pleat::server

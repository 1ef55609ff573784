// What pleat-server's commands share.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>

#include "pleat/base/arguments.h"
#include "pleat/server/storage/site.h"

namespace pleat::server {

inline constexpr std::int64_t kMostInt = std::numeric_limits<int>::max();

struct Command {
  std::string_view name;
  std::string_view synopsis;
  std::string_view summary;
  std::string_view details;
  void (*run)(Arguments&);
};

/// Those about projects and their results.
std::span<const Command> project_commands();

void print_line(const std::string& line);

/// --database and --store.
Backends backend_options(Arguments& arguments);

/// DIR, and where its state is if the command line says.
struct Place {
  /// Take the command's own options first.
  explicit Place(Arguments& arguments)
      : backends(backend_options(arguments)), folder(arguments.required_word("DIR")) {}

  Backends backends;
  fs::path folder;
};

/// For a command whose only word is DIR. Take its options first.
Site open_site(Arguments& arguments);

}  // namespace pleat::server

// The commands that free the disk. Each says what will go, and asks.
#include <array>
#include <cstdio>
#include <iostream>

#include "pleat/server/pruning/pruning.h"

#include "commands.h"

namespace pleat::server {
namespace {

/// --yes and --dry-run.
class Confirmation {
 public:
  explicit Confirmation(CommandLine& line) {
    line.flag("--yes", yes_);
    line.flag("--dry-run", dry_run_);
  }

  bool ask() const {
    if (dry_run_ || yes_) {
      return !dry_run_;
    }
    fmt::print("Go on? [y/N] ");
    std::fflush(stdout);
    std::string answer;
    std::getline(std::cin, answer);
    if (parse_bool(trim(answer)) != true) {
      throw Error("nothing was changed. Answer y, or add --yes");
    }
    return true;
  }

 private:
  bool yes_ = false;
  bool dry_run_ = false;
};

void prune(CommandLine& line) {
  PruneOptions options;
  line.number("--project", options.project, 1, kMostInt, Need::kRequired);
  line.number("--keep-every", options.keep_every, 1, kMostInt);
  line.text("--exported", options.export_folder);
  Confirmation confirmation(line);
  Site site = open_site(line);
  prune_project(site, options, print_line, [&] { return confirmation.ask(); });
}

void remove_retired(CommandLine& line) {
  std::int64_t project = 0;
  line.number("--project", project, 1, kMostInt, Need::kRequired);
  Confirmation confirmation(line);
  Site site = open_site(line);
  remove_project(site, project, print_line, [&] { return confirmation.ask(); });
}

constexpr std::array<Command, 2> kDiskCommands{{
    {"prune", "DIR --project N",
     "Remove the final states that no generation needs, and what killed commands left", R"(
  --keep-every N  Also keep the state of every Nth generation
  --exported OUT  Also remove the results that this export holds, after checking every byte of it
  --dry-run       Only say what would go
  --yes           Do not ask
)",
     prune},
    {"remove-project", "DIR --project N", "Remove a retired project with all its results", R"(
  --dry-run  Only say what would go
  --yes      Do not ask
)",
     remove_retired},
}};

}  // namespace

std::span<const Command> disk_commands() {
  return kDiskCommands;
}

}  // namespace pleat::server

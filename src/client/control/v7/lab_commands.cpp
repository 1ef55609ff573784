// The commands for the labs and the other machines that config.xml lists.
#include <algorithm>
#include <array>

#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/client/config/labs.h"
#include "pleat/client/config/lookup.h"
#include "pleat/client/control/commands.h"
#include "pleat/client/control/pyon.h"

#include "shell.h"

namespace pleat::control {
namespace {

using config::SetOption;

std::string run_lab_options(Shell& shell, const Words& words) {
  std::vector<config::Edit> edits;
  for (SetOption& change : changes_of(std::span(words).subspan(1), std::nullopt)) {
    change.lab = words[0];
    edits.emplace_back(change);
  }
  edit_options(shell.backend, edits, shell.rights);
  return "";
}

std::string run_show_lab_option(Shell& shell, const Words& words) {
  const config::Values values = config::lab_named(shell.backend.options().config(), words[1]).values;
  const bool all = words[0] == "*";
  Words lines;
  for (const config::Option& option : config::options()) {
    if (is_lab_option(option) && (all || &option == &config::option_named(words[0]))) {
      lines.push_back((all ? fmt::format("{}=", option.name) : "") +
                      shown_value(option, config::Lookup(values).text(option.name), shell.rights));
    }
  }
  if (lines.empty()) {
    throw Error("{} is the same for every lab; get it without a lab", printable(words[0], 80));
  }
  std::ranges::sort(lines);
  return pyon_message("text", pyon_string(join(lines, "\n")));
}

std::string run_join(Shell& shell, const Words& words) {
  config::Values given;
  for (const SetOption& change : changes_of(std::span(words).subspan(1), std::nullopt)) {
    given[change.name] = change.value.value_or("");
  }
  return join_lab(shell.backend, shell.rights, words[0], std::move(given));
}

std::string run_leave(Shell& shell, const Words& words) {
  if (words.size() > 1 && words[1] != "hand-back") {
    throw Error("leave takes a lab and perhaps hand-back, not '{}'", printable(words[1], 40));
  }
  leave_lab(shell.backend, shell.rights, words[0], words.size() > 1);
  return "";
}

std::string run_machine_add(Shell& shell, const Words& words) {
  edit_options(shell.backend, {config::SetMachine{{words[0], words.size() > 1 ? words[1] : ""}}},
               shell.rights);
  return "";
}

std::string run_machine_delete(Shell& shell, const Words& words) {
  edit_options(shell.backend, {config::DeleteMachine{words[0]}}, shell.rights);
  return "";
}

/// The daemon's own password must not lead to those of other machines.
std::string run_machine_list(Shell& shell, const Words& /*none*/) {
  if (shell.rights < Rights::kOwner) {
    throw Error("the list holds passwords, so it is given only on control.sock");
  }
  std::string lines;
  for (const config::MachineConfig& machine : shell.backend.options().config().machines) {
    lines += fmt::format("{} {}\n", machine.address, machine.password);
  }
  return lines;
}

// clang-format off
constexpr auto kLabCommands = std::to_array<Command>({
  {"lab-options", "LAB NAME=VALUE|NAME!...", 2, kAnyCount, "Set or reset a lab's options", run_lab_options},
  {"show-lab-option", "NAME|* LAB", 2, 2, "A lab's options as text", run_show_lab_option},
  {"join", "FINGERPRINT NAME=VALUE...", 3, kAnyCount, "Add or change the lab that has this root", run_join},
  {"leave", "LAB [hand-back]", 1, 2, "Finish or hand back a lab's units, and remove it", run_leave},
  {"machine-add", "ADDRESS [PASSWORD]", 1, 2, "List another daemon, or change its password here", run_machine_add},
  {"machine-delete", "ADDRESS", 1, 1, "Take it off the list", run_machine_delete},
  {"machine-list", "", 0, 0, "Each one's address and password", run_machine_list},
});
// clang-format on

}  // namespace

std::span<const Command> lab_commands() {
  return kLabCommands;
}

}  // namespace pleat::control

// The commands about who may fold for a lab, and who may manage it.
#include <array>

#include "pleat/base/text.h"
#include "pleat/server/management/tokens.h"
#include "pleat/system/net/url.h"

#include "lab_call.h"

namespace pleat::server {
namespace {

void hosts(CommandLine& line) {
  LabCall call(line);
  call.members["format"] = "text";
  line.flag("--json", [&] { call.members["format"] = "json"; });
  line.parse();
  call.show("/hosts");
}

/// Parses the line of a command about one host.
std::string host_path(CommandLine& line) {
  std::string host;
  line.word("HOST", host);
  line.parse();
  if (trim(host).empty()) {
    throw UsageError("HOST is empty. Give an id that pleat-server hosts shows");
  }
  return "/hosts/" + net::percent_encoded(trim(host));
}

template <bool Banned>
void set_ban(CommandLine& line) {
  LabCall call(line);
  call.members["banned"] = Banned;
  call.send("PATCH", host_path(line));
}

void release_held(CommandLine& line) {
  LabCall call(line);
  for (const char* option : {"--project", "--run", "--clone"}) {
    call.number(option);
  }
  call.send("POST", host_path(line) + "/release");
}

void invalidate(CommandLine& line) {
  LabCall call(line);
  call.number("--project");
  call.text("--since");
  call.flag("--dry-run");
  call.send("POST", host_path(line) + "/invalidate");
}

void make_token(CommandLine& line) {
  Access access = Access::kReadWrite;
  line.flag("--read-only", [&] { access = Access::kReadOnly; });
  Place place(line);
  std::string name;
  line.word("NAME", name);
  line.parse();
  Site site = place.open();
  print_line(add_token(site.database.tokens, name, access, wall_now()));
}

void list_tokens(CommandLine& line) {
  Site site = open_site(line);
  const std::vector<Token> tokens = site.database.tokens.all();
  for (const Token& token : tokens) {
    fmt::print("{}  {:<10}  {}\n", format_iso(token.created), token.read_only ? "read-only" : "read-write",
               token.name);
  }
  fmt::print("{}", tokens.empty() ? "There is no token, so the API is off\n" : "");
}

void revoke_token(CommandLine& line) {
  Place place(line);
  std::string name;
  line.word("NAME", name);
  line.parse();
  Site site = place.open();
  if (!site.database.tokens.remove(printable(name))) {
    throw Error("there is no token named '{}'. List them with pleat-server tokens", printable(name, 80));
  }
  fmt::print("The token '{}' is revoked\n", name);
}

constexpr std::array<Command, 8> kAccessCommands{{
    {"hosts", "LAB [--json]",
     "List the hosts, with their machines, last contact, results, failures and held units", "", hosts},
    {"release", "LAB HOST [--project N] [--run R] [--clone C]",
     "Put back the units that a host holds, or some of them", "", release_held},
    {"ban", "LAB HOST", "Give a host no more work, refuse its results and put back the units that it holds",
     "", set_ban<true>},
    {"unban", "LAB HOST", "Undo ban", "", set_ban<false>},
    {"invalidate", "LAB HOST",
     "Take back a host's results and all that was built on them, and queue that work again", R"(
  --project N   Only in this project
  --since TIME  Only from this day or time on, as in 2027-01-31 or 2027-01-31T12:00:00Z
  --dry-run     Say what would be taken back, and change nothing
It cannot be undone. A run that began from one of those results is withdrawn.
)",
     invalidate},
    {"add-token", "DIR NAME [--read-only]", "Print a new token for the API, which is off until there is one",
     "", make_token},
    {"tokens", "DIR", "List the tokens' names", "", list_tokens},
    {"revoke-token", "DIR NAME", "End a token at once", "", revoke_token},
}};

}  // namespace

std::span<const Command> access_commands() {
  return kAccessCommands;
}

}  // namespace pleat::server

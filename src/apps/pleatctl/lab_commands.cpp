// Joining, listing and leaving labs.
#include <algorithm>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/text.h"
#include "pleat/client/config/labs.h"
#include "pleat/client/control/status_format.h"
#include "pleat/client/control/words.h"
#include "pleat/client/engine/slot_plan.h"

#include "daemon_commands.h"
#include "lab_trust.h"
#include "local_config.h"
#include "terminal.h"

namespace pleat {
namespace {

runner::Invitation to_invitation(const std::string& link, const std::string& fingerprint) {
  try {
    const runner::Invitation invitation = runner::read_invitation(link);
    if (invitation.fingerprint.empty() && fingerprint.empty()) {
      throw Error("--fingerprint is missing. Give it, or the link from the lab's page, which holds it");
    }
    if (!invitation.fingerprint.empty() && !fingerprint.empty() && invitation.fingerprint != fingerprint) {
      throw Error("the link has another fingerprint than --fingerprint. Check both with the lab");
    }
    return {invitation.url, fingerprint.empty() ? invitation.fingerprint : fingerprint};
  } catch (const Error& error) {
    throw UsageError("{}", error.what());
  }
}

/// Anyone can serve a lab's root certificate, so a true fingerprint does not vouch for a new address.
void require_name_to_move(const config::Settings& settings, const runner::Invitation& invitation,
                          const config::Values& given) {
  const auto lab = std::ranges::find(settings.labs, runner::lab_with_root(settings, invitation.fingerprint),
                                     &config::LabSettings::name);
  if (lab == settings.labs.end() || lab->assignment_servers.empty() ||
      std::ranges::count(lab->assignment_servers, invitation.url) > 0) {
    return;
  }
  if (const auto name = given.find("lab-name"); name == given.end() || name->second != lab->name) {
    throw Error(
        "that fingerprint belongs to {0}, which you have joined at {1}, so nothing was changed. Its "
        "requests, with your passkey, would go to the new address instead. If {0} itself says that it has "
        "moved, add --name {0}",
        lab->name, net::origin_of(lab->assignment_servers.front()));
  }
}

/// Returns the lab's name.
std::string save_lab(const LocalConfig& local, const engine::LabId& root, const config::Values& given) {
  if (local.daemon()) {
    std::string command = "join " + root;
    for (const auto& [name, value] : given) {
      command += " " + control::quote_word(fmt::format("{}={}", name, value));
    }
    return control::ask(*local.daemon(), command);
  }
  const config::Config config = local.read();
  const config::Joining joining =
      config::plan_join(config, given, runner::lab_with_root(config::to_settings(config), root));
  local.edit(joining.edits);
  return joining.name;
}

void print_caveats(const LocalConfig& local, const std::string& name, const std::string& url) {
  if (const std::string slots = local.daemon() ? control::ask(*local.daemon(), "slot-info") : "";
      slots.find("\"PAUSED\"") != std::string::npos || slots.find("\"FINISHING\"") != std::string::npos) {
    fmt::print(
        "A slot is paused or finishing. If that was by request, run pleatctl unpause to fold for this "
        "lab.\n");
  }
  const config::Settings settings = config::to_settings(local.read());
  for (const config::LabSettings& lab : settings.labs) {
    if (lab.name != name) {
      fmt::print("This machine also folds for {0}. To stop that: pleatctl leave {0}\n", lab.name);
    } else if (!lab.passkey.empty() && !net::is_confidential(url, {settings.proxy})) {
      fmt::print("This address has no TLS, so your passkey will not be sent to it.\n");
    }
  }
}

}  // namespace

int join_command(CommandLine& line, const Target& target) {
  std::string fingerprint;
  std::optional<std::string> file;
  std::optional<fs::path> authority;
  std::string link;
  config::Values given;
  line.option("--fingerprint",
              [&](const std::string& text) { fingerprint = runner::read_fingerprint(text); });
  for (const auto& [flag, name] :
       {std::pair("--name", "lab-name"), {"--share", "share"}, {"--user", "user"}, {"--team", "team"}}) {
    line.option(flag, [&given, option = &config::option_named(name)](const std::string& text) {
      given[std::string(option->name)] = config::check_new_value(*option, text);
    });
  }
  line.text("--config", file);
  line.text("--tls-ca-file", authority);
  line.word("URL", link);
  line.parse();
  const runner::Invitation invitation = to_invitation(link, fingerprint);
  const LocalConfig local(target, file);
  const config::Config config = local.read();
  require_name_to_move(config::to_settings(config), invitation, given);
  const Trust trust = establish_trust(invitation, config::to_settings(config),
                                      given.contains("lab-name") ? given.at("lab-name") : "", authority);
  const engine::LabId id = trust.roots.first.fingerprint();
  // Only now may it turn out to be a joined lab under a new root.
  require_name_to_move(config::to_settings(config), {invitation.url, id}, given);
  given["assignment-servers"] = invitation.url;
  given["trust-root"] =
      runner::save_beside(config, "root", trust.roots.latest.fingerprint(), trust.roots.text())
          .filename()
          .string();
  if (!trust.authorities.empty()) {
    given["tls-ca-file"] =
        runner::save_beside(config, "tls-ca", to_hex(crypto::sha256(trust.authorities)), trust.authorities)
            .filename()
            .string();
  }
  const std::string name = save_lab(local, id, given);
  fmt::print("Joined {} as the lab {}\nThe fingerprint matches, and {} now names the lab.\n{}\n",
             net::origin_of(invitation.url), name, config.home.string(),
             local.daemon() ? "pleatd has taken it up; see pleatctl status" : local.why_unseen());
  print_caveats(local, name, invitation.url);
  return 0;
}

int leave_command(CommandLine& line, const Target& target) {
  std::optional<std::string> file;
  bool hand_back = false;
  std::string name;
  line.text("--config", file);
  line.flag("--hand-back", hand_back);
  line.word("LAB", name);
  line.parse();
  const LocalConfig local(target, file);
  if (local.daemon()) {
    control::ask(*local.daemon(), "leave " + control::quote_word(name) + (hand_back ? " hand-back" : ""));
  } else {
    local.edit({config::plan_leave(local.read(), name, hand_back)});
  }
  fmt::print("Leaving {}. Once its units are {}, pleatd removes its cores, its key and its options.\n{}\n",
             name, hand_back ? "handed back" : "finished",
             local.daemon() ? "Until then, pleatctl labs lists it." : local.why_unseen());
  return 0;
}

int labs_command(CommandLine& line, const Target& target) {
  bool json = false;
  line.flag("--json", json);
  line.parse();
  std::string output;
  try {
    output = control::ask(target.daemon(), json ? "labs-json" : "labs");
  } catch (const control::NoDaemon&) {
    if (target.is_remote()) {
      throw;
    }
    const config::Settings settings = config::to_settings(LocalConfig(target, std::nullopt).read());
    engine::Status status;
    for (const engine::LabSpec& lab :
         engine::to_policy(settings, runner::ids_of(runner::load_labs(settings))).labs) {
      status.labs.push_back({.spec = lab,
                             .trouble = engine::Reason{"pleatd is not running",
                                                       "Start it to fold, and to count the units here"}});
    }
    output = json ? control::labs_json(status) : control::labs_text(status);
  }
  fmt::print("{}", json ? output : join(safe_lines(output), "\n") + "\n");
  return 0;
}

}  // namespace pleat

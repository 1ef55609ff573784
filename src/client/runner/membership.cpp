#include "pleat/client/runner/membership.h"

#include <algorithm>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/text.h"
#include "pleat/client/config/options.h"
#include "pleat/client/runner/lab_statements.h"
#include "pleat/contracts/protocol/statements.h"
#include "pleat/system/net/url.h"

namespace pleat::runner {
namespace {

using crypto::Certificate;
using protocol::KeyStatement;

std::string saved_name(std::string_view kind, const std::string& hash) {
  return fmt::format("{}-{}.pem", kind, hash.substr(0, 16));
}

std::optional<JoinedRoots> roots_of(const config::LabSettings& lab) {
  try {
    return JoinedRoots::read(lab.trust_root);
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// The root that the server has, and those that it says came before. The text is empty if it names none.
KeyStatement fetch_lineage(const std::string& url, const net::ClientOptions& http,
                           const std::stop_token& stop) {
  const std::string origin = net::origin_of(url);
  const net::ClientReply reply = net::perform({.url = url + protocol::kRootPath}, http, stop);
  if (!reply.ok()) {
    throw Error(
        "{} has no root certificate to give (HTTP {}). Check the URL, or get root.pem from the lab "
        "and set trust-root",
        origin, reply.status);
  }
  const Certificate root = Certificate::from_pem(reply.body, "the answer of " + origin);
  const net::ClientReply keys = net::perform({.url = url + protocol::kKeysPath}, http, stop);
  return is_answer(keys) ? protocol::read_key_statement(keys.body, root) : KeyStatement{.roots = {root}};
}

/// Whether every root from that one on has signed the next.
bool follows_from(const KeyStatement& lineage, const Certificate& root) {
  try {
    return lineage.roots.back().fingerprint() == root.fingerprint() ||
           protocol::read_key_statement(lineage.text, root).has_root(root.fingerprint());
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

engine::LabId read_fingerprint(std::string_view written) {
  std::string digits = to_lower(trim(written));
  digits.erase(0, digits.starts_with("sha256:") ? 7 : digits.find('=') + 1);
  std::erase_if(digits, [](char letter) { return letter == ':' || letter == ' '; });
  if (digits.size() != 64 || !from_hex(digits)) {
    throw Error("the fingerprint must be the 64 hexadecimal digits that the lab publishes, not '{}'",
                printable(written, 100));
  }
  return digits;
}

Invitation read_invitation(std::string_view written) {
  const std::size_t hash = written.find('#');
  const std::string url =
      config::check_value(config::option_named("assignment-servers"), written.substr(0, hash));
  if (split(url).size() != 1) {
    throw Error("give one URL, such as https://lab.example:8443");
  }
  return {url, hash == std::string_view::npos ? "" : read_fingerprint(written.substr(hash + 1))};
}

net::ClientOptions http_options(const config::Settings& settings, const fs::path& tls_ca_file) {
  return {settings.proxy, settings.proxy_user, settings.proxy_password, tls_ca_file,
          settings.network_timeout};
}

fs::path authorities_for(const config::Settings& settings, const Invitation& invitation) {
  const std::optional<std::string> known = lab_with_root(settings, invitation.fingerprint);
  for (const config::LabSettings& lab : settings.labs) {
    if (lab.name == known || lab.trust_root.empty() ||
        lab.assignment_servers == std::vector{invitation.url}) {
      return lab.tls_ca_file;
    }
  }
  return settings.labs.empty() ? settings.tls_ca_file : fs::path();
}

std::optional<std::string> lab_with_root(const config::Settings& settings, const engine::LabId& fingerprint) {
  std::optional<std::string> found;
  for (const config::LabSettings& lab : settings.labs) {
    const std::optional<JoinedRoots> roots = roots_of(lab);
    if (roots && roots->first.fingerprint() == fingerprint) {
      return lab.name;
    }
    if (roots && !found && has_had_root({settings.data_directory}, *roots, fingerprint)) {
      found = lab.name;
    }
  }
  return found;
}

JoinedRoots fetch_roots(const Invitation& invitation, const config::Settings& settings,
                        const std::string& name, const net::ClientOptions& http,
                        const std::stop_token& stop) {
  const KeyStatement served = fetch_lineage(invitation.url, http, stop);
  const auto given = std::ranges::find(served.roots, invitation.fingerprint, &Certificate::fingerprint);
  // The other fingerprint is not shown, since pasting it back would undo the check.
  if (given == served.roots.end() || !follows_from(served, *given)) {
    throw Error(
        "the root certificate of {} does not have that fingerprint, so nothing was changed. Check the URL "
        "and the fingerprint with the lab",
        net::origin_of(invitation.url));
  }
  const std::optional<std::string> known = lab_with_root(settings, invitation.fingerprint);
  for (const config::LabSettings& lab : settings.labs) {
    const std::optional<JoinedRoots> roots = roots_of(lab);
    if (!roots || (known && lab.name != known)) {
      continue;
    }
    // Any lab can claim to succeed another, so without that one's signature it takes the volunteer's word.
    const bool is_meant = lab.name == name || lab.assignment_servers == std::vector{invitation.url};
    const bool is_claimed =
        served.has_root(roots->first.fingerprint()) || served.has_root(roots->latest.fingerprint());
    if (known || follows_from(served, roots->latest) || (is_meant && is_claimed)) {
      // An old link must not bring back a root that has been replaced.
      const bool is_later = given->fingerprint() != roots->first.fingerprint() &&
                            std::ranges::count(given, served.roots.end(), roots->latest.fingerprint(),
                                               &Certificate::fingerprint) == 0;
      return {roots->first, is_later ? *given : roots->latest};
    }
  }
  return {*given, *given};
}

std::optional<protocol::LabNews> fetch_news(const std::string& server, const std::string& user, int team,
                                            const net::ClientOptions& http, const std::stop_token& stop) {
  const std::string query =
      user.empty() ? "" : fmt::format("?user={}&team={}", net::percent_encoded(user), team);
  const net::ClientReply reply = net::perform({.url = server + protocol::kLabPath + query}, http, stop);
  if (reply.status == 404) {
    return std::nullopt;
  }
  if (!is_answer(reply)) {
    throw FailureError(refusal(reply, server, engine::Fault::kNetwork));
  }
  return protocol::read_lab_news(reply.body);
}

fs::path save_beside(const config::Config& config, std::string_view kind, const std::string& hash,
                     const std::string& pem) {
  const fs::path file = config.home.parent_path() / saved_name(kind, hash);
  try {
    make_directories(file.parent_path());
    write_file_atomically(file, pem);
    fs::permissions(file, fs::perms::group_read | fs::perms::others_read, fs::perm_options::add);
  } catch (const SystemError& error) {
    throw Error("{}. {}", error.what(),
                error.disk_full() ? "Free some space on that disk"
                                  : "Run pleatctl join as pleatd's user, or with sudo");
  }
  return file;
}

void remove_lab_data(const DataDirectory& data, const Lab& lab, CoreCache& cores, bool keep_key) {
  cores.remove_cores_of(lab);
  if (lab.home.root != data.root) {
    remove_tree(lab.home.root);
  } else if (!keep_key) {
    remove_tree(data.key());
  }
  for (const fs::path& file : {data.lab_keys(lab.id()), data.lab_address(lab.id()),
                               data.lab_other_address(lab.id()), data.lab_root(lab.id())}) {
    remove_tree(file);
  }
}

void remove_certificates(const Lab& lab, const config::Settings& settings) {
  if (lab.trust_root.filename() == saved_name("root", lab.anchor.fingerprint())) {
    remove_tree(lab.trust_root.parent_path() / saved_name("root", lab.id()));
    remove_tree(lab.trust_root);
  }
  const fs::path& authorities = lab.tls_ca_file;
  if (authorities != settings.tls_ca_file &&
      std::ranges::count(settings.labs, authorities, &config::LabSettings::tls_ca_file) == 0 &&
      fs::exists(authorities) &&
      authorities.filename() == saved_name("tls-ca", to_hex(crypto::sha256_file(authorities)))) {
    remove_tree(authorities);
  }
}

}  // namespace pleat::runner

#include "pleat/client/runner/membership.h"

#include <algorithm>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/text.h"
#include "pleat/client/config/options.h"
#include "pleat/system/net/url.h"

namespace pleat::runner {
namespace {

std::string saved_name(std::string_view kind, const std::string& hash) {
  return fmt::format("{}-{}.pem", kind, hash.substr(0, 16));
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
  for (const config::LabSettings& lab : settings.labs) {
    try {
      if (crypto::Certificate::from_pem(read_file(lab.trust_root), lab.name).fingerprint() == fingerprint) {
        return lab.name;
      }
    } catch (const Error&) {
      continue;
    }
  }
  return std::nullopt;
}

crypto::Certificate fetch_root(const Invitation& invitation, const net::ClientOptions& http,
                               const std::stop_token& stop) {
  const std::string origin = net::origin_of(invitation.url);
  const net::ClientReply reply = net::perform({.url = invitation.url + protocol::kRootPath}, http, stop);
  if (!reply.ok()) {
    throw Error(
        "{} has no root certificate to give (HTTP {}). Check the URL, or get root.pem from the lab "
        "and set trust-root",
        origin, reply.status);
  }
  crypto::Certificate root = crypto::Certificate::from_pem(reply.body, "the answer of " + origin);
  // The other fingerprint is not shown, since pasting it back would undo the check.
  if (root.fingerprint() != invitation.fingerprint) {
    throw Error(
        "the root certificate of {} does not have that fingerprint, so nothing was changed. Check the URL "
        "and the fingerprint with the lab",
        origin);
  }
  return root;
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
  for (const fs::path& file :
       {data.lab_keys(lab.id()), data.lab_address(lab.id()), data.lab_root(lab.id())}) {
    remove_tree(file);
  }
}

void remove_certificates(const Lab& lab, const config::Settings& settings) {
  if (lab.trust_root.filename() == saved_name("root", lab.id())) {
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

#include "lab_trust.h"

#include "pleat/base/environment.h"
#include "pleat/contracts/protocol/messages.h"
#include "pleat/system/io/this_process.h"
#include "pleat/system/net/http_client.h"

namespace pleat {
namespace {

crypto::Certificate fetch_root(const std::string& url, const std::string& fingerprint,
                               const config::Settings& settings) {
  const net::ClientReply reply = net::perform({.url = url + std::string(protocol::kRootPath)},
                                              {settings.proxy, settings.proxy_user, settings.proxy_password,
                                               settings.tls_ca_file, settings.network_timeout},
                                              {});
  if (!reply.ok()) {
    throw Error(
        "{} has no root certificate to give (HTTP {}). Check the URL, or get root.pem from the lab "
        "and set trust-root",
        net::origin_of(url), reply.status);
  }
  crypto::Certificate root =
      crypto::Certificate::from_pem(reply.body, "the answer of " + net::origin_of(url));
  // The other fingerprint is not shown, since pasting it back would undo the check.
  if (root.fingerprint() != fingerprint) {
    throw Error(
        "the root certificate of {} does not have that fingerprint, so nothing was changed. Check the URL "
        "and the fingerprint with the lab",
        net::origin_of(url));
  }
  return root;
}

/// Only the certificates, since the file may hold a key too.
std::string certificates_in(const fs::path& file) {
  constexpr std::string_view kBegin = "-----BEGIN CERTIFICATE-----";
  const std::string text = read_file(file);
  std::string found;
  for (std::size_t at = text.find(kBegin); at != std::string::npos; at = text.find(kBegin, at + 1)) {
    found += crypto::Certificate::from_pem(text.substr(at), file.string()).pem();
  }
  if (found.empty()) {
    throw Error("{} holds no certificate in PEM form. Ask the lab for its authority's certificate",
                file.string());
  }
  return found;
}

Trust try_authorities(const std::string& url, const std::string& fingerprint, config::Settings settings,
                      std::optional<fs::path> authority) {
  const fs::path present = settings.tls_ca_file;
  if (!authority) {
    const std::string inherited = variable("SSL_CERT_FILE");
    io::set_variable("SSL_CERT_FILE", "");
    try {
      return {fetch_root(url, fingerprint, settings)};
    } catch (const net::UntrustedServer&) {
      if (inherited.empty()) {
        throw;
      }
      authority = inherited;
    }
  }
  settings.tls_ca_file = *authority;
  // An earlier lab may still be owed a unit.
  const std::string known = fs::exists(present) ? certificates_in(present) : "";
  const std::string added = certificates_in(*authority);
  return {fetch_root(url, fingerprint, settings),
          known.find(added) == std::string::npos ? known + added : known};
}

}  // namespace

Trust establish_trust(const std::string& url, const std::string& fingerprint,
                      const config::Settings& settings, const std::optional<fs::path>& authority) {
  try {
    return try_authorities(url, fingerprint, settings, authority);
  } catch (const net::UntrustedServer& error) {
    throw Error(
        "{}. If the lab has an authority of its own or a self-signed certificate, get that certificate "
        "from the lab and add --tls-ca-file FILE",
        error.what());
  }
}

}  // namespace pleat

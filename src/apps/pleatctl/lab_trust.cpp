#include "lab_trust.h"

#include "pleat/base/environment.h"
#include "pleat/system/io/this_process.h"
#include "pleat/system/net/http_client.h"

namespace pleat {
namespace {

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

Trust try_authorities(const runner::Invitation& invitation, const config::Settings& settings,
                      const std::string& name, std::optional<fs::path> authority) {
  const fs::path present = runner::authorities_for(settings, invitation);
  if (!authority) {
    const std::string inherited = variable("SSL_CERT_FILE");
    io::set_variable("SSL_CERT_FILE", "");
    try {
      return {runner::fetch_roots(invitation, settings, name, runner::http_options(settings, present), {})};
    } catch (const net::UntrustedServer&) {
      if (inherited.empty()) {
        throw;
      }
      authority = inherited;
    }
  }
  // A unit may still be owed to the lab's earlier address.
  const std::string known = fs::exists(present) ? certificates_in(present) : "";
  const std::string added = certificates_in(*authority);
  return {runner::fetch_roots(invitation, settings, name, runner::http_options(settings, *authority), {}),
          known.find(added) == std::string::npos ? known + added : known};
}

}  // namespace

Trust establish_trust(const runner::Invitation& invitation, const config::Settings& settings,
                      const std::string& name, const std::optional<fs::path>& authority) {
  try {
    return try_authorities(invitation, settings, name, authority);
  } catch (const net::UntrustedServer& error) {
    throw Error(
        "{}. If the lab has an authority of its own or a self-signed certificate, get that certificate "
        "from the lab and add --tls-ca-file FILE",
        error.what());
  }
}

}  // namespace pleat

// Joining and leaving a lab: the files that each makes or removes.
#pragma once

#include <stop_token>

#include "pleat/base/files.h"
#include "pleat/client/runner/core_cache.h"
#include "pleat/contracts/protocol/lab_news.h"
#include "pleat/system/net/http_client.h"

namespace pleat::runner {

/// A lab's server, and the root that it must have.
struct Invitation {
  std::string url;
  /// Empty if the link has none.
  engine::LabId fingerprint;
};

/// Takes what openssl prints too. Throws unless it is 64 hexadecimal digits.
engine::LabId read_fingerprint(std::string_view written);
/// Reads "URL" or a lab's link, "URL/#fingerprint=SHA256".
Invitation read_invitation(std::string_view written);

/// The proxy and the time limit of the options, with these authorities.
net::ClientOptions http_options(const config::Settings& settings, const fs::path& tls_ca_file);
/// The authorities that the daemon would use for that lab, if it were joined with no others.
fs::path authorities_for(const config::Settings& settings, const Invitation& invitation);
/// The name of the joined lab that has or had this root. One whose root cannot be read is passed over.
std::optional<std::string> lab_with_root(const config::Settings& settings, const engine::LabId& fingerprint);

/// Blocks. What trust-root is to hold: if this is a joined lab that has changed its root, the root by which
/// it is known comes first. `name` is what the volunteer has called it, if anything. Throws unless the lab
/// has the fingerprint, or follows from a root that had it.
JoinedRoots fetch_roots(const Invitation& invitation, const config::Settings& settings,
                        const std::string& name, const net::ClientOptions& http, const std::stop_token& stop);
/// Blocks. With a `user`, it asks for the ranks too. Nothing from a server that tells no news; throws if the
/// server cannot be asked now.
std::optional<protocol::LabNews> fetch_news(const std::string& server, const std::string& user, int team,
                                            const net::ClientOptions& http, const std::stop_token& stop);
/// Saves a certificate beside config.xml, as KIND-HASH.pem. Each content has a name of its own, so that a
/// failure later leaves the present labs whole.
fs::path save_beside(const config::Config& config, std::string_view kind, const std::string& hash,
                     const std::string& pem);

/// Removes its cores, its caches and, unless `keep_key`, its client key. It can be repeated.
void remove_lab_data(const DataDirectory& data, const Lab& lab, CoreCache& cores, bool keep_key);
/// Removes the files that save_beside() made for a lab that is gone from `settings`.
void remove_certificates(const Lab& lab, const config::Settings& settings);

}  // namespace pleat::runner

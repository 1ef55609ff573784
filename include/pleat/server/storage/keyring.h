// The lab's keys and certificates: root.pem, and the private folder keys/.
#pragma once

#include <chrono>
#include <memory>
#include <mutex>

#include "pleat/base/files.h"
#include "pleat/contracts/protocol/server.h"

namespace pleat::server {

struct KeyTerms {
  int bits = 3072;
  /// Of the assignment and work servers' certificates. The root's and the core's last a century.
  std::chrono::days lifetime{1825};
};

struct ServerKeys {
  protocol::Signer assignment;
  protocol::Signer work;
  /// Of both certificates.
  WallTime not_before;
  WallTime not_after;
};

class Keyring {
 public:
  /// The root's and the core's keys go to `offline`, which is laid out alike and may be `site` itself.
  static void create(const fs::path& site, const fs::path& offline, const KeyTerms& terms, WallTime now);
  explicit Keyring(const fs::path& site);

  const crypto::TrustRoot& root() const { return root_; }
  /// The keys as they are now: a running server picks up a renewal. If the file turns bad, that is
  /// logged once and the last good keys are returned.
  std::shared_ptr<const ServerKeys> server_keys();
  bool has_core_key() const;
  /// Needs keys/core.pem, which serving does not.
  protocol::Signer core_signer() const;
  /// Replaces both servers' keys and certificates at once. Needs keys/root.key, which serving does not.
  void renew(const KeyTerms& terms, WallTime now) const;
  /// Whether the certificates are in their last 30 days, or the last third of a shorter life.
  bool renewal_is_due(WallTime now);
  /// Those of keys/servers.pem, or the usual ones if it cannot be read.
  KeyTerms last_terms();
  /// Renews on the same terms as last time. False if keys/root.key is not here.
  bool renew_alike(WallTime now);

 private:
  fs::path folder_;
  crypto::TrustRoot root_;
  std::mutex mutex_;
  /// The file as it was last read, good or not, and what was last logged about it.
  std::string seen_text_;
  std::string complaint_;
  std::shared_ptr<const ServerKeys> loaded_;
};

}  // namespace pleat::server

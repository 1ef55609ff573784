// The lab's keys and certificates: root.pem, and the private folder keys/.
#pragma once

#include <chrono>
#include <memory>
#include <mutex>

#include "pleat/base/files.h"
#include "pleat/contracts/protocol/statements.h"

namespace pleat::server {

struct KeyTerms {
  int bits = 3072;
  /// Of the assignment and work servers' certificates. The root's and the core's last a century.
  std::chrono::days lifetime{365};
};

struct ServerKeys {
  protocol::Signer assignment;
  protocol::Signer work;
  /// Of both certificates.
  WallTime not_before;
  WallTime not_after;
  /// Its certificate is the root in force. It refuses revoked keys.
  crypto::TrustRoot root;
  /// Nothing until a key has been revoked.
  std::optional<protocol::KeyStatement> statement;

  /// Accepts every key that the lab has ever had.
  crypto::TrustRoot any_root() const;
};

struct Revocation {
  bool servers = false;
  bool core = false;
};

enum class FormerRoot { kSigns, kIsLost };

class Keyring {
 public:
  /// The root's and the core's keys go to `offline`, which is laid out alike and may be `site` itself.
  static void create(const fs::path& site, const fs::path& offline, const KeyTerms& terms, WallTime now);
  explicit Keyring(const fs::path& site);

  /// As ServerKeys::root, but it needs no keys/servers.pem. These three read the files each time.
  crypto::TrustRoot root() const;
  /// Those before the root in force.
  std::vector<crypto::Certificate> former_roots() const;
  bool has_had_root(const std::string& fingerprint) const;
  /// The keys as they are now: a running server picks up a renewal. If the file turns bad, that is
  /// logged once and the last good keys are returned.
  std::shared_ptr<const ServerKeys> server_keys();
  /// The work server's key from before a restore if that is its certificate, and else the present one. It is
  /// for packing a forgotten unit again.
  protocol::Signer work_signer(const std::string& certificate);
  bool has_core_key() const;
  /// Needs keys/core.pem, which serving does not.
  protocol::Signer core_signer() const;
  /// Replaces both servers' keys and certificates at once. Needs keys/root.key, which serving does not.
  void renew(const KeyTerms& terms, WallTime now) const;
  /// The same, but every earlier key of those kinds is revoked, and a revoked core key is replaced too.
  void revoke(Revocation which, const KeyTerms& terms, WallTime now) const;
  /// Replaces the root and every key under it.
  void replace_root(FormerRoot former, const KeyTerms& terms, WallTime now) const;
  /// Whether the root came from a backup, which cannot know of a later one.
  bool root_is_restored() const;
  /// Whether the certificates are in their last 30 days, or the last third of a shorter life.
  bool renewal_is_due(WallTime now);
  /// Those of keys/servers.pem, or the usual ones if it cannot be read.
  KeyTerms last_terms();
  /// Renews on the same terms as last time. False if keys/root.key is not here.
  bool renew_alike(WallTime now);

 private:
  fs::path site_;
  std::mutex mutex_;
  /// The files as they were last read, good or not, and what was last logged about them.
  std::string seen_text_;
  std::string complaint_;
  std::shared_ptr<const ServerKeys> loaded_;
};

}  // namespace pleat::server

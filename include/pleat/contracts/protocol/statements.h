// What a lab says about itself: which keys are its own, and where it is (docs/protocol.md). Each statement is
// signed, so it may come from anywhere. One that is malformed or fails a check throws an Error.
#pragma once

#include "pleat/contracts/protocol/server.h"

namespace pleat::protocol {

/// GET. The first answers 404 until the lab has revoked a key.
inline constexpr const char* kKeysPath = "/api/keys";
inline constexpr const char* kAddressPath = "/api/address";

/// Every key that is not listed is revoked.
struct KeyList {
  std::int64_t version = 0;
  WallTime time;
  /// As PublicKey::id() gives them, the newest first.
  std::vector<std::string> servers;
  std::vector<std::string> cores;
  /// The version that last revoked every key of that kind; 0 if none has.
  std::int64_t servers_revoked = 0;
  std::int64_t cores_revoked = 0;
};

struct KeyStatement {
  /// Each root that the lab has had, in order. The last has signed the list.
  std::vector<crypto::Certificate> roots;
  KeyList keys;
  /// As it is served.
  std::string text;

  bool has_root(const std::string& fingerprint) const;
  /// A later root's statement replaces an earlier root's, whatever their versions.
  bool supersedes(const KeyStatement& other) const;
  /// Whether it was signed in ignorance of a revocation in `other`, as in a folder that was put back from a
  /// copy. It may then list revoked keys.
  bool undoes(const KeyStatement& other) const;
  /// Accepts only what the last root has issued for a listed key.
  crypto::TrustRoot trust(const crypto::Certificate& known_as) const;
};

/// Verifies the way from `trusted` to the last root, each step of which both its roots must have signed, and
/// then the list. For the roots before `trusted` there is only their successors' word.
KeyStatement read_key_statement(std::string_view text, const crypto::Certificate& trusted);

struct Root {
  crypto::Certificate certificate;
  crypto::PrivateKey key;
};

/// `earlier` is the text of the lab's last statement, or empty.
KeyStatement sign_key_statement(std::string_view earlier, const KeyList& keys, const Root& root);
/// The same, but `root` takes over from `former`. Without the former's key, no client will follow.
KeyStatement sign_succession(std::string_view earlier, const KeyList& keys, const Root& root,
                             const crypto::Certificate& former,
                             const std::optional<crypto::PrivateKey>& former_key);

struct AddressStatement {
  /// With no final slash.
  std::string url;
  /// When it was signed.
  WallTime time;
  /// When the lab was given this address.
  WallTime since;
};

/// `signer` is the assignment server's.
std::string sign_address(const AddressStatement& address, const Signer& signer);
/// The certificate is judged at the statement's time, so that a saved copy can be served for years.
AddressStatement read_address(std::string_view text, const crypto::TrustRoot& root);

}  // namespace pleat::protocol

// The keys that this client is known by. Each is named by its file. Safe from any thread.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "pleat/base/crypto/key.h"
#include "pleat/base/files.h"
#include "pleat/contracts/protocol/messages.h"

namespace pleat::runner {

/// A server says that another machine has the same key, as the copies of one disk image do.
class SharedKey : public std::runtime_error {
 public:
  SharedKey() : std::runtime_error("the lab says that another machine uses this client's key") {}
};

class ClientKeys {
 public:
  /// Made on first use, which takes seconds.
  crypto::PrivateKey current(const fs::path& file);
  /// The present key or a former one, if either has that id.
  std::optional<crypto::PrivateKey> find(const fs::path& file, const std::string& client_id);
  /// Counts this run of the daemon, the first time.
  protocol::Session session(const fs::path& file);
  /// Makes a new key, unless `shared` has been replaced already. Throws SharedKey if this run made `shared`
  /// for that very reason, since nobody else can have it.
  void replace(const fs::path& file, const crypto::PrivateKey& shared);
  /// If the key's file has been removed, its former keys and its count of runs go too.
  void forget(const fs::path& file);

 private:
  crypto::PrivateKey load(const fs::path& file);

  std::mutex mutex_;
  std::map<fs::path, crypto::PrivateKey> keys_;
  std::map<fs::path, protocol::Session> sessions_;
  std::set<fs::path> replaced_;
};

/// As the lab shows it. Empty until the key has been made, or if it cannot be read.
std::string host_id_of(const fs::path& key_file);

}  // namespace pleat::runner

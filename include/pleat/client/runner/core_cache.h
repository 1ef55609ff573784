// The installed cores, each in its lab's home, in a folder named by its version and hash. Safe to use from
// several threads.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <shared_mutex>
#include <string>

#include "pleat/client/engine/state.h"
#include "pleat/client/runner/link.h"
#include "pleat/contracts/coreapi/manifest.h"

namespace pleat::runner {

struct InstalledCore {
  std::filesystem::path executable;
  /// Where its compiled kernels are kept.
  std::filesystem::path cache;
  /// Only a Pleat core has one.
  std::optional<coreapi::Manifest> manifest;
};

/// The root certificate that a Pleat server put into the installed core, if the core was verified under that
/// very root and is unchanged.
std::optional<crypto::Certificate> root_of_core(const DataDirectory& home, const engine::CoreRef& core);

class CoreCache {
 public:
  explicit CoreCache(DataDirectory data) : data_(std::move(data)) {}

  /// Downloads, verifies and unpacks the core, unless a sound copy is there. It appears whole or not at all.
  InstalledCore install(const Link& link, const engine::CoreRef& core);
  /// Whether the key that signed the installed core may have been revoked. It reads only a certificate.
  bool is_revoked(const engine::CoreRef& core, const Lab& lab) const;
  /// Hashes every file; nothing if the core is absent, altered or revoked, or was verified against another
  /// root.
  std::optional<InstalledCore> find_verified(const engine::CoreRef& core, const Lab& lab) const;
  /// Says which cores are in use, by their hashes. So is any that install() is asked for afterwards.
  void keep_only(std::set<std::string> hashes);
  /// Removes every core, part of a download and kernel cache that is not in use. Leaves whatever Pleat did
  /// not make, and does nothing while a core is being installed.
  void prune();
  /// Removes the cores of a lab that has no unit here, in use or not.
  void remove_cores_of(const Lab& lab);

  /// The manifest of the newest installed core, unverified, for display.
  std::optional<coreapi::Manifest> newest_manifest() const;

 private:
  bool is_in_use(const std::string& hash);
  std::vector<DataDirectory> homes() const;

  DataDirectory data_;
  /// Shared by the installations, and taken whole to prune.
  std::shared_mutex folder_mutex_;
  /// Held while cores are removed.
  std::mutex removal_mutex_;
  /// Guards the members below it.
  std::mutex in_use_mutex_;
  std::set<std::string> in_use_;
  /// One for each core's folder, so that one download holds up no other core.
  std::map<std::string, std::mutex> installing_;
};

}  // namespace pleat::runner

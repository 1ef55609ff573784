// The server's large files, by key: a relative path. Things are built in a Scratch and then put in whole.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "pleat/base/files.h"

namespace pleat::server {

/// A temporary folder that PayloadStore::sweep_scratch() removes if its process dies.
class Scratch {
 public:
  explicit Scratch(const fs::path& parent);
  fs::path operator/(const fs::path& name) const { return folder_.path() / name; }

 private:
  TemporaryDirectory folder_;
  UniqueFd lock_;
};

class PayloadStore {
 public:
  explicit PayloadStore(fs::path root);

  Scratch scratch() const;
  void sweep_scratch() const;

  /// Moves a file or folder in from a Scratch, durably, in place of any other. Its contents must be synced.
  void put(const std::string& key, const fs::path& staged) const;
  /// Where to read it.
  fs::path locate(const std::string& key) const { return root_ / key; }
  /// Never fails: what cannot be removed only takes up room. An empty key names nothing.
  void discard(const std::string& key) const;

  /// Waits until no other thread or process holds `name`. Hold one at a time.
  [[nodiscard]] UniqueFd lock(const std::string& name) const;

  /// Starts an upload if there is none, and returns how many bytes it holds.
  std::uint64_t open_upload(const std::string& key) const;
  /// Adds to an upload of `size` bytes what `bytes`, which start at `offset`, hold beyond its end. So a stale
  /// connection that writes beside a new one does no harm, and a whole upload never changes. Returns how many
  /// bytes it now holds; nothing if it was not opened or holds fewer than `offset`.
  std::optional<std::uint64_t> extend_upload(const std::string& key, std::uint64_t size, std::uint64_t offset,
                                             Source& bytes) const;

 private:
  fs::path root_;
};

/// The files of an attempt: what the client downloads, and as much as it has uploaded.
std::string download_key(const std::string& attempt_id);
std::string upload_key(const std::string& attempt_id);

}  // namespace pleat::server

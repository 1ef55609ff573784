#include "pleat/client/runner/client_keys.h"

#include <algorithm>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/log.h"
#include "pleat/base/text.h"
#include "pleat/client/runner/failure.h"
#include "pleat/system/io/ownership.h"

namespace pleat::runner {
namespace {

constexpr int kClientKeyBits = 4096;
constexpr std::string_view kSessionsStart = "format 1\nsessions ";

fs::path former_key_file(const fs::path& file, const std::string& host_id) {
  return fs::path(file).replace_extension(host_id + ".pem");
}

fs::path sessions_file(const fs::path& file) {
  return fs::path(file).replace_extension("sessions");
}

/// A count that is lost costs no more than a new key.
int sessions_so_far(const fs::path& file) {
  const std::string text = fs::exists(file) ? read_file(file) : "";
  return text.starts_with(kSessionsStart)
             ? std::clamp(parse_number<int>(trim(text.substr(kSessionsStart.size()))).value_or(0), 0, 1 << 30)
             : 0;
}

}  // namespace

crypto::PrivateKey ClientKeys::load(const fs::path& file) {
  if (const auto known = keys_.find(file); known != keys_.end()) {
    return known->second;
  }
  if (!fs::exists(file)) {
    log::info("Making this client's key");
    make_directories(file.parent_path());
    write_file_atomically(file, crypto::PrivateKey::generate(kClientKeyBits).pem(), 0600);
  }
  // A copy from a backup may have lost its protection.
  if (io::is_public(file)) {
    io::make_private(file);
  }
  const std::string pem = read_file(file);
  try {
    return keys_.emplace(file, crypto::PrivateKey::from_pem(pem, file.string())).first->second;
  } catch (const Error& error) {
    throw FailureError(
        {engine::Fault::kHost,
         {error.what(),
          "Restore it from a backup; or delete it, and dump the units that were fetched with it"}});
  }
}

crypto::PrivateKey ClientKeys::current(const fs::path& file) {
  const std::lock_guard lock(mutex_);
  return load(file);
}

std::optional<crypto::PrivateKey> ClientKeys::find(const fs::path& file, const std::string& client_id) {
  const std::lock_guard lock(mutex_);
  for (const fs::path& candidate : {former_key_file(file, protocol::host_id(client_id)), file}) {
    if ((keys_.contains(candidate) || fs::exists(candidate)) &&
        load(candidate).public_key().id() == client_id) {
      return load(candidate);
    }
  }
  return std::nullopt;
}

void ClientKeys::forget(const fs::path& file) {
  const std::lock_guard lock(mutex_);
  if (fs::exists(file)) {
    return;
  }
  keys_.erase(file);
  sessions_.erase(file);
  replaced_.erase(file);
  remove_tree(sessions_file(file));
  std::error_code absent;
  for (const fs::directory_entry& entry :
       std::vector(fs::directory_iterator(file.parent_path(), absent), {})) {
    const fs::path& other = entry.path();
    if (other.stem().stem() == file.stem() && other == former_key_file(file, host_id_of(other))) {
      remove_tree(other);
    }
  }
}

protocol::Session ClientKeys::session(const fs::path& file) {
  const std::lock_guard lock(mutex_);
  if (!sessions_.contains(file)) {
    const fs::path counter = sessions_file(file);
    const int number = sessions_so_far(counter) + 1;
    write_file_atomically(counter, fmt::format("{}{}\n", kSessionsStart, number));
    sessions_[file] = {number, to_hex(crypto::random_bytes(8))};
  }
  return sessions_.at(file);
}

void ClientKeys::replace(const fs::path& file, const crypto::PrivateKey& shared) {
  const std::lock_guard lock(mutex_);
  const std::string id = shared.public_key().id();
  if (load(file).public_key().id() != id) {
    return;
  }
  if (replaced_.contains(file)) {
    throw SharedKey();
  }
  write_file_atomically(former_key_file(file, protocol::host_id(id)), shared.pem(), 0600);
  write_file_atomically(file, crypto::PrivateKey::generate(kClientKeyBits).pem(), 0600);
  replaced_.insert(file);
  keys_.erase(file);
  log::info(
      "Another machine has the key of host {}, as the copies of a disk image do. This one is now host {}, "
      "and "
      "keeps the old key for the units that it holds",
      protocol::host_id(id), protocol::host_id(load(file).public_key().id()));
}

std::string host_id_of(const fs::path& key_file) {
  try {
    return protocol::host_id(crypto::PrivateKey::from_pem(read_file(key_file), "the key").public_key().id());
  } catch (const Error&) {
    return "";
  }
}

}  // namespace pleat::runner

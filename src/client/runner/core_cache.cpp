#include "pleat/client/runner/core_cache.h"

#include <algorithm>

#include "pleat/base/archive/compression.h"
#include "pleat/base/archive/tar.h"
#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/files.h"
#include "pleat/base/log.h"
#include "pleat/base/text.h"
#include "pleat/client/runner/unit_files.h"
#include "pleat/contracts/coreapi/launch.h"
#include "pleat/contracts/protocol/client.h"
#include "pleat/system/io/conventions.h"

namespace pleat::runner {
namespace {

/// Beside the core's own folder; it vouches for that folder's contents.
constexpr const char* kReceiptFile = "verified.txt";
/// Also beside it: the certificate of the key that signed the archive.
constexpr const char* kSignerFile = "signer.pem";
constexpr const char* kContents = "core";
/// Stands in for the receipt while a core is being fetched or removed.
constexpr const char* kMarkSuffix = ".pending";
constexpr std::string_view kReceiptStart = "format 1\narchive ";
constexpr std::size_t kHashDigits = 16;

std::string file_name(const engine::CoreRef& core) {
  const std::string path = core.url.substr(0, core.url.find('?'));
  return path.substr(path.rfind('/') + 1);
}

/// The archive's name without ".tar" and what follows, which is also the name of the folder inside it.
std::string archive_name(const engine::CoreRef& core) {
  const std::string file = file_name(core);
  const std::string_view tar = archive::without_compression_suffix(file);
  const bool safe = std::ranges::all_of(tar, [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("._+-").find(static_cast<char>(letter)) != std::string_view::npos;
  });
  if (!tar.ends_with(".tar") || tar.starts_with('.') || tar.size() > 150 || !safe) {
    throw Error("the core's name, '{}', is not NAME.tar, NAME.tar.bz2 or NAME.tar.gz", printable(file, 200));
  }
  return std::string(tar.substr(0, tar.size() - 4));
}

std::string folder_name(const engine::CoreRef& core) {
  return archive_name(core) + "-" + core.sha256.substr(0, kHashDigits);
}

/// Changes with any name, kind, content or execute bit under `folder`.
std::string hash_tree(const fs::path& folder) {
  std::vector<fs::directory_entry> entries(fs::recursive_directory_iterator(folder), {});
  std::sort(entries.begin(), entries.end());
  crypto::Sha256 hash;
  for (const fs::directory_entry& entry : entries) {
    const fs::file_status status = entry.symlink_status();
    const bool executable = (status.permissions() & fs::perms::owner_exec) != fs::perms::none;
    const std::string name = entry.path().lexically_relative(folder).generic_string();
    const std::string content = fs::is_regular_file(status) ? to_hex(crypto::sha256_file(entry))
                                : fs::is_directory(status)  ? "folder"
                                                            : "other";
    hash.write(fmt::format("{} {} {} {}\n", content, executable, name.size(), name));
  }
  return to_hex(hash.digest());
}

std::string receipt_for(const fs::path& folder, const engine::CoreRef& core, const crypto::TrustRoot& root) {
  return fmt::format("{}{}\nroot {}\ncontents {}\n", kReceiptStart, core.sha256,
                     root.certificate().fingerprint(), hash_tree(folder / kContents));
}

/// The archive's hash, if `proof` is a receipt or a mark that Pleat wrote for a folder of this name.
std::optional<std::string> archive_vouched_for(const fs::path& proof, const std::string& name) {
  try {
    const std::string text = read_file(proof, limits::kMessageBytes, Links::kRefuse);
    if (text.starts_with(kReceiptStart) &&
        name.ends_with("-" + text.substr(kReceiptStart.size(), kHashDigits))) {
      return text.substr(kReceiptStart.size(), text.find('\n', kReceiptStart.size()) - kReceiptStart.size());
    }
    return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// The mark goes last, so that a crash leaves nothing without its proof.
void remove_core(const DataDirectory& data, const std::string& name) {
  const fs::path folder = data.cores() / name;
  const fs::path mark = fs::path(folder) += kMarkSuffix;
  if (!fs::exists(mark)) {
    fs::rename(folder / kReceiptFile, mark);
  }
  for (const fs::path& path :
       {data.caches() / name, fs::path(folder) += ".part", fs::path(folder) += ".tmp", folder, mark}) {
    remove_tree(path);
  }
}

/// Of the cores that Pleat put there, whole or in part. `is_wanted` is given the archive's hash and its
/// proof.
void remove_unwanted(const DataDirectory& home,
                     const std::function<bool(const std::string&, const fs::path&)>& is_wanted) {
  std::error_code absent;
  for (const fs::directory_entry& entry : std::vector(fs::directory_iterator(home.cores(), absent), {})) {
    const bool is_mark = entry.path().extension() == kMarkSuffix;
    const std::string name = (is_mark ? entry.path().stem() : entry.path().filename()).string();
    const fs::path proof = is_mark ? entry.path() : entry.path() / kReceiptFile;
    const std::optional<std::string> hash = archive_vouched_for(proof, name);
    if (hash && !is_wanted(*hash, proof) && !entry.is_symlink()) {
      log::info("Removing {}, which is no longer used", (home.cores() / name).string());
      remove_core(home, name);
    }
  }
}

std::optional<coreapi::Manifest> read_manifest(const fs::path& folder) {
  const fs::path file = folder / kContents / coreapi::kManifestFile;
  if (!fs::exists(file)) {
    return std::nullopt;
  }
  return coreapi::decode_manifest(read_file(file, limits::kMessageBytes), "the core's manifest");
}

std::string fetch_text(const Link& link, const std::string& url) {
  net::ClientReply reply = link.call({.url = url});
  if (!is_answer(reply)) {
    throw FailureError(refusal(reply, url, engine::Fault::kNetwork));
  }
  return std::move(reply.body);
}

bool is_intact(const fs::path& folder, const engine::CoreRef& core, const crypto::TrustRoot& root) {
  try {
    return read_file(folder / kReceiptFile) == receipt_for(folder, core, root);
  } catch (const std::runtime_error&) {
    return false;
  }
}

struct CoreSignature {
  CoreSignature(const Link& link, const engine::CoreRef& core)
      : reference{core.type, core.url, from_hex(core.sha256).value()},
        certificate(fetch_text(link, core.url + ".crt")),
        signature(fetch_text(link, core.url + ".sig")) {
    // A signature that does not fit the promised hash is not worth a download.
    verify(link, reference.sha256);
  }

  void verify(const Link& link, const std::string& digest) const {
    protocol::verify_core(reference, digest, certificate, signature, link.lab.root, wall_now());
  }

  protocol::CoreReference reference;
  std::string certificate;
  std::string signature;
};

/// Returns the signer's certificate.
std::string download(const Link& link, const engine::CoreRef& core, const fs::path& part) {
  log::info("{}Downloading core from {}", link.label, core.url);
  const CoreSignature signature(link, core);
  fetch_file(link, core.url, part, limits::kCoreArchiveBytes);
  try {
    signature.verify(link, crypto::sha256_file(part));
  } catch (const Error&) {
    remove_tree(part);
    throw;
  }
  return signature.certificate;
}

void unpack(const Link& link, const fs::path& part, const engine::CoreRef& core, const fs::path& draft) {
  const std::string name = archive_name(core);
  const std::string what = "the core archive " + file_name(core);
  // These are the longest paths that Pleat makes, and Windows allows 259 characters.
  const fs::path unpacked = draft / "new";
  make_directories(unpacked);
  InputFile file(part);
  archive::Decompressor tar(file, archive::compression_of(file_name(core)), what);
  archive::TarReader reader(tar, what);
  archive::extract(reader, unpacked, [&](const archive::TarEntry& entry) {
    require_space(link.data, entry.size, link.reserve_bytes);
  });

  const std::string executable = coreapi::executable_name(core.type) + io::kProgramSuffix;
  if (!fs::is_regular_file(unpacked / name / executable)) {
    throw Error("{} lacks {}/{}", what, name, executable);
  }
  fs::permissions(unpacked / name / executable, static_cast<fs::perms>(0755));
  rename_durably(unpacked / name, draft / kContents);
  if (!fs::is_empty(unpacked)) {
    throw Error("{} holds files outside its folder {}/", what, name);
  }
  remove_tree(unpacked);
  read_manifest(draft);
}

}  // namespace

std::optional<crypto::Certificate> root_of_core(const DataDirectory& home, const engine::CoreRef& core) {
  try {
    const fs::path folder = home.cores() / folder_name(core);
    const fs::path file = folder / kContents / coreapi::kRootFile;
    const auto root = crypto::Certificate::from_pem(read_file(file, limits::kMessageBytes), file.string());
    return is_intact(folder, core, crypto::TrustRoot(root)) ? std::optional(root) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

InstalledCore CoreCache::install(const Link& link, const engine::CoreRef& core) {
  const fs::path folder = link.lab.home.cores() / folder_name(core);
  std::unique_lock members(in_use_mutex_);
  in_use_.insert(core.sha256);
  std::mutex& installing = installing_[folder.string()];
  members.unlock();
  const std::shared_lock no_pruning(folder_mutex_);
  const std::lock_guard lock(installing);
  if (is_revoked(core, link.lab) && is_intact(folder, core, link.lab.root)) {
    write_file_atomically(folder / kSignerFile, CoreSignature(link, core).certificate);
    log::info("{}A key that the lab still has vouches for the core in {}", link.label, folder.string());
  }
  if (std::optional<InstalledCore> installed = find_verified(core, link.lab)) {
    return *std::move(installed);
  }
  make_directories(folder.parent_path());
  const fs::path part = fs::path(folder) += ".part";
  const fs::path draft = fs::path(folder) += ".tmp";
  const fs::path mark = fs::path(folder) += kMarkSuffix;
  write_file_atomically(mark, fmt::format("{}{}\n", kReceiptStart, core.sha256));
  remove_tree(draft);
  const std::string signer = download(link, core, part);
  try {
    unpack(link, part, core, draft);
  } catch (const Error&) {
    remove_tree(draft);
    throw;
  }
  write_file_atomically(draft / kSignerFile, signer);
  write_file_atomically(draft / kReceiptFile, receipt_for(draft, core, link.lab.root));
  remove_tree(folder);
  rename_durably(draft, folder);
  remove_tree(part);
  remove_tree(mark);
  log::info("{}Installed the core in {}", link.label, folder.string());
  return find_verified(core, link.lab).value();
}

bool CoreCache::is_revoked(const engine::CoreRef& core, const Lab& lab) const {
  try {
    if (lab.root.lists_keys()) {
      protocol::core_key(core.type, read_file(lab.home.cores() / folder_name(core) / kSignerFile), lab.root,
                         wall_now());
    }
    return false;
  } catch (const Error&) {
    return true;
  }
}

std::optional<InstalledCore> CoreCache::find_verified(const engine::CoreRef& core, const Lab& lab) const {
  const fs::path folder = lab.home.cores() / folder_name(core);
  if (is_revoked(core, lab) || !is_intact(folder, core, lab.root)) {
    return std::nullopt;
  }
  return InstalledCore{folder / kContents / (coreapi::executable_name(core.type) + io::kProgramSuffix),
                       lab.home.caches() / folder_name(core), read_manifest(folder)};
}

void CoreCache::keep_only(std::set<std::string> hashes) {
  const std::lock_guard lock(in_use_mutex_);
  in_use_ = std::move(hashes);
}

bool CoreCache::is_in_use(const std::string& hash) {
  const std::lock_guard lock(in_use_mutex_);
  return in_use_.contains(hash);
}

void CoreCache::prune() {
  const std::unique_lock lock(folder_mutex_, std::try_to_lock);
  if (!lock) {
    return;
  }
  const std::lock_guard removing(removal_mutex_);
  for (const DataDirectory& home : homes()) {
    remove_unwanted(home, [this](const std::string& hash, const fs::path&) { return is_in_use(hash); });
  }
}

void CoreCache::remove_cores_of(const Lab& lab) {
  const std::lock_guard removing(removal_mutex_);
  // The main lab's home may also hold the core of a lab that was there before it.
  remove_unwanted(lab.home, [&](const std::string& hash, const fs::path& proof) {
    return read_file(proof).find("\nroot " + lab.id()) == std::string::npos && is_in_use(hash);
  });
}

std::vector<DataDirectory> CoreCache::homes() const {
  std::vector<DataDirectory> all{data_};
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(data_.labs(), absent)) {
    all.push_back({entry.path()});
  }
  return all;
}

std::optional<coreapi::Manifest> CoreCache::newest_manifest() const {
  std::optional<coreapi::Manifest> newest;
  std::error_code ignored;
  for (const DataDirectory& home : homes()) {
    for (const fs::directory_entry& entry : fs::directory_iterator(home.cores(), ignored)) {
      std::optional<coreapi::Manifest> manifest = entry.is_directory() ? read_manifest(entry) : std::nullopt;
      if (manifest && (!newest || compare_versions(manifest->version, newest->version) > 0)) {
        newest = std::move(manifest);
      }
    }
  }
  return newest;
}

}  // namespace pleat::runner

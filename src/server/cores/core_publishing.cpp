#include <algorithm>
#include <cctype>

#include "pleat/base/archive/compression.h"
#include "pleat/base/archive/tar.h"
#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/contracts/protocol/client.h"
#include "pleat/server/cores/cores.h"

namespace pleat::server {
namespace {

using archive::Compression;

constexpr std::string_view kExecutablePrefix = "FahCore_";
constexpr std::string_view kWindowsSuffix = ".exe";

struct Contents {
  /// The one folder that holds everything. v8 wants the archive named after it.
  std::string name;
  /// One for each FahCore_XX.
  std::vector<int> types;
  /// One for each FahCore_XX.exe.
  std::vector<int> windows_types;
  std::string manifest;
};

std::optional<int> core_type_of(std::string_view file_name) {
  if (!file_name.starts_with(kExecutablePrefix)) {
    return std::nullopt;
  }
  const std::string_view digits = file_name.substr(kExecutablePrefix.size());
  const std::optional<std::string> type = from_hex(digits);
  return type && type->size() == 1 && to_hex(*type) == digits
             ? std::optional<int>(static_cast<unsigned char>(type->front()))
             : std::nullopt;
}

/// The entry's path below the archive's one folder.
std::string inner_path(const archive::TarEntry& entry, Contents& contents, const std::string& what) {
  const std::size_t slash = entry.path.find('/');
  const std::string top = entry.path.substr(0, slash);
  if (contents.name.empty()) {
    contents.name = top;
  }
  if (top != contents.name || (slash == std::string::npos && !entry.directory)) {
    throw Error("{} holds '{}' outside a single top folder. Put every file of the core in one folder", what,
                printable(entry.path));
  }
  if (!std::ranges::all_of(
          top, [](unsigned char c) { return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_'; })) {
    throw Error("the folder '{}' in {} cannot be part of a URL. Use only letters, digits, '.', '-' and '_'",
                printable(top), what);
  }
  return slash == std::string::npos ? "" : entry.path.substr(slash + 1);
}

/// `packing` is how `output` is compressed.
Contents repack(const fs::path& source, const std::string& root_pem, Sink& output, Compression packing) {
  const std::string what = source.string();
  InputFile input(source);
  archive::Decompressor plain(input, archive::compression_of(what), what);
  archive::TarReader reader(plain, what);
  archive::Compressor compressor(output, packing);
  archive::TarWriter writer(compressor);
  Contents contents;
  while (std::optional<archive::TarEntry> entry = reader.next()) {
    const std::string inner = inner_path(*entry, contents, what);
    if (inner == coreapi::kRootFile || inner.starts_with(std::string(coreapi::kRootFile) + "/")) {
      continue;
    }
    if (inner == coreapi::kManifestFile) {
      contents.manifest = read_all(reader, limits::kMessageBytes, "core.json in " + what);
      writer.add_bytes(entry->path, contents.manifest);
      continue;
    }
    const bool for_windows = inner.ends_with(kWindowsSuffix);
    const std::string stem = inner.substr(0, inner.size() - (for_windows ? kWindowsSuffix.size() : 0));
    if (const std::optional<int> type = core_type_of(stem); type && entry->size > 0) {
      (for_windows ? contents.windows_types : contents.types).push_back(*type);
      entry->executable = true;
    }
    writer.add(*entry, reader);
  }
  // The compression's checksum comes after the tar's end.
  FunctionSink nowhere([](std::string_view) {});
  copy_stream(plain, nowhere);
  if (contents.types.empty() && contents.windows_types.empty()) {
    throw Error("{} has no executable FahCore_XX (two lower-case hex digits) in its top folder", what);
  }
  writer.add_bytes(contents.name + "/" + coreapi::kRootFile, root_pem);
  writer.finish();
  compressor.finish();
  return contents;
}

/// "1.2.3" in "fahcore-a8-1.2.3-linux"; "0" if there is none.
std::string version_in(const std::string& name) {
  std::string version = "0";
  for (const std::string& part : split(name, "-_")) {
    if (part.find('.') != std::string::npos && part.find_first_not_of("0123456789.") == std::string::npos) {
      version = part;
    }
  }
  return version;
}

CoreRecord identify(const Contents& contents, const std::string& what) {
  if (contents.manifest.empty()) {
    if (contents.types.empty()) {
      throw Error(R"({} holds a core for Windows, and no core.json to say so. Add one with "os": "{}")", what,
                  coreapi::kWindows);
    }
    if (contents.types.size() > 1) {
      throw Error("{} holds several FahCore_XX files, and no core.json to say which is the core", what);
    }
    return {.type = contents.types.front(), .version = version_in(contents.name)};
  }
  const coreapi::Manifest manifest = coreapi::decode_manifest(contents.manifest, "core.json in " + what);
  const bool for_windows = manifest.os == coreapi::kWindows;
  if (std::ranges::count(for_windows ? contents.windows_types : contents.types, manifest.type) == 0) {
    throw Error("{} has no FahCore_{:02x}{}, which its core.json names", what, manifest.type,
                for_windows ? kWindowsSuffix : "");
  }
  return {.type = manifest.type, .version = manifest.version, .manifest = contents.manifest};
}

void require_archive(const fs::path& source) {
  if (!archive::without_compression_suffix(source.string()).ends_with(".tar") ||
      !fs::is_regular_file(source)) {
    throw Error("{} is not a core archive: give a .tar, .tar.gz or .tar.bz2 file", source.string());
  }
}

CoreRecord describe(const Contents& contents, const fs::path& source, const fs::path& packed) {
  if (fs::file_size(packed) > limits::kCoreArchiveBytes) {
    throw Error("{} is larger than the limit of {}", source.string(), format_size(limits::kCoreArchiveBytes));
  }
  CoreRecord core = identify(contents, source.string());
  core.version = printable(core.version, 100);
  core.sha256 = crypto::sha256_file(packed);
  const Compression compression = archive::compression_of(source.string());
  const char* suffix = compression == Compression::kBzip2  ? ".bz2"
                       : compression == Compression::kGzip ? ".gz"
                                                           : "";
  core.key = fmt::format("cores/{}/{}.tar{}", to_hex(core.sha256.substr(0, 8)), contents.name, suffix);
  return core;
}

CoreRecord repack_and_sign(const Keyring& keyring, const fs::path& source, const fs::path& target) {
  const protocol::Signer signer = keyring.core_signer();
  if (const crypto::TrustRoot root = keyring.root(); root.lists_keys()) {
    root.verify_pem(signer.certificate, "", {"this folder's keys/core.pem", {"core"}, wall_now()});
  }
  OutputFile packed(target);
  const Contents contents =
      repack(source, keyring.root().certificate().pem(), packed, archive::compression_of(source.string()));
  CoreRecord core = describe(contents, source, target);
  core.signature = signer.key.sign(core.sha256);
  core.certificate = signer.certificate;
  return core;
}

CoreRecord copy_and_verify(const Keyring& keyring, const fs::path& source, const fs::path& target) {
  InputFile input(source);
  OutputFile copy(target);
  copy_stream(input, copy);
  FunctionSink nowhere([](std::string_view) {});
  CoreRecord core = describe(repack(source, "", nowhere, Compression::kNone), source, target);
  const std::string signature = read_file(source.string() + ".sig");
  core.certificate = read_file(source.string() + ".crt");
  protocol::verify_core({core.type, "", core.sha256}, core.sha256, core.certificate, signature,
                        keyring.root(), wall_now());
  core.signature = from_base64(signature).value();
  return core;
}

/// An archive holds the root, so the units that went out under a former root need the archive as it was
/// then. It is made again from `source`, so that nothing that a thief may have published is vouched for.
/// Returns a line of base64 for each former root.
std::string sign_former_archive(const Keyring& keyring, const fs::path& source) {
  std::string lines;
  for (const crypto::Certificate& former : keyring.former_roots()) {
    crypto::Sha256 hash;
    repack(source, former.pem(), hash, archive::compression_of(source.string()));
    lines += to_base64(keyring.core_signer().key.sign(hash.digest())) + '\n';
  }
  return lines;
}

void vouch_for_former_archive(Site& site, const CoreRecord& published,
                              const std::function<std::string()>& sign, const Report& report) {
  const crypto::PublicKey key =
      crypto::Certificate::from_pem(published.certificate, "the core's").public_key();
  const std::shared_ptr<const Catalog> catalog = site.database.catalog.current();
  std::optional<std::vector<std::string>> signatures;
  for (CoreRecord core : catalog->cores) {
    if (core.certificate == published.certificate ||
        fs::path(core.key).filename() != fs::path(published.key).filename()) {
      continue;
    }
    if (!signatures) {
      signatures = split(sign());
    }
    for (const std::string& line : *signatures) {
      core.signature = from_base64(line).value_or("");
      if (!key.verifies(core.sha256, core.signature)) {
        continue;
      }
      core.certificate = published.certificate;
      core.state = CoreState::kWithdrawn;
      site.database.transaction([&] { site.database.catalog.add_core(core); });
      report(fmt::format("Signed /{} again, for the units that went out under the former root", core.key));
    }
  }
}

}  // namespace

CoreRecord publish_core(Site& site, const fs::path& source, CoreState state, const Report& report) {
  require_archive(source);
  const Scratch scratch = site.store.scratch();
  const bool is_signed = fs::exists(source.string() + ".sig") && fs::exists(source.string() + ".crt");
  CoreRecord core = is_signed && !site.keyring.has_core_key()
                        ? copy_and_verify(site.keyring, source, scratch / "core")
                        : repack_and_sign(site.keyring, source, scratch / "core");
  const std::shared_ptr<const Catalog> catalog = site.database.catalog.current();
  const auto earlier = std::ranges::find(catalog->cores, core.key, &CoreRecord::key);
  const bool known = earlier != catalog->cores.end();
  // Demoting it could leave every other client without a core.
  core.state = known && earlier->state == CoreState::kReleased ? CoreState::kReleased : state;
  if (!runs_on(core, coreapi::kLinux)) {
    survey_projects(site, report);
  }
  site.store.put(core.key, scratch / "core");
  site.database.transaction([&] { site.database.catalog.add_core(core); });
  vouch_for_former_archive(
      site, core,
      [&] {
        const fs::path file = source.string() + ".former";
        return site.keyring.has_core_key() ? sign_former_archive(site.keyring, source)
               : fs::exists(file)          ? read_file(file)
                                           : "";
      },
      report);
  if (core.state != state) {
    report(fmt::format(
        "This archive is released already, and stays so. To keep it to beta clients, first run: pleat-server "
        "withdraw-core {} {}",
        site.folder.string(), core.version));
  } else if (known && earlier->state != state) {
    report(fmt::format("This archive was {}, and is now {}", kCoreStateNames.of(earlier->state),
                       kCoreStateNames.of(state)));
  }
  return core;
}

fs::path sign_core(const Keyring& keyring, const fs::path& source, const fs::path& out) {
  require_archive(source);
  make_directories(out);
  const TemporaryDirectory draft(out);
  const CoreRecord core = repack_and_sign(keyring, source, draft.path() / "core");
  const fs::path target = out / fs::path(core.key).filename();
  if (fs::exists(target) && fs::equivalent(target, source)) {
    throw Error("the signed archive would replace {}. Choose another folder with --out", source.string());
  }
  rename_durably(draft.path() / "core", target);
  write_file_atomically(target.string() + ".crt", core.certificate);
  write_file_atomically(target.string() + ".sig", to_base64(core.signature));
  if (const std::string former = sign_former_archive(keyring, source); !former.empty()) {
    write_file_atomically(target.string() + ".former", former);
  }
  return target;
}

std::vector<CoreRecord> set_core_state(Site& site, const std::string& version, CoreState state) {
  std::vector<CoreRecord> cores = site.database.catalog.current()->cores;
  std::erase_if(cores, [&](const CoreRecord& core) { return core.version != version; });
  if (cores.empty()) {
    throw Error("no core has the version '{}'. List them with: pleat-server status {}", printable(version),
                site.folder.string());
  }
  // A withdrawn build beside others of its version is one that they were published to replace.
  const bool replaced =
      std::ranges::any_of(cores, [](const CoreRecord& core) { return core.state != CoreState::kWithdrawn; });
  site.database.transaction([&] {
    for (CoreRecord& core : cores) {
      if (core.state != CoreState::kWithdrawn || !replaced) {
        site.database.catalog.set_core_state(core.key, state);
        core.state = state;
      }
    }
  });
  return cores;
}

}  // namespace pleat::server

#include "checksums.h"

#include "pleat/base/archive/compression.h"
#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/text.h"
#include "pleat/contracts/unitfile/result.h"

#include "formats/trajectory.h"

namespace pleat::server {
namespace {

constexpr std::size_t kHexDigits = 64;

std::string checksums_heading(const std::string& key, std::size_t files) {
  return fmt::format("# format 1: {} files of {}", files, key);
}

std::string hex_hash_of(const Content& content) {
  ContentReader bytes(content);
  return to_hex(crypto::sha256(bytes));
}

void read_to_end(const archive::Member& file) {
  if (fs::path(file.path).filename() == unitfile::kXtcFile) {
    walk_frames(file, kXtcFormat, [](const Frame&, const Content&) {});
  } else if (const archive::Compression compression = archive::compression_of(file.path);
             compression != archive::Compression::kNone) {
    ContentReader bytes(file.content);
    archive::Decompressor text(bytes, compression, file.path);
    FunctionSink nowhere([](std::string_view) {});
    copy_stream(text, nowhere);
  }
}

}  // namespace

void throw_damaged(const std::string& where, std::string_view cause) {
  throw Damaged("{} is damaged: {}. Put it back from a backup", where, cause);
}

std::string checksums_of(const std::string& key, const std::vector<archive::Member>& files) {
  std::string text = checksums_heading(key, files.size()) + '\n';
  for (const archive::Member& file : files) {
    text += fmt::format("{}  {}\n", hex_hash_of(file.content), printable(file.path));
  }
  return text;
}

void require_checksums(const std::string& checksums, const std::string& key, const std::string& where,
                       const FileFilter& wanted,
                       const std::function<std::optional<Content>(const std::string&)>& open) {
  const std::vector<std::string> lines = split(checksums, "\n");
  if (lines.empty() || lines.front() != checksums_heading(key, lines.size() - 1)) {
    throw_damaged(where,
                  fmt::format("its {} is garbled, another folder's, or of a newer Pleat", kChecksumsFile));
  }
  for (const std::string& line : std::span(lines).subspan(1)) {
    const std::string name = line.substr(std::min(line.size(), kHexDigits + 2));
    if (wanted && !wanted(name)) {
      continue;
    }
    const std::optional<Content> content = open(name);
    if (!content || hex_hash_of(*content) != line.substr(0, kHexDigits)) {
      throw_damaged(
          where, fmt::format("{} {}", printable(name),
                             content ? "does not have the SHA-256 that it was stored with" : "is missing"));
    }
  }
}

void require_readable(const fs::path& folder, const std::string& where) {
  for (const archive::Member& file : files_in(folder)) {
    try {
      read_to_end(file);
    } catch (const SystemError&) {
      throw;
    } catch (const Error& error) {
      throw_damaged(where, error.what());
    }
  }
}

}  // namespace pleat::server

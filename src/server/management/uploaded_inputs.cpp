#include "uploaded_inputs.h"

#include <algorithm>
#include <map>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/text.h"

#include "operation.h"
#include "projects/json_members.h"

namespace pleat::server {
namespace {

std::string piece_key(const std::string& hash) {
  constexpr std::size_t kDigits = 64;
  if (hash.size() != kDigits || hash.find_first_not_of("0123456789abcdef") != std::string::npos) {
    throw UsageError("'{}' is not a SHA-256 in lower-case hexadecimal", printable(hash, 80));
  }
  return "pieces/" + hash;
}

std::string read_piece(const PayloadStore& store, const std::string& hash) {
  const std::string key = piece_key(hash);
  if (!store.has(key)) {
    throw Conflict("the piece {} has not been uploaded, or has expired. Upload it first", hash);
  }
  std::string bytes = read_file(store.fetch(key).path, kMostPieceBytes);
  if (to_hex(crypto::sha256(bytes)) != hash) {
    store.discard(key);
    throw Conflict("the piece {} was damaged on the server. Upload it again", hash);
  }
  return bytes;
}

/// TOP, TOP/NAME or TOP/RUN/NAME.
fs::path checked_path(const std::string& text, const std::string& top) {
  constexpr std::size_t kLongestName = 255;
  const std::vector<std::string> parts = split(text, "/");
  const auto is_plain = [](const std::string& part) {
    return part != "." && part != ".." && part.size() <= kLongestName && part.find('\0') == std::string::npos;
  };
  if (parts.empty() || parts.size() > 3 || join(parts, "/") != text ||
      !std::ranges::all_of(parts, is_plain) || (!top.empty() && parts.front() != top)) {
    throw UsageError(
        "the list of files has the path '{}'. Each must be FOLDER, FOLDER/NAME or FOLDER/RUN/NAME, all with "
        "one FOLDER",
        printable(text, 200));
  }
  return text;
}

void join_pieces(const PayloadStore& store, const std::vector<std::string>& pieces, const fs::path& path) {
  OutputFile file(path);
  for (const std::string& hash : pieces) {
    file.write(read_piece(store, hash));
  }
}

Outcome post_uploads(const Invocation& invocation) {
  JsonMembers body(invocation.call.body, "the request");
  const std::vector<std::string> hashes = body.texts("pieces").value_or(std::vector<std::string>());
  body.finish();
  std::ranges::for_each(hashes, piece_key);
  Site& site = invocation.site;
  std::vector<bool> known;
  site.database.transaction([&] {
    for (const std::string& hash : hashes) {
      known.push_back(site.database.pieces.touch(hash, invocation.now));
    }
  });
  Json missing = Json::array();
  for (std::size_t i = 0; i < hashes.size(); ++i) {
    if (!known[i] || !site.store.has(piece_key(hashes[i]))) {
      missing.push_back(hashes[i]);
    }
  }
  return Json{{"missing", std::move(missing)}};
}

Outcome put_piece(const Invocation& invocation) {
  const std::string& hash = invocation.ids[0];
  const std::string key = piece_key(hash);
  if (to_hex(crypto::sha256(invocation.call.body)) != hash) {
    throw UsageError("the bytes that arrived do not have the SHA-256 {}. Send them again", hash);
  }
  Site& site = invocation.site;
  const Scratch scratch = site.store.scratch();
  OutputFile(scratch / "piece").write(invocation.call.body);
  // First, so that a piece is swept away even if this server dies now.
  site.database.pieces.add(hash, invocation.now);
  site.store.put(key, scratch / "piece");
  return Json::object();
}

constexpr std::array<Operation, 2> kUploadOperations{{
    {"POST", "/uploads", "", post_uploads},
    {"PUT", "/uploads/*", "", put_piece},
}};

}  // namespace

std::span<const Operation> upload_operations() {
  return kUploadOperations;
}

void assemble_inputs(const PayloadStore& store, const std::string& listing, const fs::path& scratch,
                     ProjectSpec& spec) {
  constexpr std::size_t kMostPieces = limits::kPayloadBytes / kMostPieceBytes;
  std::map<std::vector<std::string>, fs::path> made;
  std::string top;
  int number = 0;
  for (const std::string& line : split(read_piece(store, listing), "\r\n")) {
    JsonMembers entry(line, fmt::format("line {} of the list of files", ++number));
    const fs::path name = checked_path(entry.text("path").value_or(""), top);
    const std::optional<std::vector<std::string>> pieces = entry.texts("pieces");
    entry.finish();
    top = *name.begin();
    if (name != top) {
      spec.run_order.emplace(*std::next(name.begin()), spec.run_order.size());
    }
    const fs::path path = scratch / name;
    std::error_code clash;
    fs::create_directories(pieces ? path.parent_path() : path, clash);
    if (clash == std::errc::not_a_directory || clash == std::errc::file_exists ||
        (pieces && fs::exists(path))) {
      throw UsageError("the list of files has '{}' twice, or inside a file", printable(name.string(), 200));
    }
    if (pieces && pieces->size() > kMostPieces) {
      throw UsageError("{} has more than the limit of {} pieces", printable(name.string(), 200), kMostPieces);
    }
    // A file system allows a file only so many names.
    constexpr std::uintmax_t kMostLinks = 1000;
    if (pieces && made.contains(*pieces) && fs::hard_link_count(made[*pieces]) < kMostLinks) {
      fs::create_hard_link(made[*pieces], path);
    } else if (pieces) {
      join_pieces(store, *pieces, made[*pieces] = path);
    }
  }
  if (top.empty()) {
    throw UsageError("the list of files is empty");
  }
  spec.inputs = scratch / top;
}

void sweep_pieces(PieceTable& pieces, const PayloadStore& store, WallTime now) {
  for (const std::string& hash : pieces.remove_older(now - std::chrono::days(2))) {
    store.discard(piece_key(hash));
  }
}

}  // namespace pleat::server

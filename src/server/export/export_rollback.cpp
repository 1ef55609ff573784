#include "export_rollback.h"

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/limits.h"
#include "pleat/base/text.h"

namespace pleat::server {
namespace {

std::uint64_t end_after(const Listing& listing, std::size_t gens, std::size_t file) {
  return gens == 0 ? 0 : listing.parts[gens - 1].pieces[file].end;
}

bool holds_listed_pieces(const Content& bytes, const Listing& listing, std::size_t file) {
  if (bytes.size() != end_after(listing, listing.parts.size(), file)) {
    return false;
  }
  for (std::size_t gen = listing.valid; gen < listing.parts.size(); ++gen) {
    const std::uint64_t start = end_after(listing, gen, file);
    const auto& [end, sha256] = listing.parts[gen].pieces[file];
    if (start > end || end > bytes.size()) {
      return false;
    }
    if (ContentReader piece(bytes.part(start, end - start));
        !sha256.empty() && to_hex(crypto::sha256(piece)) != sha256) {
      return false;
    }
  }
  return true;
}

}  // namespace

void cut_invalidated(const fs::path& clone_folder, const Listing& listing) {
  std::vector<std::pair<fs::path, std::uint64_t>> cuts;
  for (std::size_t file = 0; file < kGrowingCount; ++file) {
    const fs::path path = path_of(static_cast<Growing>(file), clone_folder);
    const std::uint64_t end = end_after(listing, listing.valid, file);
    if (!fs::exists(path) || fs::file_size(path) <= end) {
      continue;
    }
    if (!holds_listed_pieces(Content(InputFile(path)), listing, file)) {
      throw Error(
          "{} holds generation {}, which has been invalidated, but it has been changed since it was "
          "exported. Move it away and export again, which writes it afresh",
          path.string(), listing.valid);
    }
    cuts.emplace_back(path, end);
  }
  for (const auto& [path, end] : cuts) {
    OutputFile file(path);
    file.truncate(end);
    file.sync();
    if (end == 0) {
      fs::remove(path);
    }
  }
  fs::remove(clone_folder / kLegsFile);
  std::vector<std::string> lines = split(read_file(clone_folder / kPartsFile, limits::kGiB), "\r\n");
  lines.resize(listing.valid + 1);
  write_file_atomically(clone_folder / kPartsFile, join(lines, "\n") + '\n');
}

}  // namespace pleat::server

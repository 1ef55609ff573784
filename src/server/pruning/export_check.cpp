#include "export_check.h"

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"

#include "export/export_folder.h"
#include "export/run_frames.h"

namespace pleat::server {
namespace {

bool must_have_bytes(Growing file, const unitfile::Settings& settings) {
  const std::int64_t interval = file == kXtcOut        ? settings.xtc_interval
                                : file == kTrrOut      ? settings.trr_interval
                                : file == kGlobalsOut  ? settings.globals_interval
                                : file == kEnergiesOut ? settings.energies.interval
                                                       : 0;
  return interval > 0 && interval <= settings.steps;
}

bool has_piece(const Content& file, std::uint64_t first, const Piece& piece) {
  if (piece.end < first || piece.end > file.size()) {
    return false;
  }
  ContentReader bytes(file.part(first, piece.end - first));
  return to_hex(crypto::sha256(bytes)) == piece.sha256;
}

}  // namespace

void require_plain_export(ResultSource& source, const fs::path& out) {
  if (!has_label(out)) {
    throw Error(
        "{0} is not an export: it has no export.conf. Nothing was changed. Run pleat-server export with "
        "--out {0} first",
        out.string());
  }
  require_own_export(source, describe(FrameOptions()), out, [](int, int) { return false; });
}

std::size_t generations_held(const fs::path& out, const unitfile::Settings& settings, int run, int clone,
                             const CloneHistory& history) {
  const fs::path folder = out / fmt::format("run{}/clone{}", run, clone);
  const Listing listing = read_parts(folder, history);
  for (std::size_t which = 0; which < kGrowingCount; ++which) {
    const fs::path path = path_of(static_cast<Growing>(which), folder);
    const Content file = fs::exists(path) ? Content(InputFile(path)) : Content();
    std::uint64_t first = 0;
    for (std::size_t gen = 0; gen < listing.valid; ++gen) {
      const Piece& piece = listing.parts[gen].pieces[which];
      if (piece.end == first ? must_have_bytes(static_cast<Growing>(which), settings)
                             : !has_piece(file, first, piece)) {
        throw Error(
            "{} does not hold generation {} as it was exported. Nothing was changed. Run pleat-server export "
            "again, "
            "which says how to mend it",
            path.string(), gen);
      }
      first = piece.end;
    }
  }
  return listing.valid;
}

}  // namespace pleat::server

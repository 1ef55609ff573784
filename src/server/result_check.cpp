#include "result_check.h"

#include <algorithm>

#include "pleat/archive/compression.h"
#include "pleat/base/error.h"
#include "pleat/base/text.h"

#include "openmm_xml.h"
#include "xtc.h"

namespace pleat::server {
namespace {

const archive::Member* find_file(const unitfile::OpenedResult& result, const std::string& name) {
  const auto found = std::ranges::find(result.files, name, &archive::Member::path);
  return found != result.files.end() ? &*found : nullptr;
}

ContentReader required_file(const unitfile::OpenedResult& result, const std::string& name) {
  if (const archive::Member* file = find_file(result, name)) {
    return ContentReader(file->content);
  }
  throw Error("the result has no {}", name);
}

std::vector<std::int64_t> xtc_atoms_in(Source& file, std::int64_t atoms) {
  constexpr std::uint64_t kBytesPerLine = 12;
  archive::Decompressor text(file, archive::Compression::kBzip2, unitfile::kXtcAtomsFile);
  std::vector<std::int64_t> indices;
  for (const std::string& line : split(read_all(text, atoms * kBytesPerLine, unitfile::kXtcAtomsFile))) {
    const std::int64_t index = parse_number<std::int64_t>(line).value_or(-1);
    if (index <= (indices.empty() ? -1 : indices.back()) || index >= atoms) {
      throw Error("{} is not an ascending list of the system's atoms", unitfile::kXtcAtomsFile);
    }
    indices.push_back(index);
  }
  return indices;
}

void check_identity(const unitfile::ResultSummary& summary, unitfile::ResultStatus status,
                    const Expectation& expected) {
  const unitfile::Coordinates& claimed = summary.coordinates;
  if (claimed != expected.coordinates) {
    throw Error("the result is of another unit: project {} (run {}, clone {}, gen {})", claimed.project,
                claimed.run, claimed.clone, claimed.gen);
  }
  if (summary.status != status) {
    throw Error("the result's own status differs from that of its upload");
  }
}

void check_state(const unitfile::OpenedResult& result, const std::string& name, std::int64_t step,
                 std::int64_t atoms) {
  ContentReader file = required_file(result, name);
  const StateFacts state = scan_state(file, archive::compression_of(name), name);
  if (state.positions != atoms || state.velocities != atoms) {
    throw Error("{} has {} positions and {} velocities, but the system has {} atoms", name, state.positions,
                state.velocities, atoms);
  }
  if (state.step != step) {
    throw Error("{} is at step {} instead of {}", name, state.step.value_or(0), step);
  }
}

/// Only the core can tell solute from water, so for a solute this bounds the selection from above.
void check_selection(const std::vector<std::int64_t>& chosen, const unitfile::AtomSelection& selection,
                     std::int64_t atoms) {
  const auto allowed = [&](std::int64_t atom) {
    return atom >= selection.min_atom && atom <= selection.max_atom.value_or(atoms) &&
           (selection.indices.empty() || std::ranges::binary_search(selection.indices, atom));
  };
  std::size_t allowed_count = 0;
  for (std::int64_t atom = 0; atom < atoms; ++atom) {
    allowed_count += allowed(atom) ? 1 : 0;
  }
  if (!std::ranges::all_of(chosen, allowed) || (!selection.solute && chosen.size() != allowed_count)) {
    throw Error("{} lists other atoms than core.xml selects", unitfile::kXtcAtomsFile);
  }
}

/// The frames up to `step`, each in its place. Returns how many atoms they hold; nothing if none is due.
std::optional<std::size_t> check_frames(const unitfile::OpenedResult& result, const std::string& name,
                                        std::int64_t step, std::int64_t interval) {
  const std::int64_t due = interval > 0 ? step / interval : 0;
  if (due == 0 && find_file(result, name) == nullptr) {
    return std::nullopt;
  }
  ContentReader file = required_file(result, name);
  FunctionSink nowhere([](std::string_view) {});
  std::optional<XtcFrame> last;
  std::int64_t frames = 0;
  while (const std::optional<XtcFrame> frame = copy_xtc_frame(file, nowhere, 0, name)) {
    if (++frames > due) {
      throw Error("{} has more than the {} frames that are due", name, due);
    }
    if (frame->step != static_cast<std::uint32_t>(frames * interval)) {
      throw Error("frame {} of {} is at step {} instead of {}", frames, name, frame->step, frames * interval);
    }
    if (last && frame->atoms != last->atoms) {
      throw Error("the frames of {} differ in their number of atoms", name);
    }
    last = frame;
  }
  if (frames != due) {
    throw Error("{} has {} frames instead of {}", name, frames, due);
  }
  return last ? std::optional<std::size_t>(last->atoms) : std::nullopt;
}

}  // namespace

void check_names(const unitfile::OpenedResult& result) {
  // What a plain tar, and so a bucket, can hold.
  constexpr std::size_t kLongestName = 100;
  // Each takes a descriptor when the result is packed again.
  constexpr std::size_t kMostFiles = 200;
  if (result.files.size() > kMostFiles) {
    throw Error("the result holds more than the limit of {} files", kMostFiles);
  }
  for (const archive::Member& file : result.files) {
    if (file.path.size() > kLongestName) {
      throw Error("the result holds a file whose name is too long: over {} bytes", kLongestName);
    }
  }
}

void check_finished(const unitfile::OpenedResult& result, const Expectation& expected) {
  const unitfile::ResultSummary& summary = result.summary;
  const unitfile::Settings& settings = expected.settings;
  check_identity(summary, unitfile::ResultStatus::kFinished, expected);
  if (summary.step != settings.steps) {
    throw Error("the result ends at step {} instead of {}", summary.step, settings.steps);
  }
  check_state(result, unitfile::kFinalStateFile, settings.steps, expected.atoms);
  if (const auto frame_atoms =
          check_frames(result, unitfile::kXtcFile, settings.steps, settings.xtc_interval)) {
    ContentReader list = required_file(result, unitfile::kXtcAtomsFile);
    const std::vector<std::int64_t> chosen = xtc_atoms_in(list, expected.atoms);
    check_selection(chosen, settings.xtc_atoms, expected.atoms);
    if (*frame_atoms != chosen.size()) {
      throw Error("{} has {} atoms instead of {}", unitfile::kXtcFile, *frame_atoms, chosen.size());
    }
  }
}

void check_handed_back(const unitfile::OpenedResult& result, const Expectation& expected) {
  const unitfile::ResultSummary& summary = result.summary;
  check_identity(summary, unitfile::ResultStatus::kHandedBack, expected);
  if (summary.step < 0 || summary.step >= expected.settings.steps) {
    throw Error("the checkpoint is at step {}, which is not inside a unit of {} steps", summary.step,
                expected.settings.steps);
  }
  if (summary.step > 0) {
    check_state(result, unitfile::kResumeStateFile, summary.step, expected.atoms);
    check_frames(result, fmt::format("{}/{}", unitfile::kResumeFolder, unitfile::kXtcFile), summary.step,
                 expected.settings.xtc_interval);
  }
}

std::vector<std::int64_t> read_xtc_atoms(const fs::path& folder, std::int64_t atoms) {
  InputFile file(folder / unitfile::kXtcAtomsFile);
  return xtc_atoms_in(file, atoms);
}

}  // namespace pleat::server

#include "run_frames.h"

#include <algorithm>

#include "pleat/base/text.h"
#include "pleat/contracts/unitfile/result.h"

#include "formats/frame_data.h"
#include "formats/topology.h"
#include "results/output_check.h"

namespace pleat::server {
namespace {

bool names_solute(const FrameOptions& options) {
  return to_lower(trim(options.atoms)) == "solute";
}

std::vector<Range> atom_ranges(const FrameOptions& options) {
  return names_solute(options) ? std::vector<Range>() : parse_ranges("--atoms", options.atoms);
}

template <typename Item>
std::vector<Item> items_at(const std::vector<Item>& all, const std::vector<std::int64_t>& places) {
  std::vector<Item> chosen;
  for (std::size_t i = 0; i < places.size() && !all.empty(); ++i) {
    chosen.push_back(all[places[i]]);
  }
  return chosen;
}

}  // namespace

std::string describe(const FrameOptions& options) {
  std::vector<std::string> ranges;
  for (const auto& [first, last] : atom_ranges(options)) {
    ranges.push_back(first == last ? std::to_string(first) : fmt::format("{}-{}", first, last));
  }
  const std::string atoms = names_solute(options) ? "solute" : ranges.empty() ? "all" : join(ranges, ",");
  return atoms + (options.whole ? ",whole" : "");
}

RunFrames::RunFrames(ResultSource& source, Run run, const FrameOptions& options)
    : source_(source),
      run_(std::move(run)),
      settings_(source.settings(run_)),
      whole_(options.whole),
      solute_(names_solute(options)),
      ranges_(atom_ranges(options)) {
  if (ranges_.empty()) {
    return;
  }
  const unitfile::AtomSelection& selection =
      settings_.xtc_interval > 0 ? settings_.xtc_atoms : settings_.trr_atoms;
  const std::vector<std::int64_t> recorded =
      selection.solute ? molecules().solute() : selection.among(run_.atoms);
  for (const auto& [first, last] : ranges_) {
    for (std::int64_t atom = first; atom <= last; ++atom) {
      if (!std::ranges::binary_search(recorded, atom)) {
        throw UsageError(
            "--atoms names atom {}, which the frames of run {} lack. Its system has {}, counted from 0", atom,
            run_.run, run_.atoms);
      }
    }
  }
}

bool RunFrames::is_listed(std::int64_t atom) const {
  const auto range = std::ranges::lower_bound(ranges_, atom, {}, &Range::last);
  return ranges_.empty() || (range != ranges_.end() && range->first <= atom);
}

bool RunFrames::has(Track track) const {
  const std::int64_t interval = track == Track::kXtc ? settings_.xtc_interval : settings_.trr_interval;
  return interval > 0 && interval <= settings_.steps &&
         (track == Track::kXtc || ranges_.empty() ||
          std::ranges::any_of(settings_.trr_atoms.among(run_.atoms),
                              [&](std::int64_t atom) { return is_listed(atom); }));
}

const Molecules& RunFrames::molecules() {
  if (!molecules_) {
    molecules_ = read_molecules(source_.input(run_, "system.xml").value());
  }
  return *molecules_;
}

std::vector<std::int64_t> RunFrames::held_atoms(Track track, const Unit& unit) {
  const unitfile::AtomSelection& selection = track == Track::kXtc ? settings_.xtc_atoms : settings_.trr_atoms;
  std::vector<std::int64_t> held = selection.among(run_.atoms);
  if (has(Track::kXtc) && selection == settings_.xtc_atoms) {
    const std::vector<bool> listed = read_xtc_atoms(source_.file(unit, unitfile::kXtcAtomsFile), run_.atoms);
    std::erase_if(held, [&](std::int64_t atom) { return !listed[atom]; });
  } else if (selection.solute) {
    const std::vector<std::int64_t> solute = molecules().solute();
    std::erase_if(held, [&](std::int64_t atom) { return !std::ranges::binary_search(solute, atom); });
  }
  return held;
}

const RunFrames::Layout& RunFrames::layout(Track track, const Unit& unit) {
  if (const auto known = layouts_.find(track); known != layouts_.end()) {
    return known->second;
  }
  Layout layout{held_atoms(track, unit)};
  const std::vector<std::int64_t> solute = solute_ ? molecules().solute() : std::vector<std::int64_t>();
  for (std::int64_t place = 0; place < std::ssize(layout.held); ++place) {
    if (solute_ ? std::ranges::binary_search(solute, layout.held[place]) : is_listed(layout.held[place])) {
      layout.kept.push_back(place);
    }
  }
  if (layout.kept.empty()) {
    throw Error("the frames of run {} hold none of the atoms that --atoms names", run_.run);
  }
  if (whole_) {
    layout.imaging.emplace(molecules(), layout.held);
  }
  return layouts_[track] = std::move(layout);
}

void RunFrames::write(Track track, const Unit& unit, const archive::Member& file, Sink& output) {
  const TrajectoryFormat& format = track == Track::kXtc ? kXtcFormat : kTrrFormat;
  // Times need no change: each generation starts at the time at which the one before it ended.
  const std::int64_t step_offset = unit.gen * settings_.steps;
  ContentReader input(file.content);
  if (is_plain()) {
    while (format.copy_frame(input, output, step_offset, file.path)) {
    }
    return;
  }
  const auto& [held, kept, imaging] = layout(track, unit);
  while (std::optional<FrameData> frame = read_frame(input, format, step_offset, file.path)) {
    if (frame->positions.size() != held.size()) {
      throw Error("{} in {} has {} atoms instead of {}", file.path, source_.where(unit),
                  frame->positions.size(), held.size());
    }
    if (imaging) {
      imaging->apply(frame->positions, frame->head.box);
    }
    write_frame({frame->head, items_at(frame->positions, kept), items_at(frame->velocities, kept),
                 items_at(frame->forces, kept)},
                output);
  }
}

std::vector<std::int64_t> RunFrames::atoms(Track track, const Unit& unit) {
  const Layout& found = layout(track, unit);
  return items_at(found.held, found.kept);
}

std::pair<std::string, std::string> RunFrames::topology(Track track, const Unit& unit) {
  for (const TopologyFormat& format : kTopologyFormats) {
    const std::optional<archive::Member> file = source_.input(run_, format.file);
    if (!file) {
      continue;
    }
    ContentReader bytes(file->content);
    const std::string text = read_all(bytes, kMaxPdbBytes, file->path);
    const std::int64_t count = format.count_atoms(text);
    const Layout& found = layout(track, unit);
    if (count != run_.atoms && count != std::ssize(found.held)) {
      throw NotFound(
          "Run {} has no topology, since its {} file has {} atoms; the system has {} and the trajectory {}",
          run_.run, &format == &kTopologyFormats.front() ? "PDB" : "CIF", count, run_.atoms,
          found.held.size());
    }
    return {format.file,
            count == std::ssize(found.kept)
                ? text
                : format.select_atoms(text, count == run_.atoms ? atoms(track, unit) : found.kept)};
  }
  throw NotFound("Run {} has no topology, since its inputs had no PDB or CIF file", run_.run);
}

}  // namespace pleat::server

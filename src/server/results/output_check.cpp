#include "output_check.h"

#include <algorithm>

#include "pleat/base/archive/compression.h"
#include "pleat/base/lines.h"
#include "pleat/base/text.h"
#include "pleat/contracts/unitfile/energies.h"
#include "pleat/contracts/unitfile/result.h"
#include "pleat/contracts/unitfile/state.h"

#include "formats/result_tables.h"

namespace pleat::server {
namespace {

/// XTC keeps each component to a thousandth of a nanometre.
constexpr double kFrameSlackNm = 0.001;

/// Only the core can tell solute from water, so for a solute this bounds the selection from above.
bool fits_selection(std::int64_t count, const unitfile::AtomSelection& selection, std::int64_t atoms) {
  const std::int64_t selected = std::ssize(selection.among(atoms));
  return count > 0 && (selection.solute ? count <= selected : count == selected);
}

void check_atom_list(const std::vector<bool>& listed, const unitfile::AtomSelection& selection,
                     std::int64_t frame_atoms) {
  const std::int64_t count = std::count(listed.begin(), listed.end(), true);
  const bool within = std::ranges::count_if(selection.among(std::ssize(listed)),
                                            [&](std::int64_t atom) { return listed[atom]; }) == count;
  if (!within || !fits_selection(count, selection, std::ssize(listed))) {
    throw Error("{} lists other atoms than core.xml selects", unitfile::kXtcAtomsFile);
  }
  if (frame_atoms != count) {
    throw Error("{} has {} atoms instead of {}", unitfile::kXtcFile, frame_atoms, count);
  }
}

std::optional<std::size_t> read_globals_header(const Cells& cells) {
  const bool sound = cells.size() > 2 && cells[0] == "Step" && cells[1] == "Time" && cells.back() == "volume";
  return sound ? std::optional(cells.size() - 1) : std::nullopt;
}

std::optional<std::size_t> read_energies_header(const Cells& cells,
                                                const unitfile::EnergySettings& energies) {
  const std::vector<std::string> leading = split(unitfile::kLeadingEnergyColumns, ",");
  const std::vector<std::string> states = unitfile::state_columns(energies);
  const bool sound = cells.size() >= leading.size() + states.size() &&
                     std::equal(leading.begin(), leading.end(), cells.begin()) &&
                     std::equal(states.rbegin(), states.rend(), cells.rbegin());
  return sound ? std::optional(leading.size() - 1) : std::nullopt;
}

}  // namespace

const archive::Member* Outputs::find(const std::string& name) const {
  const auto found = std::ranges::find(files, folder + name, &archive::Member::path);
  return found != files.end() ? &*found : nullptr;
}

const archive::Member& Outputs::required(const std::string& name) const {
  if (const archive::Member* file = find(name)) {
    return *file;
  }
  throw Error("the result has no {}{}", folder, name);
}

const archive::Member& Outputs::final_state() const {
  const archive::Member* binary = find(unitfile::kBinaryFinalStateFile);
  return binary != nullptr ? *binary : required(unitfile::kFinalStateFile);
}

OutputCheck::OutputCheck(const Outputs& outputs, const unitfile::Settings& settings, std::int64_t atoms,
                         std::int64_t step)
    : outputs_(outputs), settings_(settings), step_(step) {
  Track* xtc = add_track(unitfile::kXtcFile, kXtcFormat, settings.xtc_interval);
  // A hand-back has no list.
  if (xtc != nullptr && step == settings.steps) {
    xtc->listed = read_xtc_atoms(outputs.required(unitfile::kXtcAtomsFile).content, atoms);
    check_atom_list(xtc->listed, settings.xtc_atoms, xtc->last.atoms);
  } else if (xtc != nullptr && !fits_selection(xtc->last.atoms, settings.xtc_atoms, atoms)) {
    throw Error("{} has other atoms than core.xml selects", xtc->file.path);
  }
  const Track* trr =
      settings.trr_interval > 0 ? add_track(unitfile::kTrrFile, kTrrFormat, settings.trr_interval) : nullptr;
  if (trr != nullptr && (!fits_selection(trr->last.atoms, settings.trr_atoms, atoms) ||
                         trr->last.has_forces != settings.trr_forces)) {
    throw Error("{} has other atoms or vectors than core.xml selects", trr->file.path);
  }
}

OutputCheck::Track* OutputCheck::add_track(const std::string& name, const TrajectoryFormat& format,
                                           std::int64_t interval) {
  const bool any_due = interval > 0 && interval <= step_;
  if (!any_due && outputs_.find(name) == nullptr) {
    return nullptr;
  }
  Track track{outputs_.required(name), format};
  walk_due_frames(track.file, format, interval, step_, [&](const Frame& frame, const Content& bytes) {
    track.last = frame;
    if (frame.step == step_ && frame.atoms > 0) {
      track.next = format.positions(bytes, track.file.path);
      track.awaited = track.next();
    }
  });
  return any_due ? &tracks_.emplace_back(std::move(track)) : nullptr;
}

void OutputCheck::see(std::int64_t atom, const Vec3& position) {
  for (Track& track : tracks_) {
    const bool may_be_held = track.listed.empty() || (atom < std::ssize(track.listed) && track.listed[atom]);
    if (track.next && may_be_held && track.matched < track.last.atoms &&
        coincide(position, track.awaited, kFrameSlackNm)) {
      ++track.matched;
      track.awaited = track.matched < track.last.atoms ? track.next() : track.awaited;
    }
  }
}

void OutputCheck::finish(const Box& box, const Timeline& timeline) const {
  FunctionSink nowhere([](std::string_view) {});
  for (const Track& track : tracks_) {
    const std::string& name = track.file.path;
    if (track.next && (track.matched != track.last.atoms || !coincide(box, track.last.box))) {
      throw Error("the last frame of {} is not the state that the result ends with", name);
    }
    ContentReader input(track.file.content);
    while (const std::optional<Frame> frame = track.format.copy_frame(input, nowhere, 0, name)) {
      if (!timeline.allows(frame->step, frame->time_ps)) {
        throw Error("{} is at {} ps at step {}, which does not fit the unit's time", name, frame->time_ps,
                    frame->step);
      }
    }
  }
  if (settings_.globals_interval > 0) {
    check_table({settings_.globals_file, settings_.globals_interval, 0, read_globals_header}, box, timeline);
  }
  if (const std::int64_t interval = settings_.energies.interval; interval > 0 && interval <= step_) {
    const auto read_header = [&](const Cells& cells) {
      return read_energies_header(cells, settings_.energies);
    };
    check_table({unitfile::kEnergiesFile, interval, interval, read_header}, box, timeline);
  }
}

void OutputCheck::check_table(const Table& table, const Box& box, const Timeline& timeline) const {
  const archive::Member& file = outputs_.required(table.name);
  std::size_t columns = 0;
  std::optional<std::size_t> volume_column;
  std::int64_t rows = 0;
  read_rows(file.content, [&](const Cells& cells) {
    if (columns == 0) {
      columns = cells.size();
      volume_column = table.read_header(cells);
      if (!volume_column || !std::ranges::all_of(cells, is_plain_text)) {
        throw Error("{} has a garbled header", file.path);
      }
      return;
    }
    const std::int64_t step = table.first_step + rows++ * table.interval;
    if (cells.size() != columns || !std::ranges::all_of(cells, is_number)) {
      throw Error("row {} of {} is not {} numbers", rows, file.path, columns);
    }
    const double volume = parse_number<double>(cells[*volume_column]).value_or(0);
    if (step > step_ || parse_number<std::int64_t>(cells[0]) != step ||
        !timeline.allows(step, parse_number<double>(cells[1]).value_or(0)) ||
        (step == step_ && !(std::abs(volume - volume_of(box)) <= 1e-4 * volume))) {
      throw Error("row {} of {} does not have the step, time or volume that is due", rows, file.path);
    }
  });
  if (const std::int64_t due = (step_ - table.first_step) / table.interval + 1; rows != due) {
    throw Error("{} has {} rows instead of {}", file.path, rows, due);
  }
}

std::vector<bool> read_xtc_atoms(const Content& list, std::int64_t atoms) {
  constexpr std::uint64_t kBytesPerLine = 12;
  std::vector<bool> listed(atoms);
  std::int64_t previous = -1;
  LineSplitter lines(kBytesPerLine, [&](std::string_view line) {
    const std::int64_t atom = parse_number<std::int64_t>(trim(line)).value_or(-1);
    if (atom <= std::exchange(previous, atom) || atom >= atoms) {
      throw Error("{} is not an ascending list of the system's atoms", unitfile::kXtcAtomsFile);
    }
    listed[atom] = true;
  });
  ContentReader bytes(list);
  archive::Decompressor text(bytes, archive::Compression::kBzip2, unitfile::kXtcAtomsFile,
                             atoms * kBytesPerLine);
  copy_stream(text, lines);
  lines.flush();
  return listed;
}

}  // namespace pleat::server

#include "run_inputs.h"

#include <algorithm>
#include <cctype>
#include <tuple>

#include "pleat/base/archive/compression.h"
#include "pleat/base/text.h"
#include "pleat/contracts/unitfile/energies.h"

#include "results/state_survey.h"
#include "selection_size.h"

namespace pleat::server {
namespace {

/// Smaller files are not worth compressing.
constexpr std::uint64_t kCompressAbove = 256 << 10;
/// A state colder than this, in kelvin, has been minimised rather than equilibrated.
constexpr double kLeastTemperature = 1;

void check_selections(const unitfile::Settings& settings, const fs::path& file, std::int64_t atoms) {
  for (const unitfile::AtomSelection* selection : {&settings.xtc_atoms, &settings.trr_atoms}) {
    const int highest =
        std::max(selection->min_atom, selection->indices.empty() ? 0 : selection->indices.back());
    if (highest >= atoms) {
      throw Error("{} selects atom {}, but the system has {} atoms, counted from 0", file.string(), highest,
                  atoms);
    }
    if (selection->among(atoms).empty()) {
      throw Error(
          "{} selects no atoms for {} frames: none of those it names lies within its bounds. Widen them",
          file.string(), selection == &settings.xtc_atoms ? "XTC" : "TRR");
    }
  }
}

void check_result_size(const unitfile::Settings& settings, const fs::path& file, const Mechanics& system) {
  constexpr double kLeastXtcBytes = 3.5;
  constexpr double kVectorBytes = 12;
  const auto positions = [&](std::int64_t interval, const unitfile::AtomSelection& selection) {
    const std::int64_t frames = interval > 0 ? settings.steps / interval : 0;
    const std::int64_t atoms = count_selected(selection, system.masses);
    if (frames > 0 && atoms == 0) {
      throw Error(
          "{} asks for frames of the solute, but the atoms that it selects are all water. Select 'all'",
          file.string());
    }
    return static_cast<double>(frames) * static_cast<double>(atoms);
  };
  const double bytes =
      positions(settings.xtc_interval, settings.xtc_atoms) * kLeastXtcBytes +
      positions(settings.trr_interval, settings.trr_atoms) * kVectorBytes * (settings.trr_forces ? 3 : 2);
  if (bytes > limits::kPayloadBytes) {
    throw Error(
        "{} asks for about {:.1f} GiB of frames, and the limit for a result is {}. Record fewer frames or "
        "atoms, or use more generations of fewer steps",
        file.string(), bytes / limits::kGiB, format_size(limits::kPayloadBytes));
  }
}

/// Each generation counts its steps from 0.
void refuse_uneven_frames(const unitfile::Settings& settings, const fs::path& file) {
  for (const auto& [name, interval, record] : {std::tuple("xtcFreq", settings.xtc_interval, "frame"),
                                               std::tuple("trrFreq", settings.trr_interval, "frame"),
                                               std::tuple("globalVarFreq", settings.globals_interval, "row"),
                                               std::tuple("energyFreq", settings.energies.interval, "row")}) {
    if (interval > 0 && settings.steps % interval != 0) {
      throw Error("{}: {} ({} steps) does not divide numSteps ({}), so {}. Change it, or make numSteps {}",
                  file.string(), name, interval, settings.steps,
                  interval > settings.steps
                      ? fmt::format("no {} would be recorded after a generation's start", record)
                      : fmt::format("{}s would be unevenly spaced where generations join", record),
                  (settings.steps / interval + 1) * interval);
    }
  }
}

/// In kelvin; 0 keeps the state's velocities.
double velocity_temperature(const unitfile::StartOptions& start, const unitfile::Review& review,
                            const Mechanics& system, const StateSurvey& state, const fs::path& state_file) {
  if (start.keep_velocities) {
    if (state.velocities == 0) {
      throw Error("{} has no velocities to keep. Leave out --keep-velocities", state_file.string());
    }
    return 0;
  }
  if (const std::optional<double> stated = start.temperature ? start.temperature : review.temperature) {
    return *stated;
  }
  if (!review.dynamics.has_inertia) {
    return 0;
  }
  const double freedom = std::max(1.0, system.freedom() - (system.holds_centre_still ? 3 : 0));
  const double own = kelvin_of(state.kinetic_energy, freedom);
  if (own < kLeastTemperature) {
    throw Error(
        "{} gives no temperature for the clones' velocities: {}, and the state is at rest. Give one with "
        "--temperature KELVIN",
        state_file.parent_path().string(),
        review.dynamics.temperatures.empty() ? "there is no thermostat or barostat"
                                             : "its thermostats differ");
  }
  return own;
}

void store_input(const fs::path& source, const fs::path& folder) {
  InputFile input(source);
  const bool compress = archive::compression_of(source.string()) == archive::Compression::kNone &&
                        input.size() > kCompressAbove;
  OutputFile file(folder / (to_lower(source.filename().string()) + (compress ? ".gz" : "")));
  archive::Compressor output(file, compress ? archive::Compression::kGzip : archive::Compression::kNone);
  copy_stream(input, output);
  output.finish();
}

/// Other cores read these files with OpenMM's own reader, so they are sent nothing but elements.
void store_object(const fs::path& source, std::string_view kind, const unitfile::Review& review,
                  const fs::path& folder) {
  const unitfile::Omissions omissions = kind == "State" ? review.omissions : unitfile::Omissions();
  if (omissions.empty() && !review.annotated.contains(source)) {
    store_input(source, folder);
    return;
  }
  OutputFile file(folder / (to_lower(kind) + ".xml.gz"));
  archive::Compressor output(file, archive::Compression::kGzip);
  unitfile::copy_elements(source, kind, omissions, output);
  output.finish();
}

}  // namespace

CheckedRun check_run(const unitfile::Inputs& inputs, const unitfile::StartOptions& start,
                     std::optional<Precision> least_precision, const Report& report) {
  unitfile::Settings settings = unitfile::read_settings(inputs);
  unitfile::refuse_skipped_options(settings);
  refuse_uneven_frames(settings, inputs.core);
  const Precision precision = kPrecisionNames.parse(settings.precision);
  if (const Precision needed = least_precision.value_or(precision); precision < needed) {
    throw Error("{0} has the precision {1}, but the project is to need {2}. Add <precision v='{2}'/> to it",
                inputs.core.string(), settings.precision, kPrecisionNames.of(needed));
  }
  constexpr unitfile::Values kStrict = unitfile::Values::kWholeAndFinite;
  const Mechanics system = read_mechanics(inputs.system, kStrict);
  unitfile::read_xml(
      inputs.integrator,
      {.name = inputs.integrator, .kind = "Integrator", .most_bytes = limits::kXmlBytes, .values = kStrict},
      [](const unitfile::XmlElement&) {});
  const StateSurvey state =
      survey_state(archive::Member::of_file(inputs.state, inputs.state), system, kStrict);
  const auto atoms = static_cast<std::int64_t>(system.masses.size());
  if (atoms == 0) {
    throw Error("{} has no atoms", inputs.system.string());
  }
  if (state.positions != atoms || (state.velocities != 0 && state.velocities != atoms)) {
    throw Error(
        "{} has {} positions and {} velocities, but {} has {} atoms. Save both from the same simulation",
        inputs.state.string(), state.positions, state.velocities, inputs.system.string(), atoms);
  }
  check_selections(settings, inputs.core, atoms);
  check_result_size(settings, inputs.core, system);
  unitfile::Review review = unitfile::review_inputs(inputs, start.saved_values);
  for (const std::string& note : review.notes) {
    report(fmt::format("{}: {}", inputs.state.string(), note));
  }
  if (!review.bath_conflict.empty()) {
    report(fmt::format(
        "Warning: {}: {}, so the run samples neither temperature's ensemble. Give them the same one",
        inputs.system.string(), review.bath_conflict));
  }
  const double temperature = velocity_temperature(start, review, system, state, inputs.state);
  for (const std::string& warning : unitfile::complete_energies(settings.energies, review, inputs.core)) {
    report(fmt::format("Warning: {}: {}", inputs.core.string(), warning));
  }
  return {inputs,           atoms, temperature, settings.steps, precision, settings.energies.interval > 0,
          std::move(review)};
}

void store_run(const CheckedRun& run, const fs::path& folder) {
  fs::create_directories(folder);
  std::uint64_t size = 0;
  store_input(run.inputs.core, folder);
  store_object(run.inputs.system, "System", run.review, folder);
  store_object(run.inputs.integrator, "Integrator", run.review, folder);
  store_object(run.inputs.state, "State", run.review, folder);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    size += entry.file_size();
  }
  if (size > limits::kPayloadBytes - limits::kMiB) {
    throw Error("the files in {} are larger than the limit of {} for a unit",
                run.inputs.core.parent_path().string(), format_size(limits::kPayloadBytes));
  }
}

}  // namespace pleat::server

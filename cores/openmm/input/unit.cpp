#include "unit.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "pleat/base/crypto/hash.h"
#include "pleat/contracts/coreapi/exit_code.h"
#include "pleat/contracts/unitfile/energies.h"
#include "pleat/contracts/unitfile/state.h"
#include "pleat/contracts/unitfile/vocabulary.h"

namespace pleat::core {
namespace {

std::uint64_t leading_number(const std::string& bytes) {
  std::uint64_t number = 0;
  std::memcpy(&number, bytes.data(), sizeof number);
  return number;
}

crypto::TrustRoot read_root(const fs::path& home) {
  const fs::path path = home / coreapi::kRootFile;
  if (!fs::exists(path)) {
    throw Fault({{coreapi::Outcome::kHostFault,
                  fmt::format("this core cannot verify units, because {} is missing", path.string()),
                  "Publish the core with 'pleat-server publish-core', which adds it"},
                 coreapi::kBadCoreFiles});
  }
  return crypto::TrustRoot(crypto::Certificate::from_pem(read_file(path), path.string()));
}

/// Unpacks afresh at each launch, so that what runs is always what was signed.
Unit unpack(const Session& session) {
  const crypto::TrustRoot root = read_root(session.home);
  const fs::path folder = session.work_folder() / "inputs";
  remove_tree(folder);
  InputFile file(session.folder() / coreapi::kUnitFile);
  Unit unit;
  blaming_unit([&] {
    unit.description = unitfile::unpack_unit(file, root, folder);
    if (const fs::path binary = folder / unitfile::kBinaryStateFile; fs::exists(binary)) {
      OutputFile xml(folder / "state.xml");
      unitfile::write_state_xml(archive::Member::of_file(unitfile::kBinaryStateFile, binary), {}, xml);
    }
    unit.inputs = unitfile::find_inputs(folder);
  });
  if (fs::exists(folder / unitfile::kResumeStateFile)) {
    unit.resume_folder = folder / unitfile::kResumeFolder;
  }
  return unit;
}

std::string fingerprint(const Unit& unit, const coreapi::Launch& launch) {
  crypto::Sha256 hash;
  for (const fs::path& file :
       {unit.inputs.core, unit.inputs.system, unit.inputs.integrator, unit.inputs.state}) {
    hash.write(crypto::sha256_file(file));
  }
  hash.write(fmt::format("{} {}", unit.settings.steps, unit.description.seed));
  return hash.digest() +
         fmt::format("{} {}", unit.description.velocity_temperature.value_or(0), launch.keep_velocities);
}

void log_interval(CoreLog& log, std::string_view what, std::int64_t interval, std::int64_t steps) {
  if (interval == 0) {
    log.say("  {} write interval: disabled", what);
  } else {
    log.say("  {} write interval: {} steps ({:.5g}%) [{} total]", what, interval,
            100 * static_cast<double>(interval) / static_cast<double>(steps), steps / interval);
  }
}

void log_settings(const Session& session, const unitfile::Settings& settings) {
  CoreLog& log = session.log;
  log.say("Version {}", session.manifest.version);
  for (const std::string& warning : settings.warnings) {
    log.say("WARNING: {}", warning);
  }
  log_interval(log, "Checkpoint", settings.checkpoint_interval, settings.steps);
  log_interval(log, "JSON viewer frame", settings.viewer_interval, settings.steps);
  log_interval(log, "XTC frame", settings.xtc_interval, settings.steps);
  log_interval(log, "TRR frame", settings.trr_interval, settings.steps);
  log_interval(log, "Global context and integrator variables", settings.globals_interval, settings.steps);
  if (settings.energies.interval > 0) {
    log_interval(log, "Energy", settings.energies.interval, settings.steps);
  }
}

/// OpenMM refuses a type or a version by itself, but skips a name that it does not know.
void refuse_unread_xml(const coreapi::Manifest& manifest, const unitfile::Inputs& inputs) {
  if (!manifest.xml ||
      std::ranges::none_of(*manifest.xml, [](const auto& type) { return type.second.names.has_value(); })) {
    return;
  }
  const std::set<std::string> terms = unitfile::xml_terms(inputs);
  if (const std::string unread = unitfile::unread_terms(manifest, {terms.begin(), terms.end()});
      !unread.empty()) {
    throw Error(
        "the unit uses {}, which this core for {} cannot read. It needs a core with a newer OpenMM than {}",
        unread, coreapi::os_name(manifest.os), manifest.openmm);
  }
}

void plan_energies(Unit& unit) {
  if (unit.settings.energies.interval == 0) {
    return;
  }
  const unitfile::Review review = unitfile::review_inputs(unit.inputs, unitfile::SavedValues::kKeep);
  for (std::string& warning : unitfile::complete_energies(unit.settings.energies, review, unit.inputs.core)) {
    unit.settings.warnings.push_back(std::move(warning));
  }
}

}  // namespace

Unit open_unit(const Session& session) {
  const coreapi::Launch& launch = session.launch;
  const bool local = !launch.inputs.empty();
  Unit unit = local ? Unit{.inputs = blaming_unit([&] { return unitfile::find_inputs(launch.inputs); })}
                    : unpack(session);
  if (local) {
    unit.description.velocity_temperature = launch.velocity_temperature;
  } else {
    const unitfile::Coordinates& at = unit.description.coordinates;
    session.log.say("Project: {} (Run {}, Clone {}, Gen {})", at.project, at.run, at.clone, at.gen);
  }
  for (const fs::path& file :
       {unit.inputs.core, unit.inputs.integrator, unit.inputs.state, unit.inputs.system}) {
    session.log.say("Reading {}", local ? file.string() : "tar file " + file.filename().string());
  }
  if (!local) {
    session.log.say("Digital signatures verified");
  }
  unit.settings =
      blaming_unit([&] { return unitfile::read_settings(unit.inputs, local ? launch.steps : std::nullopt); });
  blaming_unit([&] { refuse_unread_xml(session.manifest, unit.inputs); });
  unit.dynamics = blaming_unit([&] { return unitfile::read_dynamics(unit.inputs); });
  blaming_unit([&] { plan_energies(unit); });
  unit.fingerprint = fingerprint(unit, launch);
  log_settings(session, unit.settings);
  return unit;
}

std::unique_ptr<Model> load_model(const Session& session, Unit& unit) {
  std::unique_ptr<Model> model = blaming_unit([&] {
    const std::unique_ptr<OpenMM::Integrator> integrator = read_integrator(unit.inputs.integrator);
    return std::make_unique<Model>(read_system(unit.inputs.system),
                                   select_member(*integrator, unit.dynamics.member), unit.dynamics);
  });
  session.client.count_activity();
  if (!session.launch.inputs.empty()) {
    // As in OpenMM itself, a seed of 0 asks for a different run each time.
    const int given = model->integrator_seed();
    unit.description.seed = given != 0 ? given : leading_number(crypto::random_bytes(8));
  }
  return model;
}

int derive_seed(const Unit& unit, std::string_view purpose) {
  const std::uint64_t mixed =
      leading_number(crypto::sha256(fmt::format("{} {}", unit.description.seed, purpose)));
  return static_cast<int>(mixed % std::numeric_limits<int>::max()) + 1;
}

}  // namespace pleat::core

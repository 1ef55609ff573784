#include "pleat/contracts/unitfile/settings.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "pleat/base/error.h"
#include "pleat/base/option_xml/option_file.h"
#include "pleat/base/text.h"
#include "pleat/contracts/unitfile/energies.h"
#include "pleat/contracts/unitfile/xml.h"

namespace pleat::unitfile {
namespace {

/// XTC frames and the monitors that read the log hold a step in 32 bits.
constexpr std::int64_t kMaxSteps = std::numeric_limits<std::int32_t>::max();

/// The file's options. Whatever is never asked for is unknown.
class Options {
 public:
  Options(std::string_view bytes, std::string_view file_name) : file_name_(file_name) {
    config::OptionFile file = config::parse_option_file(bytes, file_name);
    skipped_ = std::move(file.warnings);
    for (const config::SlotEntry& slot : file.slots) {
      skipped_.push_back(
          fmt::format("{}:{}: a unit has no <slot>; move its options out", file_name, slot.line));
    }
    for (config::OptionEntry& entry : file.options) {
      config::OptionEntry& kept = entries_[to_lower(entry.name)];
      if (!kept.name.empty() && kept.value != entry.value) {
        skipped_.push_back(fmt::format("{}:{}: {} is given again on line {}, with another value", file_name,
                                       kept.line, printable(entry.name, 80), entry.line));
      }
      kept = std::move(entry);
    }
  }

  std::optional<std::string> text(const std::string& name) {
    known_.push_back(name);
    const auto found = entries_.find(to_lower(name));
    return found == entries_.end() ? std::nullopt : std::optional(found->second.value);
  }

  [[noreturn]] void refuse(const std::string& name, std::string_view wanted) const {
    const config::OptionEntry& entry = entries_.at(to_lower(name));
    throw Error("{}:{}: {} must be {}, not '{}'", file_name_, entry.line, name, wanted,
                printable(entry.value, 80));
  }

  [[noreturn]] void miss(std::string_view name, std::string_view meaning) const {
    throw Error("{}: {} is missing; add <{} v='N'/> with {}", file_name_, name, name, meaning);
  }

  std::optional<int> whole(const std::string& name, int least = 0) {
    const std::optional<std::string> given = text(name);
    const std::optional<int> value = given ? parse_number<int>(*given) : std::nullopt;
    if (given && (!value || *value < least)) {
      refuse(name, fmt::format("a whole number from {} to {}", least, kMaxSteps));
    }
    return value;
  }

  std::optional<double> real(const std::string& name) {
    const std::optional<std::string> given = text(name);
    const std::optional<double> value = given ? parse_number<double>(*given) : std::nullopt;
    if (given && (!value || !std::isfinite(*value) || *value < 0)) {
      refuse(name, "a number that is not negative");
    }
    return value;
  }

  std::optional<bool> flag(const std::string& name) {
    const std::optional<std::string> given = text(name);
    const std::optional<bool> value = given ? parse_bool(*given) : std::nullopt;
    if (given && !value) {
      refuse(name, "0 or 1");
    }
    return value;
  }

  /// A count of steps, or a percentage of `steps` when negative.
  std::int64_t interval(const std::string& name, const std::string& fallback, std::int64_t steps) {
    const std::string given = text(name).value_or(fallback);
    if (const std::optional<int> count = parse_number<int>(given); count && *count >= 0) {
      return *count;
    }
    const std::optional<double> percent = parse_number<double>(
        std::string_view(given).substr(0, given.size() - (given.ends_with('%') ? 1 : 0)));
    if (!percent || !(*percent < 0 && *percent >= -100)) {
      refuse(name, "a number of steps, a negative percentage such as -5, or 0 for never");
    }
    // The nudge keeps a product that should be whole, such as 0.7% of 1000, from falling just short.
    return std::max<std::int64_t>(1, std::int64_t(-*percent * double(steps) / 100 + 1e-6));
  }

  /// Notes that `name` does nothing unless the file has `other` too.
  void needs(const std::string& name, const std::string& other) {
    if (const auto found = entries_.find(to_lower(name)); found != entries_.end() && !text(other)) {
      skipped_.push_back(
          fmt::format("{}:{}: {} does nothing without {}", file_name_, found->second.line, name, other));
    }
  }

  std::vector<std::string> skipped() const {
    std::vector<std::string> keys(known_.size());
    std::ranges::transform(known_, keys.begin(), to_lower);
    std::vector<std::string> warnings = skipped_;
    for (const auto& [key, entry] : entries_) {
      if (std::ranges::count(keys, key) > 0) {
        continue;
      }
      std::string warning =
          fmt::format("{}:{}: unknown option '{}'", file_name_, entry.line, printable(entry.name, 80));
      if (const std::optional<std::string> match = closest_match(key, keys)) {
        warning +=
            fmt::format(" (did you mean '{}'?)", known_[std::ranges::find(keys, *match) - keys.begin()]);
      }
      warnings.push_back(std::move(warning));
    }
    return warnings;
  }

 private:
  std::string file_name_;
  std::map<std::string, config::OptionEntry> entries_;
  std::vector<std::string> known_;
  std::vector<std::string> skipped_;
};

/// `prefix` is xtc or trr.
AtomSelection read_selection(Options& options, const std::string& prefix) {
  AtomSelection selection;
  const std::string given = to_lower(options.text(prefix + "Atoms").value_or("all"));
  selection.solute = given == "solute";
  if (!selection.solute && given != "all") {
    for (const std::string& word : split(given, ", \t\r\n")) {
      const std::optional<int> index = parse_number<int>(word);
      if (!index || *index < 0) {
        options.refuse(prefix + "Atoms", "'all', 'solute' or atom indices from 0, separated by commas");
      }
      selection.indices.push_back(*index);
    }
    std::ranges::sort(selection.indices);
    selection.indices.erase(std::unique(selection.indices.begin(), selection.indices.end()),
                            selection.indices.end());
  }
  selection.min_atom = options.whole(prefix + "MinAtom").value_or(0);
  selection.max_atom = options.whole(prefix + "MaxAtom", selection.min_atom);
  return selection;
}

/// The name is used in the unit's folder, so it may neither leave that nor take another file's place.
std::string read_globals_file(Options& options) {
  const std::string name = options.text("globalVarFilename").value_or(Settings{}.globals_file);
  const auto plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.'; };
  if (name.size() > 64 || name.starts_with('.') || !std::ranges::all_of(name, plain) ||
      !(name.ends_with(".csv") || name.ends_with(".txt")) || name.starts_with("logfile")) {
    options.refuse("globalVarFilename", "a plain file name that ends in .csv or .txt");
  }
  return name;
}

void read_outputs(Options& options, Settings& settings) {
  if (!options.text("xtcFreq")) {
    options.miss("xtcFreq", "the steps between trajectory frames, or 0 for none");
  }
  settings.xtc_interval = options.interval("xtcFreq", "0", settings.steps);
  settings.xtc_atoms = read_selection(options, "xtc");
  settings.trr_interval = options.interval("trrFreq", "0", settings.steps);
  settings.trr_atoms = read_selection(options, "trr");
  settings.trr_forces = options.flag("saveForcesInTrr").value_or(false);
  if (settings.trr_forces || settings.trr_atoms != AtomSelection{}) {
    for (const char* name : {"trrAtoms", "trrMinAtom", "trrMaxAtom", "saveForcesInTrr"}) {
      options.needs(name, "trrFreq");
    }
  }
  settings.viewer_interval = options.interval("viewerFreq", "-1", settings.steps);
  if (options.flag("disableViewer").value_or(false)) {
    settings.viewer_interval = 0;
  }
  settings.viewer_min_mass = options.real("MWExclusionThreshold").value_or(0);
  settings.globals_interval = options.interval("globalVarFreq", "0", settings.steps);
  settings.globals_file = read_globals_file(options);
}

/// Nothing unless they are numbers, with one kind of separator throughout. "0, 0,5, 1" has a decimal comma.
std::optional<std::vector<double>> state_values(std::string_view list) {
  const std::vector<std::string> words = split(list, ", \t\r\n");
  const std::size_t by_commas = split(list, ",").size();
  const std::size_t by_spaces = split(list).size();
  if (words.empty() || (by_commas > 1 && by_spaces > 1 && std::min(by_commas, by_spaces) < words.size())) {
    return std::nullopt;
  }
  std::vector<double> values;
  for (const std::string& word : words) {
    const std::optional<double> value = xml_number(word.c_str());
    if (!value || !std::isfinite(*value)) {
      return std::nullopt;
    }
    values.push_back(*value);
  }
  return values;
}

void read_states(Options& options, EnergySettings& energies) {
  constexpr std::size_t kMostStates = 1000;
  const std::string name = "energyStates";
  const std::optional<std::string> given = options.text(name);
  for (const std::string& list : split(given.value_or(""), ";")) {
    const std::size_t equals = std::min(list.find('='), list.size() - 1);
    const std::string parameter(trim(std::string_view(list).substr(0, equals)));
    const auto values = state_values(trim(std::string_view(list).substr(equals + 1)));
    if (!values || list[equals] != '=' || parameter.empty()) {
      options.refuse(name, "parameters and their values, as in 'lambda_a = 0, 0.5, 1; lambda_b = 0, 0, 1'");
    }
    if (values->size() > kMostStates) {
      options.refuse(name, fmt::format("a list of up to {} states", kMostStates));
    }
    if ((!energies.states.empty() && values->size() != energies.states.size()) ||
        std::ranges::count(energies.parameters, parameter) > 0) {
      options.refuse(name, "a list that names each parameter once, with as many values as the others");
    }
    energies.parameters.push_back(parameter);
    energies.states.resize(values->size());
    for (std::size_t state = 0; state < values->size(); ++state) {
      energies.states[state].push_back((*values)[state]);
    }
  }
  if (std::set(energies.states.begin(), energies.states.end()).size() < energies.states.size()) {
    options.refuse(name, "a list of states that all differ, with a point before any decimals");
  }
}

EnergySettings read_energies(Options& options, const Settings& settings) {
  EnergySettings energies{.interval = options.interval("energyFreq", "0", settings.steps),
                          .kelvin = options.real("energyTemperature")};
  if (energies.kelvin == 0) {
    options.refuse("energyTemperature", "a temperature in kelvin, above 0");
  }
  if (energies.interval > 0 && settings.globals_file == kEnergiesFile) {
    options.refuse("globalVarFilename", "another name than that of the table of energies");
  }
  read_states(options, energies);
  options.needs("energyStates", "energyFreq");
  options.needs("energyTemperature", "energyFreq");
  return energies;
}

Minimization read_minimization(Options& options) {
  const Minimization usual;
  return {options.flag("minimize").value_or(usual.enabled),
          options.real("minimizeTolerance").value_or(usual.tolerance),
          options.whole("minimizeMaxIterations").value_or(usual.max_iterations),
          options.whole("minimizeReportFreq").value_or(usual.report_interval)};
}

}  // namespace

std::vector<std::int64_t> AtomSelection::among(std::int64_t atoms) const {
  std::vector<std::int64_t> selected;
  for (std::int64_t atom = min_atom; atom < atoms && (!max_atom || atom <= *max_atom); ++atom) {
    if (indices.empty() || std::ranges::binary_search(indices, atom)) {
      selected.push_back(atom);
    }
  }
  return selected;
}

Settings parse_settings(std::string_view bytes, std::string_view file_name,
                        std::optional<std::int64_t> steps) {
  Options options(bytes, file_name);
  Settings settings;
  const std::optional<int> given_steps = options.whole("numSteps", 1);
  if (!given_steps && !steps) {
    options.miss("numSteps", "the number of steps in a unit");
  }
  settings.steps = steps ? *steps : *given_steps;
  if (settings.steps < 1 || settings.steps > kMaxSteps) {
    throw Error("the number of steps must be from 1 to {}, not {}", kMaxSteps, settings.steps);
  }
  settings.checkpoint_interval = options.interval("checkpointFreq", "-5", settings.steps);
  read_outputs(options, settings);
  settings.energies = read_energies(options, settings);

  settings.precision = to_lower(options.text("precision").value_or(settings.precision));
  if (settings.precision != "single" && settings.precision != "mixed" && settings.precision != "double") {
    options.refuse("precision", "single, mixed or double");
  }
  settings.disable_pme_stream = options.flag("DisablePmeStream");
  settings.blocking_sync = options.flag("UseBlockingSync");
  settings.disable_fast_path = options.flag("disableFastPath").value_or(false);
  settings.minimization = read_minimization(options);

  settings.force_tolerance = options.real("forceTolerance").value_or(settings.force_tolerance);
  settings.energy_tolerance = options.real("energyTolerance").value_or(settings.energy_tolerance);
  settings.max_retries = options.whole("maxRetriesFromLastCheckpoint").value_or(settings.max_retries);
  settings.test_checkpoints = !options.flag("disableCheckpointStateTests").value_or(false);
  settings.warnings = options.skipped();
  return settings;
}

std::string without_minimization(std::string_view bytes, std::string_view file_name) {
  std::string text;
  FunctionSink sink([&](std::string_view more) { text += more; });
  XmlWriter writer(sink);
  writer.open(0, "config");
  for (const config::OptionEntry& entry : config::parse_option_file(bytes, file_name).options) {
    if (!to_lower(entry.name).starts_with("minimize")) {
      writer.open(1, entry.name);
      writer.attribute("v", entry.value);
    }
  }
  writer.finish();
  return text;
}

}  // namespace pleat::unitfile

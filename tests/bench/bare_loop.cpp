// bare_loop INPUTS --plugins DIR --platform NAME --seconds N [--settle]
// Times Integrator::step(250) and nothing else, and prints ns/day: once as OpenMM runs by default, and on a
// GPU once more with DisablePmeStream, and then the share of the time that goes on pauses between steps.
// --settle first minimises and warms up the state, and writes it back.
#include <algorithm>
#include <fstream>

#include <OpenMM.h>

#include "pleat/base/arguments.h"
#include "pleat/base/files.h"

namespace {

using namespace pleat;
using Properties = std::map<std::string, std::string>;
using Clock = std::chrono::steady_clock;

constexpr int kSlice = 250;

template <typename Object>
std::unique_ptr<Object> load(const fs::path& path) {
  std::ifstream file(path);
  if (!file) {
    throw Error("cannot open {}", path.string());
  }
  return std::unique_ptr<Object>(OpenMM::XmlSerializer::deserialize<Object>(file));
}

struct Inputs {
  fs::path folder;
  std::unique_ptr<OpenMM::System> system = load<OpenMM::System>(folder / "system.xml");
  std::unique_ptr<OpenMM::State> state = load<OpenMM::State>(folder / "state.xml");
};

struct Simulation {
  Simulation(const Inputs& inputs, OpenMM::Platform& platform, const Properties& properties)
      : integrator(load<OpenMM::Integrator>(inputs.folder / "integrator.xml")),
        context(*inputs.system, *integrator, platform, properties) {
    context.setState(*inputs.state);
  }

  std::unique_ptr<OpenMM::Integrator> integrator;
  OpenMM::Context context;
};

void settle(Inputs& inputs, Simulation& simulation) {
  OpenMM::LocalEnergyMinimizer::minimize(simulation.context, 100, 500);
  simulation.context.setVelocitiesToTemperature(300, 1);
  simulation.integrator->step(4 * kSlice);
  simulation.context.setTime(0);
  *inputs.state = simulation.context.getState(OpenMM::State::Positions | OpenMM::State::Velocities);
  std::ofstream file(inputs.folder / "state.xml");
  OpenMM::XmlSerializer::serialize(inputs.state.get(), "State", file);
}

double ns_per_day(Simulation& simulation, std::chrono::seconds duration) {
  // Asking for the energy waits until the device has finished.
  const auto time_ps = [&] { return simulation.context.getState(OpenMM::State::Energy).getTime(); };
  simulation.integrator->step(2 * kSlice);
  const double start_ps = time_ps();
  const Clock::time_point start = Clock::now();
  while (Clock::now() - start < duration) {
    simulation.integrator->step(kSlice);
  }
  const double ns = (time_ps() - start_ps) / 1000;
  return ns * (std::chrono::days(1) / std::chrono::duration<double>(Clock::now() - start));
}

/// Every few hundred steps OpenMM sorts the atoms on the host, while the device has nothing to do.
double share_of_pauses(Simulation& simulation) {
  std::vector<Clock::duration> times;
  Clock::duration total{};
  for (int step = 0; step < 4 * kSlice; ++step) {
    const Clock::time_point start = Clock::now();
    simulation.integrator->step(1);
    total += times.emplace_back(Clock::now() - start);
  }
  std::ranges::sort(times);
  const Clock::duration median = times[times.size() / 2];
  std::chrono::duration<double> paused{};
  for (const Clock::duration time : times) {
    paused += time > 3 * median ? time - median : Clock::duration{};
  }
  return paused / total;
}

int run(Arguments arguments) {
  OpenMM::Platform::loadPluginsFromDirectory(arguments.required_option("--plugins"));
  const std::string name = arguments.required_option("--platform");
  const std::chrono::seconds duration(arguments.integer_option("--seconds", 1, 3600).value_or(10));
  const bool settling = arguments.flag("--settle");
  Inputs inputs{arguments.required_word("INPUTS")};
  arguments.finish();

  OpenMM::Platform& platform = OpenMM::Platform::getPlatformByName(name);
  Properties properties = name == "CPU" ? Properties{{"Threads", "1"}} : Properties{{"Precision", "mixed"}};
  Simulation usual(inputs, platform, properties);
  if (settling) {
    settle(inputs, usual);
  }
  fmt::print("{}\n", ns_per_day(usual, duration));
  if (name != "CPU") {
    const double paused = share_of_pauses(usual);
    properties["DisablePmeStream"] = "true";
    Simulation without_stream(inputs, platform, properties);
    fmt::print("{}\n{}\n", ns_per_day(without_stream, (duration + std::chrono::seconds(2)) / 3), paused);
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  return run_program("bare_loop", [&] { return run({argc, argv}); });
}

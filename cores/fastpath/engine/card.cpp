#include "engine/card.h"

#include <cstdlib>
#include <future>
#include <numeric>

#include <fmt/core.h>

#include "cuda/compiler.h"
#include "model/code_writer.h"

namespace pleat::fast {
namespace {

constexpr int kGroupThreads = 64;

std::string integration_source(const SimulationModel& model, Precision precision) {
  return fmt::format(R"(using Mixed = {};
constexpr int kVariables = {}, kGroupThreads = {};
#include "freedom.cuh"
namespace pleat::fast {{
{}{}}}
#include "integrate.cu"
)",
                     precision == Precision::kMixed ? "double" : "float", model.program.variables,
                     kGroupThreads, model.groups.source, model.program.source);
}

std::vector<LaunchPlan> plans_for(const Device& device, const Pme& pme) {
  // On a shared card, the plan that is fastest for one unit lowers the total of all.
  if (std::getenv("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE") != nullptr) {
    return {LaunchPlan{}};
  }
  std::vector<LaunchPlan> plans;
  for (const PlaneBlocks& planes : pme.choices()) {
    plans.push_back({planes});
    if (device.architecture() >= 90) {
      plans.insert(plans.end(), {{planes, EarlyStart::kSerial}, {planes, EarlyStart::kAll}});
    }
  }
  return plans;
}

}  // namespace

Card::Modules Card::compile_modules(Device& device, const SimulationModel& model, const PmePlan& plan,
                                    Precision precision) {
  const std::string common =
      fmt::format("constexpr float kCutoff = {}F;\nconstexpr double kAlpha = {};\n",
                  literal(static_cast<float>(model.nonbonded.cutoff)), literal(model.nonbonded.alpha));
  std::vector<std::future<std::string>> images;
  for (const std::string& source :
       {PairForces::list_source(), PairForces::pair_source(model.nonbonded), plan.source(),
        BondedForces::source(model) + GroupedForces::source(model.interaction_groups),
        integration_source(model, precision)}) {
    images.push_back(std::async(std::launch::async, compile, common + source, device.architecture()));
  }
  const auto load = [&](int index) { return device.load(images[index].get()); };
  return {load(0), load(1), load(2), load(3), load(4)};
}

Card::Card(Device& device, const SimulationModel& model, Precision precision)
    : device_(device),
      arrays_{.atoms = static_cast<int>(model.masses.size())},
      plan_(model.nonbonded, device),
      modules_(compile_modules(device, model, plan_, precision)),
      pairs_(device, arrays_, model, modules_.list, modules_.pairs),
      pme_(device, arrays_, plan_, modules_.pme),
      bonded_(device, arrays_, model, modules_.bonded),
      grouped_(device, arrays_, model.interaction_groups, modules_.bonded),
      plans_(plans_for(device, pme_)),
      has_globals_(!model.formulas.globals().empty()),
      globals_(device.allocate<Values>(kLongestBatch)),
      derivatives_(device.allocate<double>(kMaxValues)),
      integrate_(Device::kernel(modules_.integration, "integrate", kGroupThreads)),
      export_vectors_(Device::kernel(modules_.integration, "export_vectors", 256)),
      import_vectors_(Device::kernel(modules_.integration, "import_vectors", 256)),
      finish_pass_(Device::kernel(modules_.list, "finish_pass", kWarp)),
      collect_energy_(Device::kernel(modules_.list, "collect_energy", kWarp)),
      log_energy_(Device::kernel(modules_.list, "log_energy", kWarp)),
      propose_volume_(Device::kernel(modules_.list, "propose_volume", kWarp)),
      judge_volume_(Device::kernel(modules_.list, "judge_volume", kWarp)) {
  allocate_state(model);
  write_control({.box = model.default_box,
                 .barostat = {.largest_move = volume(model.default_box) / 100},
                 .seed = model.seed});
}

void Card::allocate_state(const SimulationModel& model) {
  const std::size_t atoms = model.masses.size();
  arrays_.control = device_.allocate<Control>(1);
  arrays_.alarm = device_.allocate_flag();
  arrays_.sums = device_.allocate<double>(kSums * kWarp);
  arrays_.energy_log = device_.allocate<EnergyLog>(1);
  arrays_.system_indices = device_.allocate(model.groups.system_indices);
  in_system_order_ = device_.allocate<Double3>(atoms);
  arrays_.positions = allocate_vectors();
  arrays_.velocities = allocate_vectors();
  arrays_.variables = allocate_vectors(model.program.variables);
  arrays_.constant_energy = model.nonbonded.constant_energy + model.bonded.constant_energy;
  arrays_.volume_energy = model.nonbonded.volume_energy;

  std::vector<double> inverse_masses(atoms);
  std::ranges::transform(model.masses, inverse_masses.begin(),
                         [](double mass) { return mass == 0 ? 0 : 1 / mass; });
  arrays_.masses = device_.allocate(model.groups.reordered(model.masses));
  arrays_.inverse_masses = device_.allocate(model.groups.reordered(inverse_masses));
  arrays_.inverse_total_mass = 1 / std::accumulate(model.masses.begin(), model.masses.end(), 0.0);
  arrays_.group_rows = device_.allocate(model.groups.rows);
  arrays_.group_row_count = static_cast<int>(model.groups.rows.size());
  arrays_.group_parameters = device_.allocate(model.groups.parameters);
  arrays_.anchors = device_.allocate<Double3>(model.groups.parameters.size());

  std::vector<int> molecule_of(atoms);
  std::vector<int> sizes;
  for (const std::vector<int>& molecule : model.molecules) {
    for (const int atom : molecule) {
      molecule_of.at(atom) = static_cast<int>(sizes.size());
    }
    sizes.push_back(static_cast<int>(molecule.size()));
  }
  arrays_.molecules = device_.allocate(model.groups.reordered(molecule_of));
  arrays_.molecule_sizes = device_.allocate(sizes);
  arrays_.molecule_count = static_cast<int>(sizes.size());
  arrays_.centres = device_.allocate<Double3>(sizes.size());
  arrays_.saved_positions = allocate_vectors();
}

VectorArray Card::allocate_vectors(int arrays) {
  return {device_.allocate<double>(std::size_t{3} * arrays * arrays_.atoms), arrays_.atoms};
}

void Card::read_vectors(const VectorArray& from, Double3* to) {
  device_.launch(export_vectors_, Lane::kMain, export_vectors_.blocks_for(arrays_.atoms), arrays_, from,
                 in_system_order_);
  device_.download(to, in_system_order_, arrays_.atoms);
}

void Card::write_vectors(const VectorArray& to, const Double3* from) {
  device_.upload(in_system_order_, from, arrays_.atoms);
  device_.launch(import_vectors_, Lane::kMain, import_vectors_.blocks_for(arrays_.atoms), arrays_, to,
                 in_system_order_);
}

Control Card::read_control() {
  Control control{};
  device_.download(&control, arrays_.control, 1);
  return control;
}

void Card::write_control(const Control& control) {
  device_.upload(arrays_.control, &control, 1);
  *arrays_.alarm = control.halted;
}

std::vector<double> Card::read_energies(std::size_t count) {
  const auto log = std::make_unique<EnergyLog>();
  device_.download(log.get(), arrays_.energy_log, 1);
  std::vector<double> energies;
  for (; count > 0; --count) {
    energies.push_back(log->energies[(log->count - count) % kLoggedEnergies]);
  }
  return energies;
}

Values Card::take_derivatives() {
  Values derivatives{};
  device_.download(derivatives.at, derivatives_, kMaxValues);
  device_.clear(derivatives_, kMaxValues);
  return derivatives;
}

void Card::discard_evaluation() {
  pairs_.clear();
  device_.clear(arrays_.sums + kPotentialSum * kWarp, kWarp);
  device_.clear(derivatives_, kMaxValues);
}

void Card::load_globals(const std::vector<Stage>& batch) {
  std::vector<Values> globals;
  for (const Stage& stage : batch) {
    if (const auto* evaluation = std::get_if<Evaluation>(&stage); has_globals_ && evaluation != nullptr) {
      globals.push_back(evaluation->globals);
    }
  }
  if (globals != loaded_globals_) {
    device_.send(globals_, globals);
    loaded_globals_ = std::move(globals);
  }
}

void Card::launch(const std::vector<Stage>& batch, const LaunchPlan& plan) {
  arrays_.globals = globals_;
  plane_blocks_ = plan.planes;
  device_.set_early_start(plan.early_start);
  for (const Stage& stage : batch) {
    std::visit([this](const auto& each) { run(each); }, stage);
  }
  device_.set_early_start(EarlyStart::kNone);
}

void Card::run(const Pass& pass) {
  device_.launch(integrate_, Lane::kMain, integrate_.blocks_for(arrays_.group_row_count * kWarp), arrays_,
                 pass);
}

void Card::run(const Evaluation& evaluation) {
  if (evaluation.rebuilds) {
    pairs_.sort(RebuildReason::kScheduled);
  }
  arrays_.derivatives = evaluation.with_derivatives ? derivatives_ : nullptr;
  pairs_.apply_offsets(evaluation.with_energy);
  device_.fork();
  pme_.evaluate(evaluation.with_energy, plane_blocks_);
  bonded_.evaluate(evaluation.with_energy);
  grouped_.evaluate(evaluation.with_energy);
  if (evaluation.rebuilds) {
    pairs_.search();
  }
  pairs_.evaluate(evaluation.with_energy);
  device_.join();
  if (evaluation.with_energy) {
    device_.launch(collect_energy_, Lane::kMain, 1, arrays_);
  }
  ++arrays_.globals;
}

void Card::run(const Rebuild& rebuild) {
  pairs_.sort(rebuild.reason);
  pairs_.search();
}

void Card::run(const PassEnd& /*end*/) {
  device_.launch(finish_pass_, Lane::kMain, 1, arrays_);
}

void Card::run(const EnergyReading& /*reading*/) {
  device_.launch(log_energy_, Lane::kMain, 1, arrays_);
}

void Card::run(const VolumeProposal& /*proposal*/) {
  device_.launch(propose_volume_, Lane::kMain, 1, arrays_);
}

void Card::run(const VolumeVerdict& verdict) {
  device_.launch(judge_volume_, Lane::kMain, 1, arrays_, verdict.bath);
}

}  // namespace pleat::fast

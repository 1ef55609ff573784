#include "engine/engine.h"

#include <algorithm>
#include <istream>
#include <numeric>
#include <ostream>

namespace pleat::fast {
namespace {

static_assert(sizeof(OpenMM::Vec3) == sizeof(Double3));

/// Raise it with any change to `Saved`, to what it holds, or to what follows it.
constexpr int kCheckpointFormat = 2;

/// A longer life needs a wider list, and a shorter one more searches.
constexpr double kListLifePs = 0.04;
constexpr int kLongestListLife = 50;

/// About how far the fastest atom of warm water gets in that time, in nm. The card soon learns better.
double likely_move(double ps) {
  return 0.14 * std::pow(ps / 0.036, 0.7);
}

/// In steps. A list is used for the positions that it was built from, and for those of one step fewer.
int choose_list_life(double step_ps, double room) {
  auto life = static_cast<int>(std::clamp<double>(std::round(kListLifePs / step_ps), 1, kLongestListLife));
  while (life > 1 && 2.5 * likely_move((life - 1) * step_ps) > room) {
    --life;
  }
  return life;
}

struct Saved {
  int format;
  int atoms;
  int has_list;
  Scheduler::State schedule;
  Control control;
};

template <typename Element>
void write_array(std::ostream& stream, Device& device, const Element* array, std::size_t count) {
  std::vector<Element> values(count);
  device.download(values.data(), array, count);
  stream.write(reinterpret_cast<const char*>(values.data()),
               static_cast<std::streamsize>(count * sizeof(Element)));
}

template <typename Element>
void read_array(std::istream& stream, Device& device, Element* array, std::size_t count) {
  std::vector<Element> values(count);
  if (!stream.read(reinterpret_cast<char*>(values.data()),
                   static_cast<std::streamsize>(count * sizeof(Element)))) {
    throw OpenMM::OpenMMException("The checkpoint is cut short");
  }
  device.upload(array, values.data(), count);
}

}  // namespace

Engine::Engine(const SimulationModel& model, int device_index, Precision precision)
    : atoms_(model.masses.size()),
      cutoff_(model.nonbonded.cutoff),
      program_(model.program),
      derivatives_(model.formulas.derivatives()),
      device_(device_index) {
  if (device_.architecture() < 75) {
    lack("kernels for cards below compute capability 7.5");
  }
  const Device::Scope scope(device_);
  card_ = std::make_unique<Card>(device_, model, precision);
  queue_ = std::make_unique<StageQueue>(device_, *card_);
  stored_forces_ = card_->allocate_vectors();
  observed_forces_ = card_->allocate_vectors();
  spare_references_ = device_.allocate<Reference>(atoms_);
  scheduler_ = std::make_unique<Scheduler>(
      model, stored_forces_, [this](const Stage& stage) { queue_->push(stage); },
      [this](const Computation& computation, Globals& globals) {
        late_.note(computation, globals);
        if (late_.noted() == kLoggedEnergies) {
          complete(globals);
        }
      });
}

Engine::~Engine() = default;

template <typename Work>
void Engine::guarded(const Work& work) {
  try {
    work();
  } catch (...) {
    scheduler_->abandon();
    late_.forget();
    throw;
  }
}

void Engine::step(StepInputs& inputs) {
  ensure_list(inputs);
  guarded([&] { scheduler_->step(inputs); });
}

void Engine::complete(Globals& globals) {
  if (late_.noted() > 0) {
    guarded([&] {
      queue_->finish();
      const Device::Scope scope(device_);
      late_.work_out(card_->read_energies(late_.energies_needed()), globals);
    });
  }
}

void Engine::finish() {
  guarded([&] {
    scheduler_->flush();
    queue_->finish();
  });
}

void Engine::run_now(const Pass& pass) {
  finish();
  queue_->push(pass);
  finish();
}

void Engine::invalidate() {
  finish();
  const Device::Scope scope(device_);
  has_list_ = false;
  scheduler_->state().forces = Scheduler::Forces::kStale;
  // Nothing remains of a failure either.
  Control control = card_->read_control();
  control.halted = control.has_momentum = 0;
  control.evaluations = 0;
  control.fault = Fault::kNone;
  card_->write_control(control);
  card_->discard_evaluation();
  device_.clear(card_->arrays().sums, kSums * kWarp);
  device_.clear(card_->arrays().centres, card_->arrays().molecule_count);
}

void Engine::ensure_list(const StepInputs& inputs) {
  if (has_list_) {
    return;
  }
  finish();
  const Device::Scope scope(device_);
  Control control = card_->read_control();
  const double step_ps = std::abs(inputs.globals.at("dt"));
  Scheduler::State& schedule = scheduler_->state();
  schedule.list_life = choose_list_life(step_ps, room_for_buffer(control.box, cutoff_));
  schedule.list_age = 0;
  control.list.usual_move = static_cast<float>(likely_move((schedule.list_life - 1) * step_ps));
  card_->write_control(control);
  queue_->push(Pass{.sets_references = true});
  queue_->push(Rebuild{RebuildReason::kFirst});
  has_list_ = true;
}

Box Engine::box() {
  finish();
  const Device::Scope scope(device_);
  return card_->read_control().box;
}

double Engine::list_radius() {
  finish();
  const Device::Scope scope(device_);
  return card_->read_control().list.radius;
}

void Engine::set_box(const Box& box) {
  invalidate();
  const Device::Scope scope(device_);
  device_.upload(&card_->arrays().control->box, &box, 1);
}

Engine::Vectors Engine::download(const VectorArray& array) {
  finish();
  const Device::Scope scope(device_);
  Vectors values(atoms_);
  card_->read_vectors(array, reinterpret_cast<Double3*>(values.data()));
  return values;
}

void Engine::upload(const VectorArray& array, const Vectors& values) {
  if (values.size() != atoms_) {
    throw OpenMM::OpenMMException(
        fmt::format("There are {} vectors for {} particles", values.size(), atoms_));
  }
  finish();
  const Device::Scope scope(device_);
  card_->write_vectors(array, reinterpret_cast<const Double3*>(values.data()));
}

Engine::Vectors Engine::positions() {
  return download(card_->arrays().positions);
}

void Engine::set_positions(const Vectors& positions) {
  invalidate();
  upload(card_->arrays().positions, positions);
}

Engine::Vectors Engine::velocities() {
  return download(card_->arrays().velocities);
}

void Engine::set_velocities(const Vectors& velocities) {
  upload(card_->arrays().velocities, velocities);
}

Engine::Vectors Engine::variable(int index) {
  return download(card_->arrays().variables.later(index));
}

void Engine::set_variable(int index, const Vectors& values) {
  upload(card_->arrays().variables.later(index), values);
}

BarostatProgress Engine::barostat() {
  finish();
  const Device::Scope scope(device_);
  const BarostatState state = card_->read_control().barostat;
  return {scheduler_->state().updates_since_move, {{state.largest_move, state.attempted, state.accepted}}};
}

void Engine::set_barostat(const BarostatProgress& progress) {
  finish();
  const Device::Scope scope(device_);
  Control control = card_->read_control();
  const BarostatProgress::Moves& moves = progress.moves.at(0);
  control.barostat.largest_move = moves.size;
  control.barostat.attempted = moves.attempted;
  control.barostat.accepted = moves.accepted;
  card_->write_control(control);
  scheduler_->state().updates_since_move = progress.steps;
}

void Engine::constrain_positions() {
  invalidate();
  run_now({.count = 1, .operations = {kConstrainPositions}, .stores_positions = true});
}

void Engine::constrain_velocities() {
  run_now({.count = 1, .operations = {kConstrainVelocities}, .stores_velocities = true});
}

void Engine::place_virtual_sites() {
  invalidate();
  run_now({.stores_positions = true});
}

double Engine::observe(Evaluation evaluation, const StepInputs& inputs) {
  ensure_list(inputs);
  finish();
  const Device::Scope scope(device_);
  const Control before = card_->read_control();
  const long long rebuilds = counts().early_rebuilds + counts().overflows;
  device_.copy(spare_references_, card_->arrays().references, atoms_);
  queue_->push(Pass{.publishes = true});
  evaluation.globals = scheduler_->force_globals(inputs);
  queue_->push(evaluation);
  queue_->push(Pass{.source = ForceSource::kEvaluated, .forces = observed_forces_, .stores_forces = true});
  finish();
  const double energy = card_->read_control().energy;
  // The steps go on with the list that they would have had.
  card_->write_control(before);
  if (counts().early_rebuilds + counts().overflows != rebuilds) {
    device_.copy(card_->arrays().references, spare_references_, atoms_);
    queue_->push(Rebuild{RebuildReason::kRepeat});
  }
  return energy;
}

Engine::Vectors Engine::forces(const StepInputs& inputs) {
  observe({}, inputs);
  return download(observed_forces_);
}

double Engine::potential_energy(const StepInputs& inputs) {
  return observe({.with_energy = true}, inputs);
}

Globals Engine::energy_derivatives(const StepInputs& inputs) {
  Globals result;
  if (!derivatives_.empty()) {
    observe({.with_energy = true, .with_derivatives = true}, inputs);
    const Device::Scope scope(device_);
    const Values sums = card_->take_derivatives();
    for (const auto& [name, number] : derivatives_) {
      result[name] = sums.at[number];
    }
  }
  return result;
}

double Engine::kinetic_energy(const StepInputs& inputs) {
  Pass pass{.values = program_.evaluate(inputs.globals), .sums_kinetic_energy = true};
  if (program_.kinetic_energy_reads_forces) {
    observe({}, inputs);
    pass.source = ForceSource::kStored;
    pass.forces = observed_forces_;
  }
  for (const Action& action : program_.before_kinetic_energy) {
    pass.operations[pass.count++] = action.operation;
  }
  run_now(pass);
  const Device::Scope scope(device_);
  std::array<double, kWarp> bins{};
  double* const sum = card_->arrays().sums + kKineticSum * kWarp;
  device_.download(bins.data(), sum, bins.size());
  device_.clear(sum, bins.size());
  return std::accumulate(bins.begin(), bins.end(), 0.0);
}

void Engine::save(std::ostream& stream) {
  finish();
  const Device::Scope scope(device_);
  const Arrays& arrays = card_->arrays();
  const Saved saved{kCheckpointFormat, arrays.atoms, has_list_ ? 1 : 0, scheduler_->state(),
                    card_->read_control()};
  stream.write(reinterpret_cast<const char*>(&saved), sizeof saved);
  write_array(stream, device_, arrays.positions.data, 3 * atoms_);
  write_array(stream, device_, arrays.velocities.data, 3 * atoms_);
  write_array(stream, device_, arrays.references, atoms_);
  write_array(stream, device_, stored_forces_.data,
              saved.schedule.forces == Scheduler::Forces::kStale ? 0 : 3 * atoms_);
}

void Engine::load(std::istream& stream) {
  Saved saved{};
  stream.read(reinterpret_cast<char*>(&saved), sizeof saved);
  if (!stream || saved.format != kCheckpointFormat || std::cmp_not_equal(saved.atoms, atoms_)) {
    throw OpenMM::OpenMMException(
        "The checkpoint was made for another system, or by another version of the fast path");
  }
  invalidate();
  const Device::Scope scope(device_);
  const Arrays& arrays = card_->arrays();
  read_array(stream, device_, arrays.positions.data, 3 * atoms_);
  read_array(stream, device_, arrays.velocities.data, 3 * atoms_);
  read_array(stream, device_, arrays.references, atoms_);
  read_array(stream, device_, stored_forces_.data,
             saved.schedule.forces == Scheduler::Forces::kStale ? 0 : 3 * atoms_);
  card_->write_control(saved.control);
  scheduler_->state() = saved.schedule;
  has_list_ = saved.has_list != 0;
  if (has_list_) {
    queue_->push(Rebuild{RebuildReason::kRepeat});
  }
}

}  // namespace pleat::fast

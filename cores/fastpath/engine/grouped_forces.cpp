#include "engine/grouped_forces.h"

#include "pleat/base/text.h"

namespace pleat::fast {
namespace {

/// They share about 35 columns.
constexpr int kSeekerWarps = 16;
constexpr int kGroupedThreads = 128;

}  // namespace

std::string GroupedForces::source(const InteractionGroups& groups) {
  return fmt::format(R"(namespace pleat::fast {{
{}using GroupedForces = Kinds<{}>;
constexpr int kSeekerWarps = {};
}}
#include "interaction_groups.cu"
)",
                     groups.source, join(groups.kinds, ", "), kSeekerWarps);
}

GroupedForces::GroupedForces(Device& device, Arrays& arrays, const InteractionGroups& groups, CUmodule module)
    : device_(device),
      arrays_(arrays),
      seekers_(groups.seekers.size()),
      forces_(Device::kernel(module, "grouped_forces", kGroupedThreads)),
      correction_(Device::kernel(module, "long_range_correction", kGroupedThreads)) {
  forces_.early_from = correction_.early_from = EarlyStart::kAll;
  arrays.grouped_atoms = device.allocate(groups.atoms);
  arrays.grouped_parameters = device.allocate(groups.parameters);
  arrays.seekers = device.allocate(groups.seekers);
  arrays.seeker_exclusions = device.allocate(groups.exclusions);
  arrays.pair_classes = device.allocate(groups.classes);
  arrays.pair_class_count = static_cast<int>(groups.classes.size());
  arrays.quadrature = device.allocate(groups.quadrature);
}

void GroupedForces::evaluate(bool with_energy) {
  device_.launch(forces_, Lane::kBonded, forces_.blocks_for(seekers_ * kSeekerWarps * kWarp), arrays_,
                 with_energy);
  if (with_energy) {
    device_.launch(correction_, Lane::kBonded, correction_.blocks_for(arrays_.pair_class_count * kWarp),
                   arrays_);
  }
}

}  // namespace pleat::fast

#include "engine/bonded_forces.h"

#include "pleat/base/text.h"

#include "model/ewald_fit.h"
#include "model/patches.h"

namespace pleat::fast {

std::string BondedForces::source(const SimulationModel& model) {
  const Bonded& bonded = model.bonded;
  std::vector<std::string> terms;
  std::vector<std::string> centroids;
  std::ranges::transform(bonded.lists, std::back_inserter(terms), &TermList::kind);
  std::ranges::transform(bonded.centroids, std::back_inserter(centroids),
                         [](const CentroidList& list) { return list.terms.kind; });
  return fmt::format(R"({}#include "terms.cuh"
namespace pleat::fast {{
{}using TermKinds = Kinds<{}>;
using CentroidKinds = Kinds<{}>;
}}
#include "bonded.cu"
)",
                     ewald_source(model.nonbonded), model.formulas.source(), join(terms, ", "),
                     join(centroids, ", "));
}

BondedForces::BondedForces(Device& device, Arrays& arrays, const SimulationModel& model, CUmodule module)
    : device_(device),
      arrays_(arrays),
      forces_(Device::kernel(module, "bonded_forces", kPatchAtoms)),
      energy_(Device::kernel(module, "bonded_energy", kPatchAtoms)),
      centroids_(Device::kernel(module, "centroid_forces", kPatchAtoms)) {
  forces_.early_from = energy_.early_from = centroids_.early_from = EarlyStart::kAll;
  const PatchLayout layout = make_patches(model.bonded, model.groups.kernel_indices);
  patches_ = static_cast<int>(layout.patches.size());
  centroid_bonds_ = static_cast<int>(layout.centroid_rows.size());
  arrays.patches = device.allocate(layout.patches);
  arrays.patch_atoms = device.allocate(layout.atoms);
  arrays.term_rows = device.allocate(layout.rows);
  arrays.centroid_rows = device.allocate(layout.centroid_rows);
  arrays.term_words = device.allocate(layout.words);
  arrays.term_tables = device.allocate(model.bonded.tables);
}

void BondedForces::evaluate(bool with_energy) {
  device_.launch(centroids_, Lane::kBonded, centroid_bonds_, arrays_, with_energy);
  device_.launch(with_energy ? energy_ : forces_, Lane::kBonded, patches_, arrays_);
}

}  // namespace pleat::fast

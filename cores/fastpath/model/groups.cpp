#include "model/groups.h"

#include <algorithm>
#include <map>
#include <numeric>

#include <openmm/VirtualSite.h>

#include "support.h"

namespace pleat::fast {
namespace {

constexpr std::size_t kMostGroupConstraints = 8;
constexpr std::size_t kMostGroupAtoms = 14;
constexpr std::size_t kMostShapes = 24;

struct Constraint {
  int first = 0, second = 0;
  double length = 0;

  auto operator<=>(const Constraint&) const = default;
};

struct Group {
  std::vector<int> atoms;
  std::vector<Constraint> constraints;
};

std::vector<int> parents_of(const OpenMM::System& system, int atom) {
  std::vector<int> parents;
  for (int i = 0; system.isVirtualSite(atom) && i < system.getVirtualSite(atom).getNumParticles(); ++i) {
    parents.push_back(system.getVirtualSite(atom).getParticle(i));
  }
  return parents;
}

std::vector<Group> find_groups(const OpenMM::System& system) {
  std::vector<int> leaders(system.getNumParticles());
  std::iota(leaders.begin(), leaders.end(), 0);
  const auto leader = [&](int atom) {
    while (leaders.at(atom) != atom) {
      atom = leaders[atom] = leaders[leaders[atom]];
    }
    return atom;
  };
  const auto unite = [&](int one, int other) {
    const auto [low, high] = std::minmax({leader(one), leader(other)});
    leaders[high] = low;
  };
  std::vector<Constraint> constraints;
  for (int i = 0; i < system.getNumConstraints(); ++i) {
    Constraint constraint;
    system.getConstraintParameters(i, constraint.first, constraint.second, constraint.length);
    // OpenMM ignores one between fixed atoms, and has refused one with a single fixed end.
    if (system.getParticleMass(constraint.first) != 0) {
      unite(constraint.first, constraint.second);
      constraints.push_back(constraint);
    }
  }
  for (int atom = 0; atom < system.getNumParticles(); ++atom) {
    for (const int parent : parents_of(system, atom)) {
      unite(atom, parent);
    }
  }
  std::vector<Group> groups(leaders.size());
  for (int atom = 0; atom < system.getNumParticles(); ++atom) {
    groups[leader(atom)].atoms.push_back(atom);
  }
  for (const Constraint& constraint : constraints) {
    groups[leader(constraint.first)].constraints.push_back(constraint);
  }
  std::erase_if(groups, [](const Group& group) { return group.atoms.empty(); });
  return groups;
}

/// How many sites lie between this one and real atoms, itself included.
int depth_of(const OpenMM::System& system, int atom, std::size_t limit = kMostGroupAtoms) {
  if (limit == 0) {
    throw OpenMM::OpenMMException("Virtual site definitions are circular");
  }
  int depth = 0;
  for (const int parent : parents_of(system, atom)) {
    depth = std::max(depth, 1 + depth_of(system, parent, limit - 1));
  }
  return depth;
}

/// Puts the atoms in the kernel's order, in which groups that are alike get the same shape.
void arrange(const OpenMM::System& system, Group& group) {
  if (group.constraints.size() > kMostGroupConstraints) {
    lack("more than {} coupled constraints, and this system has {} together", kMostGroupConstraints,
         group.constraints.size());
  }
  if (group.atoms.size() > kMostGroupAtoms) {
    lack("more than {} atoms tied together by constraints and virtual sites", kMostGroupAtoms);
  }
  std::ranges::sort(group.atoms, {}, [&](int atom) {
    const auto touches = [atom](const Constraint& each) { return each.first == atom || each.second == atom; };
    return std::tuple(depth_of(system, atom), system.getParticleMass(atom) == 0,
                      -std::ranges::count_if(group.constraints, touches), atom);
  });
}

/// Returns the name of the kernel's template for the site, and appends its weights.
std::string read_site(const OpenMM::VirtualSite& site, std::vector<double>& parameters) {
  if (const auto* two = dynamic_cast<const OpenMM::TwoParticleAverageSite*>(&site)) {
    parameters.insert(parameters.end(), {two->getWeight(0), two->getWeight(1)});
    return "AverageSite";
  }
  if (const auto* three = dynamic_cast<const OpenMM::ThreeParticleAverageSite*>(&site)) {
    parameters.insert(parameters.end(), {three->getWeight(0), three->getWeight(1), three->getWeight(2)});
    return "AverageSite";
  }
  if (const auto* out = dynamic_cast<const OpenMM::OutOfPlaneSite*>(&site)) {
    parameters.insert(parameters.end(), {out->getWeight12(), out->getWeight13(), out->getWeightCross()});
    return "OutOfPlaneSite";
  }
  const auto* local = dynamic_cast<const OpenMM::LocalCoordinatesSite*>(&site);
  if (local == nullptr) {
    lack("SymmetrySite");
  }
  const OpenMM::Vec3& position = local->getLocalPosition();
  parameters.insert(parameters.end(), {position[0], position[1], position[2]});
  std::array<std::vector<double>, 3> weights;
  local->getOriginWeights(weights[0]);
  local->getXWeights(weights[1]);
  local->getYWeights(weights[2]);
  for (const std::vector<double>& each : weights) {
    parameters.insert(parameters.end(), each.begin(), each.end());
  }
  return "LocalSite";
}

struct Instance {
  std::vector<int> atoms;
  std::vector<double> parameters;
};

/// Returns the members of the shape's type.
std::string describe(const OpenMM::System& system, Group group, Instance& instance) {
  arrange(system, group);
  const auto place = [&](int atom) {
    return static_cast<int>(std::ranges::find(group.atoms, atom) - group.atoms.begin());
  };
  for (Constraint& constraint : group.constraints) {
    std::tie(constraint.first, constraint.second) =
        std::minmax({place(constraint.first), place(constraint.second)});
  }
  std::ranges::sort(group.constraints);
  std::string links;
  for (const Constraint& constraint : group.constraints) {
    if (const std::string link = fmt::format("{{{}, {}}}, ", constraint.first, constraint.second);
        links.ends_with(link)) {
      lack("two constraints between the same atoms");
    } else {
      links += link;
    }
    instance.parameters.push_back(constraint.length * constraint.length);
  }
  std::string sites;
  for (const int atom : group.atoms) {
    if (system.isVirtualSite(atom)) {
      const std::size_t first = instance.parameters.size();
      sites += fmt::format("{}{}<{}, {}", sites.empty() ? "" : ", ",
                           read_site(system.getVirtualSite(atom), instance.parameters), first, place(atom));
      for (const int parent : parents_of(system, atom)) {
        sites += fmt::format(", {}", place(parent));
      }
      sites += ">";
    }
  }
  instance.atoms = group.atoms;
  const auto moving =
      std::ranges::count_if(group.atoms, [&](int atom) { return system.getParticleMass(atom) != 0; });
  return fmt::format(R"(  static constexpr int kConstraints = {}, kAtoms = {}, kMoving = {};
  static constexpr Link link(int index) {{
    constexpr Link kAll[] = {{{}{{}}}};
    return kAll[index];
  }}
  using Sites = Kinds<{}>;
)",
                     group.constraints.size(), group.atoms.size(), moving, links, sites);
}

template <typename Element>
void interleave(std::span<const Instance> row, std::vector<Element> Instance::*member, std::size_t stride,
                std::vector<Element>& all) {
  const std::size_t first = all.size();
  all.resize(first + (row.front().*member).size() * stride);
  for (std::size_t lane = 0; lane < row.size(); ++lane) {
    for (std::size_t index = 0; const Element& element : row[lane].*member) {
      all[first + index++ * stride + lane] = element;
    }
  }
}

}  // namespace

GroupLayout make_groups(const OpenMM::System& system) {
  // Those with the most constraints come first, since they take longest.
  std::map<std::string, std::vector<Instance>, std::greater<>> shapes;
  for (Group& group : find_groups(system)) {
    Instance instance;
    const std::string shape = describe(system, std::move(group), instance);
    shapes[shape].push_back(std::move(instance));
  }
  if (shapes.size() > kMostShapes) {
    lack("more than {} different arrangements of constraints and virtual sites", kMostShapes);
  }
  GroupLayout layout;
  std::string names;
  for (int kind = 0; const auto& [members, instances] : shapes) {
    layout.source += fmt::format("struct Shape{} {{\n{}}};\n", kind, members);
    names += fmt::format("{}Shape{}", kind == 0 ? "" : ", ", kind);
    for (std::size_t first = 0; first < instances.size(); first += kWarp) {
      const auto row =
          std::span(instances).subspan(first, std::min<std::size_t>(kWarp, instances.size() - first));
      layout.rows.push_back({kind, static_cast<int>(row.size()),
                             static_cast<int>(layout.system_indices.size()),
                             static_cast<int>(layout.parameters.size())});
      interleave(row, &Instance::atoms, row.size(), layout.system_indices);
      interleave(row, &Instance::parameters, kWarp, layout.parameters);
    }
    ++kind;
  }
  layout.source += fmt::format("using Shapes = Kinds<{}>;\n", names);
  layout.kernel_indices.resize(layout.system_indices.size());
  for (int index = 0; const int atom : layout.system_indices) {
    layout.kernel_indices[atom] = index++;
  }
  return layout;
}

}  // namespace pleat::fast

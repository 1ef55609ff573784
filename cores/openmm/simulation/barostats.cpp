#include "barostats.h"

#include <algorithm>
#include <cmath>
#include <span>

#include <openmm/internal/ContextImpl.h>
#include <openmm/internal/MonteCarloAnisotropicBarostatImpl.h>
#include <openmm/internal/MonteCarloBarostatImpl.h>
#include <openmm/internal/MonteCarloFlexibleBarostatImpl.h>
#include <openmm/internal/MonteCarloMembraneBarostatImpl.h>

#include "fastpath/support.h"

namespace pleat::core {
namespace {

using fast::BarostatProgress;
using Isotropic = OpenMM::MonteCarloBarostatImpl;
using Anisotropic = OpenMM::MonteCarloAnisotropicBarostatImpl;
using Flexible = OpenMM::MonteCarloFlexibleBarostatImpl;
using Membrane = OpenMM::MonteCarloMembraneBarostatImpl;

// OpenMM keeps these numbers in private members and has no call that reaches them. An explicit instantiation
// may name a private member, and each one below defines an overload for its class. The core is built against
// the OpenMM that it ships with, so a member that is renamed stops the build.
OpenMM::ContextImpl& inside_of(OpenMM::Context& context);

template <auto Impl>
struct ContextAccess {
  friend OpenMM::ContextImpl& inside_of(OpenMM::Context& context) { return *(context.*Impl); }
};
template struct ContextAccess<&OpenMM::Context::impl>;

/// Each span has one element for each kind of move.
struct BarostatMembers {
  int& steps;
  std::span<double> move_size;
  std::span<int> attempted;
  std::span<int> accepted;
};

BarostatMembers members_of(Isotropic& barostat);
BarostatMembers members_of(Anisotropic& barostat);
BarostatMembers members_of(Flexible& barostat);
BarostatMembers members_of(Membrane& barostat);

template <typename Member>
auto as_span(Member& member) {
  if constexpr (std::is_array_v<Member>) {
    return std::span(member);
  } else {
    return std::span(&member, 1);
  }
}

template <typename Impl, auto Steps, auto Size, auto Attempted, auto Accepted>
struct BarostatAccess {
  friend BarostatMembers members_of(Impl& barostat) {
    return {barostat.*Steps, as_span(barostat.*Size), as_span(barostat.*Attempted),
            as_span(barostat.*Accepted)};
  }
};
template struct BarostatAccess<Isotropic, &Isotropic::step, &Isotropic::volumeScale, &Isotropic::numAttempted,
                               &Isotropic::numAccepted>;
template struct BarostatAccess<Anisotropic, &Anisotropic::step, &Anisotropic::volumeScale,
                               &Anisotropic::numAttempted, &Anisotropic::numAccepted>;
template struct BarostatAccess<Flexible, &Flexible::step, &Flexible::lengthScale, &Flexible::numAttempted,
                               &Flexible::numAccepted>;
template struct BarostatAccess<Membrane, &Membrane::step, &Membrane::volumeScale, &Membrane::numAttempted,
                               &Membrane::numAccepted>;

/// One of OpenMM's, behind the interface that the fast path's has.
class StockBarostat : public fast::Barostat {
 public:
  explicit StockBarostat(BarostatMembers members) : members_(members) {}

  BarostatProgress progress() override {
    BarostatProgress progress{members_.steps};
    for (std::size_t i = 0; i < members_.move_size.size(); ++i) {
      progress.moves.push_back({members_.move_size[i], members_.attempted[i], members_.accepted[i]});
    }
    return progress;
  }

  void set_progress(const BarostatProgress& progress) override {
    members_.steps = progress.steps;
    for (std::size_t i = 0; i < members_.move_size.size(); ++i) {
      members_.move_size[i] = progress.moves[i].size;
      members_.attempted[i] = progress.moves[i].attempted;
      members_.accepted[i] = progress.moves[i].accepted;
    }
  }

 private:
  BarostatMembers members_;
};

/// `visit` takes the barostat and its class's name.
template <typename Visit>
void for_each_barostat(OpenMM::Context& context, const Visit& visit) {
  for (OpenMM::ForceImpl* force : inside_of(context).getForceImpls()) {
    const auto call = [&](fast::Barostat& barostat) {
      const OpenMM::Force& owner = force->getOwner();
      visit(barostat, OpenMM::SerializationProxy::getProxy(typeid(owner)).getTypeName());
    };
    const auto call_stock = [&](auto* found) {
      if (found != nullptr) {
        StockBarostat stock(members_of(*found));
        call(stock);
      }
    };
    call_stock(dynamic_cast<Isotropic*>(force));
    call_stock(dynamic_cast<Anisotropic*>(force));
    call_stock(dynamic_cast<Flexible*>(force));
    call_stock(dynamic_cast<Membrane*>(force));
    if (auto* on_card = dynamic_cast<fast::Barostat*>(force)) {
      call(*on_card);
    }
  }
}

bool is_sound(const BarostatProgress& progress) {
  constexpr int kMostCount = 1 << 28;
  return progress.steps >= 0 && progress.steps < kMostCount &&
         std::ranges::all_of(progress.moves, [](const BarostatProgress::Moves& moves) {
           return std::isfinite(moves.size) && moves.size > 0 && moves.accepted >= 0 &&
                  moves.accepted <= moves.attempted && moves.attempted < kMostCount;
         });
}

}  // namespace

void save_barostats(OpenMM::Context& context, Node& carryover) {
  for_each_barostat(context, [&](fast::Barostat& barostat, const std::string& type) {
    const BarostatProgress progress = barostat.progress();
    Node& node = carryover.createChildNode(type).setIntProperty("steps", progress.steps);
    for (const BarostatProgress::Moves& moves : progress.moves) {
      node.createChildNode("Moves")
          .setDoubleProperty("moveSize", moves.size)
          .setIntProperty("attempted", moves.attempted)
          .setIntProperty("accepted", moves.accepted);
    }
  });
}

void restore_barostats(OpenMM::Context& context, const Node& carryover) {
  Node left = carryover;
  for_each_barostat(context, [&](fast::Barostat& barostat, const std::string& type) {
    const Node node = take_child(left, type);
    BarostatProgress saved{node.getIntProperty("steps", -1)};
    for (const Node& moves : node.getChildren()) {
      saved.moves.push_back({moves.getDoubleProperty("moveSize", 0), moves.getIntProperty("attempted", 0),
                             moves.getIntProperty("accepted", 0)});
    }
    if (is_sound(saved) && saved.moves.size() == barostat.progress().moves.size()) {
      barostat.set_progress(saved);
    }
  });
}

}  // namespace pleat::core

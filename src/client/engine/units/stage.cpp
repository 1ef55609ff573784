#include "pleat/base/overloaded.h"
#include "pleat/client/engine/state.h"

namespace pleat::engine {
namespace {

Delivery delivery_for(Departure departure) {
  return departure == Departure::kDump ? Delivery::kDumped : Delivery::kHandedBack;
}

}  // namespace

Stage to_stage(Phase phase, std::optional<Delivery> delivery, std::optional<Departure> departure) {
  if (phase == Phase::kSending && delivery) {
    return Sending{*delivery, departure};
  }
  return phase == Phase::kOffered       ? Stage(Offered{departure})
         : phase == Phase::kDownloading ? Stage(Downloading{departure})
                                        : Stage(Ready{departure});
}

std::optional<Delivery> UnitRecord::delivery() const {
  return std::visit(Overloaded{[](const Sending& sending) { return std::optional(sending.delivery); },
                               [](const auto& held) {
                                 return held.departure ? std::optional(delivery_for(*held.departure))
                                                       : std::nullopt;
                               }},
                    stage);
}

std::optional<Departure> UnitRecord::departure() const {
  return std::visit([](const auto& any) { return any.departure; }, stage);
}

void UnitRecord::depart(Departure departure) {
  stage = to_stage(phase(), delivery_for(departure), departure);
}

}  // namespace pleat::engine

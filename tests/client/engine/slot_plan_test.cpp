#include "pleat/client/engine/slot_plan.h"

#include "support/testing.h"

namespace pleat::engine {
namespace {

using testing::ElementsAre;

host::Gpu card(int bus) {
  return {.id = fmt::format("gpu:{:02}:00:00", bus),
          .name = "Card",
          .pci = fmt::format("0000:{:02x}:00.0", bus),
          .cuda = gpuapi::Device{}};
}

/// Each slot as "ID DEVICE", with "!" if it is unavailable and "~" if it is retiring.
std::vector<std::string> plan(const std::string& xml, const host::Inventory& inventory,
                              const std::map<SlotId, Slot>& known = {}) {
  std::vector<std::string> slots;
  for (const PlannedSlot& slot :
       plan_slots(config::to_settings(config::parse_config("<config>" + xml + "</config>", "c")), inventory,
                  8, known)) {
    slots.push_back(fmt::format("{} {}{}{}", slot.spec.id,
                                slot.gpu ? slot.spec.device : slot.spec.description,
                                slot.spec.unavailable ? "!" : "", slot.spec.retiring ? "~" : ""));
  }
  return slots;
}

TEST(SlotPlan, GivesEachGpuASlotAndTheProcessorOneOnlyWithoutAUsableGpu) {
  host::Gpu driverless = card(1);
  driverless.cuda.reset();

  EXPECT_THAT(plan("", {{card(1), card(2)}}), ElementsAre("0 gpu:01:00:00", "1 gpu:02:00:00"));
  EXPECT_THAT(plan("", {}), ElementsAre("0 cpu:7"));
  EXPECT_THAT(plan("", {{driverless}}), ElementsAre("0 gpu:01:00:00!", "1 cpu:7"));
  EXPECT_THAT(plan("<exclude-gpus v='01:00.0'/>", {{card(1), card(2)}}), ElementsAre("0 gpu:02:00:00"));
}

TEST(SlotPlan, WaitsForACardWhoseDriverHasBrokenRatherThanTurnToTheProcessor) {
  host::Gpu gpu = card(1);
  gpu.cuda.reset();
  gpu.problems = {{"no-cuda-driver"}};
  EXPECT_THAT(plan("", {{gpu}}, {{0, {{0, gpu.id, Intent::kFold, "a core"}}}}),
              ElementsAre("0 gpu:01:00:00!"));

  gpu.problems = {{"driver-cannot-load"}};
  EXPECT_THAT(plan("", {{gpu}}), ElementsAre("0 gpu:01:00:00!"));
}

TEST(SlotPlan, KeepsIdsWhenCardsComeAndGo) {
  const std::map<SlotId, Slot> known{
      {0, {{0, "cpu"}}}, {1, {{1, "gpu:01:00:00"}}}, {2, {{2, "gpu:05:00:00"}}}};

  EXPECT_THAT(plan("", {{card(3), card(5)}}, known),
              ElementsAre("3 gpu:03:00:00", "2 gpu:05:00:00", "0 cpu:7~"));
}

TEST(SlotPlan, LetsSlotsThatNameACardChooseFirstAndDisablesTheRest) {
  const std::string slots = R"(<slot id='0' type='GPU'/> <slot id='1' type='GPU'><pci-bus v='10'/></slot>
    <slot id='2' type='GPU'><gpu-index v='7'/></slot> <slot id='3' type='GPU'/>)";

  EXPECT_THAT(plan(slots, {{card(10), card(11)}}),
              ElementsAre("1 gpu:10:00:00", "2 gpu:absent!", "0 gpu:11:00:00", "3 gpu:absent!"));
}

}  // namespace
}  // namespace pleat::engine

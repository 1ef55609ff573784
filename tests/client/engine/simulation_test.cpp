#include "support/testing.h"
#include "world.h"

namespace pleat::sim {
namespace {

TEST(Simulation, NoUnitIsLostOrCountedTwiceAndWorkAlwaysResumes) {
  constexpr std::uint64_t kSchedules = 10'000;
  Tally tally;

  for (std::uint64_t seed = 0; seed < kSchedules; ++seed) {
    ASSERT_NO_THROW(World(seed, tally).run()) << "seed " << seed;
  }

  for (const char* kind : {"crash before a commit",
                           "crash after a commit",
                           "crash after an action",
                           "crash in a transfer",
                           "database lost",
                           "server error",
                           "lost reply",
                           "clock jump",
                           "expiry questioned",
                           "core killed",
                           "core hung",
                           "disk full",
                           "card broken",
                           "card removed or put back",
                           "driver changed",
                           "pause",
                           "shutdown",
                           "hand-back",
                           "packing failed",
                           "core released",
                           "GPU shared",
                           "fault under MPS"}) {
    EXPECT_GT(tally[kind], 500) << kind;
  }
}

}  // namespace
}  // namespace pleat::sim

// The self-test of a device: a small box of water with a known answer.
#include "fast_path_test.h"
#include "known_answer.h"
#include "platform/opening.h"
#include "process/tasks.h"

namespace pleat::core {

Ending self_test(const Session& session) {
  const KnownSystem known = plain_water();
  StateTester tester(*known.model, kKnownTolerances);
  std::string platform;
  try {
    const Proof proof = [&](Simulation& simulation, Judge /*judge*/) {
      prove_known_answer(session, known, tester, simulation);
    };
    platform = open_simulation(session, *known.model, {}, tester, proof)->identity().platform;
  } catch (const BadState& failure) {
    return make_ending(coreapi::Outcome::kDeviceFault,
                       fmt::format("the processor fails the known-answer test: {}", failure.what()),
                       "Undo any overclocking, and test the memory");
  }
  tester.wait_until_ready();
  if (platform == "CUDA") {
    FastPathTest(session).join_self_test();
  }
  session.log.say("The known-answer test passed");
  return make_ending(coreapi::Outcome::kFinished);
}

}  // namespace pleat::core

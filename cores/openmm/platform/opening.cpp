#include "opening.h"

#include <algorithm>

#include "pleat/base/text.h"
#include "pleat/contracts/coreapi/exit_code.h"

#include "fastpath/support.h"
#include "plugins.h"
#include "validation/fast_path_test.h"

namespace pleat::core {
namespace {

using coreapi::Outcome;
using coreapi::Phase;

/// How far an attempt came, from the least to the most.
enum class Trouble { kUnavailable, kNoContext, kBadState, kWrongAnswer };

struct Failure {
  Trouble trouble = Trouble::kUnavailable;
  coreapi::Fallback fallback;
  std::int64_t step = 0;
};

class Opener {
 public:
  Opener(const Session& session, const Model& model, const PlatformOptions& options, StateTester& tester,
         const Proof& prove, const FastPathChoice* fast_path)
      : session_(session),
        model_(model),
        options_(options),
        tester_(tester),
        prove_(prove),
        fast_path_(fast_path) {}

  std::unique_ptr<Simulation> open() {
    CoreLog& log = session_.log;
    for (const std::string& platform : platform_order(session_, options_)) {
      session_.client.enter(Phase::kOpening);
      if (is_host_platform(platform) && !failures_.empty()) {
        log.say("No GPU can be used, so this runs on the CPU, which is far slower");
      }
      if (platform == "Reference" && to_lower(session_.launch.platform) != "reference") {
        log.say("The unit needs double precision, which on a CPU only the slow Reference platform has");
      }
      log.say("Attempting to create {} context:", platform);
      Attempt attempt = platform == "CUDA" && fast_path_ != nullptr ? try_fast_path() : Attempt{};
      if (!attempt.simulation) {
        attempt = try_platform(platform, [&](Simulation& simulation) { prove_(simulation, Judge::kQuick); });
      }
      if (attempt.simulation) {
        announce(attempt);
        return std::move(attempt.simulation);
      }
      const coreapi::Fallback& fallback = failures_.emplace_back(attempt.failure).fallback;
      log.say("  Cannot use {}: {}", platform, fallback.reason);
      if (!is_host_platform(platform)) {
        log.say("  To use {}: {}", platform, fallback.remedy);
      }
    }
    assign_blame();
  }

 private:
  struct Attempt {
    /// Null if it failed.
    std::unique_ptr<Simulation> simulation;
    std::string label;
    Failure failure;
  };

  Attempt try_fast_path() {
    try {
      if (fast_path_->forbidden) {
        return pass_over_fast_path(*fast_path_->forbidden);
      }
      fast::check_kinds(model_.system(), *model_.make_integrator());
      const Target target = find_fast_target(session_, options_);
      if (const std::optional<std::string> fault = known_fast_path_fault()) {
        return pass_over_broken_fast_path(*fault);
      }
      return open_fast_path(target);
    } catch (const fast::Unsupported& error) {
      return pass_over_fast_path(error.what());
    } catch (const Unsupported& error) {
      return pass_over_fast_path(error.what());
    } catch (const Unavailable& error) {
      return pass_over_fast_path(error.what());
    } catch (const BadState& failure) {
      return pass_over_broken_fast_path(failure.what());
    }
  }

  std::optional<std::string> known_fast_path_fault() {
    const FastPathTest test(session_);
    if (test.is_due()) {
      tester_.wait_until_ready();
      test.run();
      if (const std::optional<std::string> failure = test.failure()) {
        throw Fault(make_ending(Outcome::kRestart, "the fast path failed its self-test: " + *failure,
                                "Nothing needs doing: the unit goes on with OpenMM's own kernels"));
      }
    }
    const std::optional<std::string> failure = test.failure();
    return failure ? "it failed its self-test on this card: " + *failure
                   : fast_path_->record.obstacle(fast_path_->step);
  }

  Attempt open_fast_path(const Target& target) {
    fast_path_->record.enter(fast_path_->step);
    auto simulation = std::make_unique<Simulation>(model_, target);
    try {
      prove_(*simulation, Judge::kQuick);
    } catch (const BadState& failure) {
      if (session_.launch.hold || session_.launch.shared) {
        // Beside other cores a failure proves nothing. The client tries again alone.
        throw Fault(
            make_ending(Outcome::kRestart, fmt::format("the fast path went wrong: {}", failure.what())));
      }
      throw Fault(give_up_fast_path(session_, fast_path_->record, failure));
    }
    return {std::move(simulation), target.label};
  }

  Attempt pass_over_fast_path(std::string_view reason) {
    fast_path_->record.leave();
    session_.log.say("  Not using the fast path: {}", printable(reason, 600));
    return {};
  }

  Attempt pass_over_broken_fast_path(std::string_view reason) {
    broken_fast_path_ = {
        "fast path", printable(reason, 600),
        "Undo any overclocking, and report the log if it repeats. A later unit tries it again"};
    return pass_over_fast_path(reason);
  }

  Attempt try_platform(const std::string& platform, const std::function<void(Simulation&)>& exercise) {
    Trouble trouble = Trouble::kNoContext;
    try {
      const Target target = find_target(session_, platform, options_);
      if (is_host_platform(platform)) {
        tester_.wait_until_ready();
      }
      auto simulation = std::make_unique<Simulation>(model_, target);
      trouble = Trouble::kBadState;
      exercise(*simulation);
      return {std::move(simulation), target.label};
    } catch (const Unavailable& error) {
      return {.failure = {Trouble::kUnavailable, {platform, printable(error.what(), 600), error.remedy()}}};
    } catch (const BadState& error) {
      if (dynamic_cast<const WrongAnswer*>(&error) != nullptr) {
        trouble = Trouble::kWrongAnswer;
      }
      const std::string remedy = remedy_for_error(session_, platform, error.what());
      return {.failure = {trouble, {platform, error.what(), remedy}, error.step()}};
    }
  }

  void announce(const Attempt& attempt) const {
    coreapi::Opened opened = attempt.simulation->identity();
    opened.atoms = model_.atoms();
    opened.shared = session_.launch.shared && opened.platform == "CUDA" && is_mps_client();
    if (broken_fast_path_ && opened.platform == "CUDA") {
      opened.fallbacks.push_back(*broken_fast_path_);
    }
    for (const Failure& failure : failures_) {
      opened.fallbacks.push_back(failure.fallback);
    }
    session_.log.say("  Using {}", attempt.label);
    session_.log.say("  Device: {}{}{}, {} precision", opened.device_name,
                     opened.pci.empty() ? "" : ", PCI " + opened.pci,
                     opened.uuid.empty() ? "" : ", UUID " + opened.uuid, opened.precision);
    session_.log.say("  Kernels: {}", opened.fast_path ? "Pleat's fast path" : "OpenMM's own");
    session_.client.report(opened);
  }

  /// Throws the host's error if it fails as `worst` did.
  void compare_with_host(const Failure& worst) {
    Failure on_host = worst;
    if (!is_host_platform(worst.fallback.platform)) {
      session_.log.say("Trying the CPU, to tell a bad unit from a fault of this machine");
      session_.client.enter(Phase::kOpening);
      // The quick judge is the CPU platform too, which would only agree with itself.
      const Judge judge = worst.trouble == Trouble::kWrongAnswer ? Judge::kReference : Judge::kQuick;
      on_host = try_platform("CPU", [&](Simulation& simulation) {
                  if (worst.trouble != Trouble::kNoContext) {
                    prove_(simulation, judge);
                  }
                }).failure;
    }
    if (on_host.trouble != Trouble::kUnavailable) {
      throw BadState(on_host.step, on_host.fallback.reason);
    }
  }

  [[noreturn]] void assign_blame() {
    if (failures_.empty()) {
      throw Fault({{Outcome::kHostFault, "the client allows neither CUDA, HIP nor OpenCL for this GPU",
                    "Run 'pleatctl doctor' for the cause and the fix"},
                   coreapi::kGpuUnavailableError});
    }
    const Failure& worst = *std::ranges::max_element(failures_, {}, &Failure::trouble);
    if (worst.trouble != Trouble::kUnavailable) {
      compare_with_host(worst);
    }
    std::vector<std::string> reasons;
    reasons.reserve(failures_.size());
    for (const Failure& failure : failures_) {
      reasons.push_back(failure.fallback.platform + ": " + failure.fallback.reason);
    }
    if (!options_.allowed.empty()) {
      reasons.push_back("the project allows only " + printable(join(options_.allowed, " or "), 100));
    }
    const std::string summary = join(reasons, "; ");
    if (worst.trouble >= Trouble::kBadState) {
      throw Fault(make_ending(Outcome::kDeviceFault,
                              "the device fails where the CPU does not (" + summary + ")",
                              worst.fallback.remedy));
    }
    throw Fault({{Outcome::kHostFault, "no platform can be used (" + summary + ")", worst.fallback.remedy},
                 coreapi::kGpuUnavailableError});
  }

  const Session& session_;
  const Model& model_;
  const PlatformOptions& options_;
  StateTester& tester_;
  const Proof& prove_;
  const FastPathChoice* fast_path_;
  std::optional<coreapi::Fallback> broken_fast_path_;
  std::vector<Failure> failures_;
};

}  // namespace

std::unique_ptr<Simulation> open_simulation(const Session& session, const Model& model,
                                            const PlatformOptions& options, StateTester& tester,
                                            const Proof& prove, const FastPathChoice* fast_path) {
  return Opener(session, model, options, tester, prove, fast_path).open();
}

}  // namespace pleat::core

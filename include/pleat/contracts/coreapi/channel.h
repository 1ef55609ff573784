// The private channel between daemon and core: an inherited socket that carries one JSON object a line.
// Each side skips messages and members that it does not know, so either can be newer than the other.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace pleat::coreapi {

/// The environment variable that holds the socket's descriptor. Without it, a core uses only the v8 contract.
inline constexpr const char* kChannelVariable = "PLEAT_CHANNEL_FD";
inline constexpr std::size_t kMaxLineBytes = 64 << 10;

enum class Phase { kLoading, kOpening, kMinimizing, kTesting, kHeld, kStepping, kFinishing };

std::string_view phase_name(Phase phase);

/// Sent at each change of phase, and about once a second while the work really advances: never from a timer.
struct Progress {
  Phase phase = Phase::kLoading;
  std::int64_t step = 0;
  std::int64_t total_steps = 0;
  /// The step of the newest checkpoint that is on disk.
  std::int64_t checkpoint_step = 0;
  /// Counts work that is not steps, such as minimiser iterations.
  std::int64_t activity = 0;
  double ns_per_day = 0;
  /// The fast path is at work, so a crash or a hang says nothing about unit or device. The core notices such
  /// an end at its next launch, and does without it.
  bool fast_path = false;
};

/// A platform that was preferred and could not be used.
struct Fallback {
  std::string platform;
  std::string reason;
  std::string remedy;

  bool operator==(const Fallback&) const = default;
};

/// What the core really opened. The identity comes from the driver, not from the arguments.
struct Opened {
  std::string platform;
  std::string device_name;
  std::string uuid;
  std::string pci;
  std::string precision;
  std::vector<Fallback> fallbacks;
  std::int64_t atoms = 0;
  /// It was launched with -shared, and is a client of MPS.
  bool shared = false;
  /// The platform is CUDA, with Pleat's kernels instead of OpenMM's.
  bool fast_path = false;

  bool operator==(const Opened&) const = default;
};

enum class Outcome {
  /// The result is written, or the self-test passed.
  kFinished,
  /// Stopped on request, with a checkpoint.
  kInterrupted,
  /// A bad state, with retries left: launch again to go on from the last good checkpoint.
  kRestart,
  /// The unit's own files are at fault, whatever the machine. A result with the logs is written.
  kBadUnit,
  /// The dynamics failed and the retries are spent; a self-test tells whether unit or device is at fault. A
  /// result
  /// with the logs is written and the checkpoints are kept. The next launch has its retries again.
  kUnstable,
  /// The device computes wrong answers.
  kDeviceFault,
  /// No usable platform, too little memory, a failed write.
  kHostFault,
  kDiskFull,
};

/// The core's last message.
struct Verdict {
  Outcome outcome = Outcome::kHostFault;
  std::string reason;
  std::string remedy;
};

using Report = std::variant<Progress, Opened, Verdict>;

struct Command {
  enum class Kind {
    /// Stay ready without stepping, until kGo.
    kHold,
    kGo,
    /// Use `percent` of the device's time.
    kThrottle,
    kCheckpoint,
    /// Checkpoint and exit.
    kStop,
  };
  Kind kind = Kind::kGo;
  int percent = 100;
};

/// One line, with its line feed.
std::string encode(const Report& report);
std::string encode(const Command& command);

/// Nothing for a line that is malformed or of an unknown kind. All text is made printable.
std::optional<Report> decode_report(std::string_view line);
std::optional<Command> decode_command(std::string_view line);

}  // namespace pleat::coreapi

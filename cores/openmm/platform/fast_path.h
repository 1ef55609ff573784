// Whether a launch may use the fast path, and what is remembered when it fails.
//
// A fault of the fast path costs neither the unit nor the card anything: the work goes on with OpenMM's own
// kernels, and only a failure there counts.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "process/session.h"

namespace pleat::core {

/// One small file, which also tells of a launch that crashed or hung, since that leaves it behind.
class FastPathRecord {
 public:
  /// For the unit in the session's folder.
  explicit FastPathRecord(const Session& session);
  FastPathRecord(const FastPathRecord&) = delete;
  FastPathRecord& operator=(const FastPathRecord&) = delete;
  ~FastPathRecord() { leave(); }

  /// Why the fast path is not to be used from that step.
  std::optional<std::string> obstacle(std::int64_t step) const;

  /// From here to leave(), an end of the process counts against the fast path.
  void enter(std::int64_t step);
  void leave();
  /// For good.
  void condemn(const std::string& reason);

 private:
  struct Contents {
    /// The launches from `step` that began on the fast path and did not end in order.
    int lost_launches = 0;
    std::int64_t step = 0;
    std::string fault;
  };

  Contents read() const;
  void write(const Contents& contents) const;
  void forget() const;

  const Session& session_;
  fs::path file_;
  bool entered_ = false;
};

/// A long step lets a sound simulation blow up now and then, on any kernels. So that one such event does not
/// cost the rest of the unit its speed, the fast path gets a few more tries with other random numbers.
class FastPathRetries {
 public:
  explicit FastPathRetries(const Session& session) : file_(session.work_folder() / "fastPathRetries") {}

  /// Counts the failure and returns true, unless it is to be held against the fast path.
  bool grant(const BadState& failure) const;
  /// The number of the retry that a launch from that step is, or 0 once it has passed the last blow-up.
  int current(std::int64_t step) const;

 private:
  struct Contents {
    int count = 0;
    std::int64_t bad_step = 0;
  };

  Contents read() const;

  fs::path file_;
};

/// What a unit's launch knows before it tries the fast path.
struct FastPathChoice {
  FastPathRecord& record;
  std::int64_t step = 0;
  /// Who has switched it off.
  std::optional<std::string> forbidden;
};

/// `unit_forbids` is core.xml's word.
FastPathChoice choose_fast_path(const Session& session, FastPathRecord& record, std::int64_t step,
                                bool unit_forbids);

/// Records the fault, and returns the ending that has the core launched again.
Ending give_up_fast_path(const Session& session, FastPathRecord& record, const BadState& failure);

}  // namespace pleat::core

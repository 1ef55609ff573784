#include "fast_path.h"

#include <sstream>

#include "pleat/base/text.h"

namespace pleat::core {
namespace {

/// The file is one line: this, the lost launches, their step, and the words of any fault.
constexpr int kRecordFormat = 1;
/// One is more likely a kill or a power cut.
constexpr int kMostLostLaunches = 2;
/// That file is one line too: this, the count, and the step of the last blow-up.
constexpr int kRetriesFormat = 1;
constexpr int kMostRetries = 3;

}  // namespace

FastPathRecord::FastPathRecord(const Session& session)
    : session_(session), file_(session.work_folder() / "fastPath") {}

FastPathRecord::Contents FastPathRecord::read() const {
  Contents contents;
  int format = 0;
  std::istringstream line(fs::exists(file_) ? read_file(file_) : "");
  line >> format >> contents.lost_launches >> contents.step;
  std::getline(line >> std::ws, contents.fault);
  // One that cannot be read costs only another try.
  return format == kRecordFormat ? contents : Contents{};
}

void FastPathRecord::write(const Contents& contents) const {
  replace_file(file_, fmt::format("{} {} {} {}\n", kRecordFormat, contents.lost_launches, contents.step,
                                  contents.fault));
}

std::optional<std::string> FastPathRecord::obstacle(std::int64_t step) const {
  const Contents contents = read();
  if (!contents.fault.empty()) {
    return printable(contents.fault);
  }
  if (contents.step >= step && contents.lost_launches >= kMostLostLaunches) {
    return "it crashed or hung when it last ran";
  }
  return std::nullopt;
}

void FastPathRecord::enter(std::int64_t step) {
  const Contents before = read();
  entered_ = true;
  write({(before.step >= step ? before.lost_launches : 0) + 1, step});
  session_.client.enter_fast_path([this] { forget(); });
}

void FastPathRecord::leave() {
  if (std::exchange(entered_, false)) {
    forget();
    session_.client.leave_fast_path();
  }
}

void FastPathRecord::condemn(const std::string& reason) {
  leave();
  write({.fault = reason});
}

void FastPathRecord::forget() const {
  std::error_code absent;
  fs::remove(file_, absent);
}

FastPathRetries::Contents FastPathRetries::read() const {
  Contents contents;
  int format = 0;
  std::istringstream(fs::exists(file_) ? read_file(file_) : "") >> format >> contents.count >>
      contents.bad_step;
  return format == kRetriesFormat ? contents : Contents{};
}

bool FastPathRetries::grant(const BadState& failure) const {
  const Contents before = read();
  // Other random numbers mend neither a wrong answer nor a missing feature.
  if (typeid(failure) != typeid(BadState) || before.count >= kMostRetries ||
      failure.step() <= before.bad_step) {
    return false;
  }
  replace_file(file_, fmt::format("{} {} {}\n", kRetriesFormat, before.count + 1, failure.step()));
  return true;
}

int FastPathRetries::current(std::int64_t step) const {
  const Contents contents = read();
  return step < contents.bad_step ? contents.count : 0;
}

FastPathChoice choose_fast_path(const Session& session, FastPathRecord& record, std::int64_t step,
                                bool unit_forbids) {
  FastPathChoice choice{record, step};
  if (unit_forbids) {
    choice.forbidden = "core.xml has disableFastPath";
  } else if (!session.launch.fast_path) {
    choice.forbidden = "it is switched off on this machine";
  }
  return choice;
}

Ending give_up_fast_path(const Session& session, FastPathRecord& record, const BadState& failure) {
  const std::string reason = fmt::format("it went wrong by step {}: {}", failure.step(), failure.what());
  record.condemn(reason);
  session.log.say("Leaving the fast path, since {}. This spends no retry", reason);
  return make_ending(coreapi::Outcome::kRestart, "the unit leaves the fast path, since " + reason,
                     "Nothing needs doing: it goes on with OpenMM's own kernels");
}

}  // namespace pleat::core

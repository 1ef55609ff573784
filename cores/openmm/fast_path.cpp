#include "fast_path.h"

#include <cstdlib>
#include <sstream>

#include "pleat/base/encoding.h"
#include "pleat/base/text.h"
#include "pleat/crypto/hash.h"

namespace pleat::core {
namespace {

/// The file is one line: this, the lost launches, their step, and the words of any fault.
constexpr int kRecordFormat = 1;

}  // namespace

FastPathRecord FastPathRecord::of_unit(const Session& session) {
  // One lost launch is more likely a kill, a power cut or a stop while it got ready.
  return {session, session.work_folder() / "fastPath", 2};
}

FastPathRecord FastPathRecord::of_card(const Session& session) {
  const char* cache = std::getenv("OPENMM_CACHE_DIR");
  const coreapi::GpuChoice gpu = session.launch.gpu.value_or(coreapi::GpuChoice{});
  const std::string name =
      fmt::format("fast-path-{}.txt", to_hex(crypto::sha256(gpu.uuid + gpu.pci).substr(0, 8)));
  return {session, cache != nullptr ? fs::path(cache) / name : fs::path(), 1};
}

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
  if (!file_.empty()) {
    replace_file(file_, fmt::format("{} {} {} {}\n", kRecordFormat, contents.lost_launches, contents.step,
                                    contents.fault));
  }
}

std::optional<std::string> FastPathRecord::obstacle(std::int64_t step) const {
  const Contents contents = read();
  if (!contents.fault.empty()) {
    return printable(contents.fault);
  }
  if (contents.step >= step && contents.lost_launches >= most_lost_) {
    return "it crashed or hung when it last ran";
  }
  return std::nullopt;
}

void FastPathRecord::enter(std::int64_t step) {
  const Contents before = read();
  entered_ = true;
  session_.client.set_fast_path(true);
  write({(before.step >= step ? before.lost_launches : 0) + 1, step});
}

void FastPathRecord::leave() {
  if (std::exchange(entered_, false)) {
    forget();
    session_.client.set_fast_path(false);
  }
}

void FastPathRecord::condemn(const std::string& reason) {
  leave();
  write({.fault = reason});
}

void FastPathRecord::forget() {
  std::error_code absent;
  fs::remove(file_, absent);
}

FastPathChoice choose_fast_path(const Session& session, FastPathRecord& record, std::int64_t step,
                                bool unit_forbids) {
  FastPathChoice choice{record, step};
  if (unit_forbids) {
    choice.obstacle = "core.xml has disableFastPath";
  } else if (!session.launch.fast_path) {
    choice.obstacle = "it is switched off on this machine";
  } else if (const std::optional<std::string> why = FastPathRecord::of_card(session).obstacle(0)) {
    choice.obstacle = "it failed its self-test on this card: " + *why;
  } else {
    choice.obstacle = record.obstacle(step);
  }
  return choice;
}

Ending give_up_fast_path(const Session& session, FastPathRecord& record, const BadState& failure) {
  const std::string reason = fmt::format("it went wrong by step {}: {}", failure.step(), failure.what());
  record.condemn(reason);
  session.journal.say("Leaving the fast path, since {}. This spends no retry", reason);
  return make_ending(coreapi::Outcome::kRestart, "the unit leaves the fast path, since " + reason,
                     "Nothing needs doing: it goes on with OpenMM's own kernels");
}

}  // namespace pleat::core

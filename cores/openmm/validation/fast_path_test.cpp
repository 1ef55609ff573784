#include "fast_path_test.h"

#include <cstdlib>
#include <ctime>
#include <sstream>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/text.h"

#include "known_answer.h"
#include "platform/plugins.h"

namespace pleat::core {
namespace {

/// The file is one line: this, the time of the next test, and the words of the failure.
constexpr int kTestFormat = 1;
/// In seconds. A hang leaves the card idle until the client's stall-timeout, so it is not risked often.
constexpr std::int64_t kWaitAfterFault = 86'400;
/// The card may only have been short of memory.
constexpr std::int64_t kWaitAfterError = 1800;

}  // namespace

FastPathTest::FastPathTest(const Session& session) : session_(session) {
  if (const char* cache = std::getenv("OPENMM_CACHE_DIR"); cache != nullptr && fs::is_directory(cache)) {
    const coreapi::GpuChoice gpu = session.launch.gpu.value_or(coreapi::GpuChoice{});
    file_ = fs::path(cache) /
            fmt::format("fast-path-{}.txt", to_hex(crypto::sha256(gpu.uuid + gpu.pci).substr(0, 8)));
  }
}

std::optional<FastPathTest::Record> FastPathTest::read() const {
  if (!fs::exists(file_)) {
    return std::nullopt;
  }
  Record record;
  int format = 0;
  std::istringstream line(read_file(file_));
  line >> format >> record.retest_at;
  std::getline(line >> std::ws, record.reason);
  return format == kTestFormat ? record : Record{};
}

void FastPathTest::write(const Record& record) const {
  if (!file_.empty()) {
    replace_file(file_, fmt::format("{} {} {}\n", kTestFormat, record.retest_at, record.reason));
  }
}

void FastPathTest::join_self_test() const {
  if (!session_.launch.fast_path) {
    write({});
  } else if (!read() || is_due()) {
    run();
  }
}

bool FastPathTest::is_due() const {
  const std::optional<Record> record = read();
  const std::int64_t now = std::time(nullptr);
  return record && (now >= record->retest_at || record->retest_at > now + kWaitAfterFault);
}

std::optional<std::string> FastPathTest::failure() const {
  const std::optional<Record> record = read();
  return record ? std::optional(printable(record->reason, 600)) : std::nullopt;
}

void FastPathTest::run() const {
  write({std::time(nullptr) + kWaitAfterFault, "it crashed or hung"});
  session_.client.enter_fast_path([test = *this] { test.write({}); });
  session_.log.say("Testing the fast path:");
  std::optional<Record> failure;
  try {
    for (const KnownSystem& known : {restrained_water(), tabulated_water()}) {
      StateTester tester(*known.model, kKnownTolerances);
      Simulation simulation(*known.model, find_fast_target(session_, {}));
      prove_known_answer(session_, known, tester, simulation);
    }
  } catch (const Unsupported& error) {
    session_.log.say("  Cannot use the fast path: {}", error.what());
  } catch (const WrongAnswer& error) {
    failure = {std::time(nullptr) + kWaitAfterFault, error.what()};
  } catch (const BadState& error) {
    failure = {std::time(nullptr) + kWaitAfterError, error.what()};
  } catch (const Unavailable& error) {
    failure = {std::time(nullptr) + kWaitAfterError, error.what()};
  }
  session_.client.leave_fast_path();
  if (failure) {
    session_.log.say("  The fast path fails on this card: {}", failure->reason);
    write(*failure);
  } else if (!file_.empty()) {
    fs::remove(file_);
  }
}

}  // namespace pleat::core

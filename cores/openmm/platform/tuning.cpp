#include "tuning.h"

#include <cstdlib>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/text.h"

namespace pleat::core {
namespace {

/// The file is one line: this, the attempts left, DisablePmeStream and UseBlockingSync.
constexpr const char* kTuningFormat = "1";
constexpr int kAttempts = 2;

}  // namespace

TuningMemory::TuningMemory(const Session& session, const Unit& unit, const coreapi::Opened& device)
    : platform_(device.platform),
      fixed_pme_(unit.settings.disable_pme_stream),
      fixed_sync_(session.launch.blocking_sync ? true : unit.settings.blocking_sync),
      is_nvidia_(to_lower(device.device_name).find("nvidia") != std::string::npos),
      attempts_left_(kAttempts) {
  const char* cache = std::getenv("OPENMM_CACHE_DIR");
  if (cache == nullptr) {
    return;
  }
  const std::string key =
      fmt::format("{}|{}|{}|{}|{}|{}{}", platform_, device.device_name, device.uuid, device.pci,
                  device.precision, fixed_pme_.has_value(), fixed_sync_.has_value());
  file_ = fs::path(cache) / fmt::format("tuning-{}-{}.txt", unit.description.coordinates.project,
                                        to_hex(crypto::sha256(key).substr(0, 8)));
  try {
    if (const std::vector<std::string> words = split(read_file(file_, 100), " \n");
        words.size() == 4 && words[0] == kTuningFormat) {
      attempts_left_ = parse_number<int>(words[1]).value_or(0);
      best_ = {words[2] == "true", words[3] == "true"};
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): there has been no trial yet.
  }
}

Tuning TuningMemory::tuning() const {
  return {fixed_pme_.value_or(best_.disable_pme_stream), fixed_sync_.value_or(best_.blocking_sync)};
}

std::vector<Tuning> TuningMemory::rivals() const {
  std::vector<Tuning> rivals;
  if (file_.empty() || attempts_left_ <= 0) {
    return rivals;
  }
  // OpenCL has a stream for PME only on NVIDIA's cards.
  if (!fixed_pme_ && (has_blocking_sync(platform_) || (platform_ == "OpenCL" && is_nvidia_))) {
    rivals.push_back({true, tuning().blocking_sync});
  }
  if (!fixed_sync_ && has_blocking_sync(platform_)) {
    rivals.push_back({tuning().disable_pme_stream, true});
  }
  return rivals;
}

void TuningMemory::note_attempt() {
  attempts_left_ -= 1;
  write();
}

void TuningMemory::remember(const Tuning& best) {
  attempts_left_ = 0;
  best_ = best;
  write();
}

void TuningMemory::write() const {
  try {
    // Not synced, since it is written between two steps, and to lose it costs only another trial.
    OutputFile file(file_);
    file.truncate(0);
    file.write(fmt::format("{} {} {} {}\n", kTuningFormat, attempts_left_, best_.disable_pme_stream,
                           best_.blocking_sync));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): likewise.
  }
}

std::string describe(const Tuning& tuning, std::string_view platform) {
  return fmt::format("PME stream {}{}", tuning.disable_pme_stream ? "off" : "on",
                     !has_blocking_sync(platform) ? ""
                     : tuning.blocking_sync       ? ", blocking sync on"
                                                  : ", blocking sync off");
}

}  // namespace pleat::core

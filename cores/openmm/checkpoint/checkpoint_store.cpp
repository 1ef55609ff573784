#include "checkpoint_store.h"

#include "pleat/base/text.h"
#include "pleat/contracts/coreapi/exit_code.h"

#include "output/tracked_file.h"
#include "process/fault.h"

namespace pleat::core {
namespace {

constexpr const char* kNewest = "checkpoint";
constexpr const char* kPrevious = "checkpoint.previous";
constexpr const char* kUntested = "checkpoint.untested";
/// One line: the format (1), the count, and the step of the last bad state.
constexpr const char* kRetries = "numRetries";

}  // namespace

CheckpointStore::CheckpointStore(fs::path folder, std::string fingerprint, ChangedOutputs changed_outputs,
                                 CoreLog& log)
    : folder_(std::move(folder)),
      fingerprint_(std::move(fingerprint)),
      changed_outputs_(changed_outputs),
      log_(log) {}

std::optional<Checkpoint> CheckpointStore::load(const char* name) {
  const fs::path path = folder_ / name;
  if (!fs::exists(path)) {
    return std::nullopt;
  }
  try {
    Checkpoint checkpoint = read_checkpoint(path);
    // Before format 3 it was only the digest.
    if (checkpoint.fingerprint != fingerprint_ &&
        checkpoint.fingerprint != fingerprint_.substr(0, kDigestBytes)) {
      throw Fault({{coreapi::Outcome::kHostFault,
                    fmt::format("{} was made from different inputs, or with other steps or first velocities",
                                path.string()),
                    "Choose another output folder, or delete this one to start again"},
                   coreapi::kBadArguments});
    }
    for (const OutputMark& mark : checkpoint.outputs) {
      if (still_holds(folder_, mark)) {
        continue;
      }
      if (changed_outputs_ == ChangedOutputs::kKeep && fs::exists(folder_ / mark.name)) {
        throw Fault({{coreapi::Outcome::kHostFault,
                      fmt::format("{} has been changed since it was written", (folder_ / mark.name).string()),
                      "Choose another output folder, or move the file away to have it folded again"},
                     coreapi::kBadArguments});
      }
      throw Error("{} no longer holds what it held then", mark.name);
    }
    return checkpoint;
  } catch (const Fault&) {
    throw;
  } catch (const SystemError&) {
    throw;
  } catch (const Error& error) {
    log_.say("WARNING: Cannot resume from {}: {}", name, error.what());
    remove_tree(path);
    return std::nullopt;
  }
}

std::optional<Checkpoint> CheckpointStore::load_tested() {
  const std::lock_guard lock(mutex_);
  std::optional<Checkpoint> found = load(kNewest);
  if (!found) {
    found = load(kPrevious);
  }
  tested_step_ = found ? found->step() : 0;
  return found;
}

std::optional<Checkpoint> CheckpointStore::load_untested() {
  const std::lock_guard lock(mutex_);
  return load(kUntested);
}

void CheckpointStore::save_tested(Checkpoint checkpoint) {
  checkpoint.fingerprint = fingerprint_;
  AtomicFile file(folder_ / kNewest);
  write_checkpoint(file, checkpoint);
  if (fs::exists(folder_ / kNewest)) {
    rename_file(folder_ / kNewest, folder_ / kPrevious);
  }
  file.commit();

  const std::lock_guard lock(mutex_);
  tested_step_ = checkpoint.step();
  if (untested_step_ <= tested_step_) {
    remove_tree(folder_ / kUntested);
  }
}

void CheckpointStore::save_untested(Checkpoint checkpoint) {
  checkpoint.fingerprint = fingerprint_;
  const std::lock_guard lock(mutex_);
  if (checkpoint.step() > tested_step_) {
    AtomicFile file(folder_ / kUntested);
    write_checkpoint(file, checkpoint);
    file.commit();
    untested_step_ = checkpoint.step();
  }
}

void CheckpointStore::discard_untested() {
  const std::lock_guard lock(mutex_);
  remove_tree(folder_ / kUntested);
}

int CheckpointStore::failures(std::int64_t step) const {
  if (!fs::exists(folder_ / kRetries)) {
    return 0;
  }
  // A count that cannot be read costs only a few more retries.
  const std::vector<std::string> words = split(read_file(folder_ / kRetries));
  if (words.size() != 3 || words[0] != "1" || parse_number<std::int64_t>(words[2]).value_or(0) <= step) {
    return 0;
  }
  return parse_number<int>(words[1]).value_or(0);
}

int CheckpointStore::add_failure(std::int64_t bad_step) {
  const std::lock_guard lock(mutex_);
  const int count = failures(tested_step_) + 1;
  write_file_atomically(folder_ / kRetries,
                        fmt::format("1 {} {}\n", count, std::max(bad_step, tested_step_ + 1)));
  return count;
}

void CheckpointStore::clear_failures() {
  remove_tree(folder_ / kRetries);
}

}  // namespace pleat::core

#include "pleat/runner/unit_files.h"

#include <algorithm>

#include "pleat/base/files.h"
#include "pleat/base/limits.h"
#include "pleat/base/log.h"
#include "pleat/base/text.h"
#include "pleat/coreapi/launch.h"
#include "pleat/crypto/hash.h"
#include "pleat/engine/recovery.h"
#include "pleat/runner/failure.h"
#include "pleat/runner/ticket.h"
#include "pleat/unitfile/result.h"

namespace pleat::runner {
namespace {

using engine::UnitId;
using engine::UnitRecord;

constexpr std::size_t kUnitIdLength = 43;
constexpr std::size_t kMaxEvidenceFolders = 16;
constexpr std::uint64_t kMaxEvidenceBytes = limits::kMiB;

/// Nothing if the unit is to be removed.
std::optional<Ticket> live_ticket(const DataDirectory& data, const UnitId& id) {
  if (!fs::exists(data.ticket(id))) {
    return std::nullopt;
  }
  try {
    Ticket ticket = load_ticket(data, id);
    return ticket.claimed ? std::optional(std::move(ticket)) : std::nullopt;
  } catch (const NewerTicket&) {
    throw;
  } catch (const SystemError&) {
    throw;
  } catch (const Error& error) {
    log::warning("{}, so its unit cannot be returned, and the server will reissue it. Check the disk",
                 error.what());
    keep_evidence(data, id);
    return std::nullopt;
  }
}

void copy_tail(const fs::path& from, const fs::path& to) {
  InputFile source(from, Links::kRefuse);
  source.seek(source.size() - std::min(source.size(), kMaxEvidenceBytes));
  write_file_atomically(to, read_all(source, kMaxEvidenceBytes, from.string()));
}

}  // namespace

std::vector<UnitRecord> recover_units(const DataDirectory& data, const std::vector<UnitRecord>& stored,
                                      const std::function<bool(const UnitId&)>& is_closed) {
  std::set<UnitId> ids;
  for (const fs::directory_entry& entry : fs::directory_iterator(data.work())) {
    const std::string name = entry.path().filename();
    // Anything else, such as FAHClient's work/00, is not ours to remove.
    if (const std::string id = name.substr(0, name.find('.')); id.size() == kUnitIdLength) {
      ids.insert(id);
    }
  }
  std::vector<UnitRecord> units;
  for (const UnitId& id : ids) {
    if (std::optional<Ticket> ticket = is_closed(id) ? std::nullopt : live_ticket(data, id)) {
      const bool downloaded = ticket->work && fs::exists(data.unit(id) / coreapi::kUnitFile);
      // The daemon may have died between the core's exit and the note of it.
      if (!ticket->delivery && downloaded && has_finished_result(data, id)) {
        ticket->delivery = engine::Delivery::kFinished;
      }
      units.push_back(
          engine::recover_unit({ticket->terms(), ticket->slot, downloaded, ticket->delivery}, stored));
    } else {
      tidy([&] { remove_unit(data, id); });
    }
  }
  return units;
}

bool payload_is_intact(const DataDirectory& data, const UnitId& id) {
  const Ticket ticket = load_ticket(data, id);
  try {
    InputFile payload(data.unit(id) / coreapi::kUnitFile, Links::kRefuse);
    return ticket.work && payload.size() <= limits::kPayloadBytes &&
           crypto::sha256(payload) == ticket.work->work()->sha256;
  } catch (const Error&) {
    return false;
  }
}

std::optional<std::string> result_defect(const DataDirectory& data, const UnitId& id) {
  try {
    if (InputFile(data.unit(id) / coreapi::kResultFile, Links::kRefuse).size() > limits::kPayloadBytes) {
      return fmt::format("the result is larger than the limit of {}", format_size(limits::kPayloadBytes));
    }
    return std::nullopt;
  } catch (const Error&) {
    return "the result is missing or is not a plain file";
  }
}

bool has_result(const DataDirectory& data, const UnitId& id) {
  return !result_defect(data, id);
}

bool has_finished_result(const DataDirectory& data, const UnitId& id) {
  try {
    InputFile result(data.unit(id) / coreapi::kResultFile, Links::kRefuse);
    return unitfile::read_result_summary(result).status == unitfile::ResultStatus::kFinished;
  } catch (const Error&) {
    return false;
  }
}

void write_log_as_result(const DataDirectory& data, const UnitId& id) {
  const fs::path result = data.unit(id) / coreapi::kResultFile;
  remove_tree(result);
  try {
    copy_tail(data.unit(id) / coreapi::kLogFile, result);
  } catch (const Error&) {
    write_file_atomically(result, "The core left no log.\n");
  }
}

void keep_evidence(const DataDirectory& data, const UnitId& id) {
  const fs::path folder = data.evidence() / (format_time(wall_now(), "%Y%m%d-%H%M%S-") + id);
  try {
    if (!fs::exists(fs::symlink_status(data.unit(id) / coreapi::kLogFile))) {
      return;
    }
    make_directories(folder);
    std::vector<fs::directory_entry> kept(fs::directory_iterator(data.evidence()), {});
    // The data directory can be any folder, so only what has our form of name is ours.
    std::erase_if(kept, [&](const fs::path& path) { return path.native().size() != folder.native().size(); });
    std::ranges::sort(kept, std::greater{},
                      [](const fs::directory_entry& entry) { return entry.last_write_time(); });
    for (std::size_t i = kMaxEvidenceFolders; i < kept.size(); ++i) {
      remove_tree(kept[i]);
    }
    copy_tail(data.unit(id) / coreapi::kLogFile, folder / coreapi::kLogFile);
    log::info("The unit's log is kept in {}", folder.string());
  } catch (const std::exception& error) {
    log::warning("Cannot keep the unit's log: {}. Check the disk; its lines are also in this log",
                 error.what());
  }
}

void remove_unit(const DataDirectory& data, const UnitId& id) {
  // The ticket goes first, so that a crash leaves litter rather than half a unit.
  for (const fs::path& path :
       {data.ticket(id), data.ticket(id) += ".tmp", data.partial_unit(id), data.unit(id)}) {
    remove_tree(path);
  }
}

void tidy(const std::function<void()>& removal) {
  try {
    removal();
  } catch (const std::runtime_error& error) {
    log::warning("{}. Remove it by hand", error.what());
  }
}

void require_space(const DataDirectory& data, std::uint64_t bytes, std::uint64_t reserve) {
  if (const std::uint64_t free = fs::space(data.root).available; free < bytes + reserve) {
    throw FailureError({engine::Fault::kDiskFull,
                        {fmt::format("the disk is too full: {} has {} free, and {} is needed",
                                     data.root.string(), format_size(free), format_size(bytes + reserve)),
                         "Free some space, or lower min-free-disk"}});
  }
}

void SpaceGuard::write(std::string_view bytes) {
  unchecked_ += bytes.size();
  if (unchecked_ >= limits::kMiB) {
    unchecked_ = 0;
    require_space(data_, bytes.size(), reserve_);
  }
  file_.write(bytes);
}

}  // namespace pleat::runner

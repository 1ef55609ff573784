#include "pleat/client/runner/unit_files.h"

#include <algorithm>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/files.h"
#include "pleat/base/limits.h"
#include "pleat/base/log.h"
#include "pleat/base/text.h"
#include "pleat/client/engine/recovery.h"
#include "pleat/client/runner/core_cache.h"
#include "pleat/client/runner/failure.h"
#include "pleat/client/runner/ticket.h"
#include "pleat/contracts/coreapi/launch.h"
#include "pleat/contracts/protocol/client.h"
#include "pleat/contracts/unitfile/result.h"

namespace pleat::runner {
namespace {

using engine::UnitId;
using engine::UnitRecord;

constexpr std::size_t kUnitIdLength = 43;
constexpr std::size_t kMaxEvidenceFolders = 16;
constexpr std::uint64_t kMaxEvidenceBytes = limits::kMiB;

std::set<UnitId> possible_ids(const DataDirectory& data) {
  std::set<UnitId> ids;
  for (const fs::directory_entry& entry : fs::directory_iterator(data.work())) {
    const std::string name = entry.path().filename().string();
    if (const std::string id = name.substr(0, name.find('.')); id.size() == kUnitIdLength) {
      ids.insert(id);
    }
  }
  return ids;
}

bool is_untouched(const DataDirectory& data, const UnitId& id) {
  std::error_code error;
  for (fs::directory_iterator entry(data.unit(id), error), end; entry != end; entry.increment(error)) {
    if (entry->path().filename() != coreapi::kUnitFile) {
      return false;
    }
  }
  return !error || error == std::errc::no_such_file_or_directory;
}

/// Without that, a unit of version 0.1.0 could not be finished once another lab is joined.
void name_lab(const DataDirectory& data, Ticket& ticket, const Lab& lab) {
  try {
    if (protocol::is_assigned_under(ticket.offer, lab.root)) {
      keep_root(data, lab);
      ticket.lab = lab.id();
      save_ticket(data, ticket);
    }
  } catch (const SystemError& error) {
    log::warning("{}. Check the disk and its free space before you join another lab", error.what());
  }
}

UnitRecord recover(const DataDirectory& data, const Ticket& ticket, const std::vector<UnitRecord>& stored) {
  const UnitId& id = ticket.id();
  try {
    mend_ticket(data, ticket);
  } catch (const SystemError& error) {
    log::warning("{}. The ticket's other copy is sound; check the disk and its free space", error.what());
  }
  // The daemon may have died between the core's exit and the note of it.
  const bool finished = !ticket.delivery && ticket.work && has_finished_result(data, id);
  return engine::recover_unit({.terms = ticket.terms(),
                               .slot = ticket.slot,
                               .downloaded = ticket.work && fs::exists(data.unit(id) / coreapi::kUnitFile),
                               .delivery = finished ? engine::Delivery::kFinished : ticket.delivery,
                               .untouched = is_untouched(data, id)},
                              stored);
}

/// Removes the logs and then their folders, unless someone has put more there.
void prune_evidence(const DataDirectory& data, std::size_t name_length, const IsClosed& is_closed) {
  std::vector<fs::directory_entry> kept(fs::directory_iterator(data.evidence()), {});
  std::erase_if(kept, [&](const fs::directory_entry& entry) {
    const std::string name = entry.path().filename().string();
    return name.size() != name_length || !is_closed(name.substr(name_length - kUnitIdLength)) ||
           !fs::exists(entry.path() / coreapi::kLogFile);
  });
  std::ranges::sort(kept, std::greater{},
                    [](const fs::directory_entry& entry) { return entry.last_write_time(); });
  for (std::size_t i = kMaxEvidenceFolders; i < kept.size(); ++i) {
    std::error_code not_empty;
    fs::remove(kept[i].path() / coreapi::kLogFile);
    fs::remove(kept[i], not_empty);
  }
}

void copy_tail(const fs::path& from, const fs::path& to) {
  InputFile source(from, Links::kRefuse);
  source.seek(source.size() - std::min(source.size(), kMaxEvidenceBytes));
  write_file_atomically(to, read_all(source, kMaxEvidenceBytes, from.string()));
}

}  // namespace

Recovered recover_units(const DataDirectory& data, const std::vector<UnitRecord>& stored,
                        const IsClosed& is_closed, const Labs& joined) {
  Recovered recovered;
  std::vector<Ticket> claimed;
  std::vector<UnitId> ended;
  // Nothing changes before every ticket is read, since one may be a newer Pleat's.
  for (const UnitId& id : possible_ids(data)) {
    if (is_closed(id) || is_ticket(data.spent_ticket(id), id)) {
      ended.push_back(id);
    } else if (fs::exists(data.ticket(id)) || is_ticket(data.spare_ticket(id), id)) {
      try {
        const Ticket ticket = load_ticket(data, id);
        ticket.claimed ? claimed.push_back(ticket) : ended.push_back(id);
      } catch (const FailureError& error) {
        recovered.problems.push_back(error.failure.reason);
      }
    }
  }
  for (const UnitId& id : ended) {
    tidy([&] { remove_unit(data, id); });
  }
  for (Ticket& ticket : claimed) {
    for (const Lab& lab : joined) {
      if (ticket.lab.empty()) {
        name_lab(data, ticket, lab);
      }
    }
    // The options may have stopped naming its lab before this version first ran.
    if (const auto root = ticket.lab.empty() ? root_of_core(data, ticket.terms().core) : std::nullopt) {
      name_lab(data, ticket, Lab{{}, crypto::TrustRoot(*root), data});
    }
    recovered.units.push_back(recover(data, ticket, stored));
  }
  return recovered;
}

bool payload_is_intact(const DataDirectory& data, const Ticket& ticket) {
  try {
    InputFile payload(data.unit(ticket.id()) / coreapi::kUnitFile, Links::kRefuse);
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
  } catch (const Error& error) {
    // These pass, and say nothing of the file.
    if (const auto* cause = dynamic_cast<const SystemError*>(&error);
        cause != nullptr &&
        (cause->in_use() || cause->code() == EMFILE || cause->code() == ENFILE || cause->code() == ENOMEM)) {
      return std::nullopt;
    }
    return "the result is missing or is not a plain file";
  }
}

bool has_result(const DataDirectory& data, const UnitId& id) {
  return !result_defect(data, id);
}

bool has_finished_result(const DataDirectory& data, const UnitId& id) {
  try {
    InputFile result(data.unit(id) / coreapi::kResultFile, Links::kRefuse);
    return unitfile::read_result_summary(result).status == unitfile::CoreStatus::kFinished;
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

void keep_evidence(const DataDirectory& data, const UnitId& id, const IsClosed& is_closed) {
  const fs::path folder = data.evidence() / (format_time(wall_now(), "%Y%m%d-%H%M%S-") + id);
  try {
    if (!fs::exists(fs::symlink_status(data.unit(id) / coreapi::kLogFile))) {
      return;
    }
    make_directories(folder);
    copy_tail(data.unit(id) / coreapi::kLogFile, folder / coreapi::kLogFile);
    prune_evidence(data, folder.filename().native().size(), is_closed);
    log::info("The unit's log is kept in {}", folder.string());
  } catch (const std::exception& error) {
    log::warning("Cannot keep the unit's log: {}. Check the disk; its lines are also in this log",
                 error.what());
  }
}

void spend_ticket(const DataDirectory& data, const UnitId& id) {
  for (const fs::path& path :
       {data.spare_ticket(id), data.spare_ticket(id) += ".tmp", data.ticket(id) += ".tmp"}) {
    remove_tree(path);
  }
  // After a crash, a spent ticket shows that the rest is ours and is no longer a unit.
  if (fs::exists(data.ticket(id))) {
    fs::rename(data.ticket(id), data.spent_ticket(id));
  }
}

void remove_unit(const DataDirectory& data, const UnitId& id) {
  spend_ticket(data, id);
  for (const fs::path& path : {data.partial_unit(id), data.unit(id), data.spent_ticket(id)}) {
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

// The units' folders: finding them again, checking them, and removing them. The data directory can be any
// folder, so a name proves nothing: only what a ticket or the history vouches for is removed.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "pleat/base/stream.h"
#include "pleat/client/engine/state.h"
#include "pleat/client/runner/lab.h"
#include "pleat/client/runner/ticket.h"

namespace pleat::runner {

/// Whether the history holds the unit.
using IsClosed = std::function<bool(const engine::UnitId&)>;

struct Recovered {
  std::vector<engine::UnitRecord> units;
  /// One for each unit that has no sound ticket. Its files are left as they are.
  std::vector<engine::Reason> problems;
};

/// Every unit that has a ticket, with what `stored` remembers of it. Finishes the removal of units that are
/// closed or were only offered. A ticket that names no lab is given the one of `joined` that it is from.
Recovered recover_units(const DataDirectory& data, const std::vector<engine::UnitRecord>& stored,
                        const IsClosed& is_closed, const Labs& joined);

/// Whether the downloaded payload is there and matches its signed hash.
bool payload_is_intact(const DataDirectory& data, const Ticket& ticket);
/// Why the core's result cannot be sent; nothing if it is a plain file of an acceptable size.
std::optional<std::string> result_defect(const DataDirectory& data, const engine::UnitId& id);
bool has_result(const DataDirectory& data, const engine::UnitId& id);

/// Whether that is a Pleat core's result, and says that the unit is finished.
bool has_finished_result(const DataDirectory& data, const engine::UnitId& id);
/// For a core that crashed without a result of its own.
void write_log_as_result(const DataDirectory& data, const engine::UnitId& id);

/// Copies the end of the unit's logs to the evidence folder, which keeps only the newest few.
void keep_evidence(const DataDirectory& data, const engine::UnitId& id, const IsClosed& is_closed);
/// Ends the unit on disk at once. If remove_unit() does not follow, the next start removes the rest.
void spend_ticket(const DataDirectory& data, const engine::UnitId& id);
void remove_unit(const DataDirectory& data, const engine::UnitId& id);

/// Only warns if the removal fails: litter is no reason to stop folding.
void tidy(const std::function<void()>& removal);

/// Throws a disk-full failure unless `bytes` can be written with `reserve` to spare.
void require_space(const DataDirectory& data, std::uint64_t bytes, std::uint64_t reserve);

/// Keeps `reserve` free during a download whose size is not known beforehand.
class SpaceGuard : public Sink {
 public:
  SpaceGuard(Sink& file, const DataDirectory& data, std::uint64_t reserve)
      : file_(file), data_(data), reserve_(reserve) {}

  /// Throws as require_space() does.
  void write(std::string_view bytes) override;

 private:
  Sink& file_;
  const DataDirectory& data_;
  std::uint64_t reserve_;
  std::uint64_t unchecked_ = 0;
};

}  // namespace pleat::runner

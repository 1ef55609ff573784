#include "stream_session.h"

#include <algorithm>
#include <utility>

#include "pleat/contracts/coreapi/viewer.h"

namespace pleat::web {
namespace {

constexpr Duration kKeepAlive = std::chrono::seconds(15);
constexpr std::size_t kHistoryLength = 500;
/// As an update's last index, it appends every item of the value.
constexpr int kAppendAll = -2;
/// Reading frames holds the loop, so other work gets a turn between batches.
constexpr std::size_t kFrameBatchBytes = 256 << 10;

/// In an update, null deletes, so a state cannot hold it.
void remove_nulls(Json& value) {
  for (auto item = value.begin(); value.is_structured() && item != value.end();) {
    remove_nulls(*item);
    item = item->is_null() ? value.erase(item) : std::next(item);
  }
}

Json with(Json path, Json last) {
  path.push_back(std::move(last));
  return path;
}

Json id_of(const Json& item) {
  return item.is_object() ? item.value("id", Json()) : Json();
}

bool holds_unit(const engine::Status& status, const engine::UnitId& id) {
  return std::ranges::any_of(status.units,
                             [&](const engine::UnitStatus& unit) { return unit.record.terms.id == id; });
}

}  // namespace

std::optional<std::string> text_in(const Json& command, const char* name) {
  return command.contains(name) && command[name].is_string() ? std::optional(command[name].get<std::string>())
                                                             : std::nullopt;
}

void StreamSession::send(const Json& message) {
  client_.send(dump_json(message));
  has_sent_ = true;
}

void StreamSession::receive(std::string_view message) {
  Json command;
  try {
    command = parse_json(message, "the message");
    dispatch(command);
  } catch (const Error& error) {
    refuse(command, error.what());
  } catch (const Json::exception& error) {
    refuse(command, fmt::format("the message is malformed: {}", error.what()));
  }
}

void StreamSession::dispatch(const Json& command) {
  const std::optional<std::string> name = text_in(command, "cmd");
  if (!name) {
    throw Error("the message has no cmd");
  }
  const bool enable = command.value("enable", Json()) == true;
  if (*name == "log") {
    log_.reset();
    if (enable) {
      log_.emplace();
      send_log(true);
    }
  } else if (*name == "wus") {
    history_.reset();
    if (enable) {
      history_.emplace();
      send_history(true);
    }
  } else if (*name == "viz") {
    watch(command);
  } else {
    run(*name, command);
  }
}

bool StreamSession::update(const engine::Status& status, MonoTime now) {
  if (client_.is_behind()) {
    return false;
  }
  Json current = state(status);
  remove_nulls(current);
  if (state_) {
    send_differences(Json::array(), *state_, current);
  } else {
    send(current);
  }
  state_ = std::move(current);
  if (log_) {
    send_log(false);
  }
  if (history_ && history_->closed_units != sources_.recorder.counters().closed_units) {
    send_history(false);
  }
  send_more();
  const bool has_more = send_frames(status, now);
  if (!has_sent_ && now - last_sent_ >= kKeepAlive) {
    send("ping");
  }
  if (std::exchange(has_sent_, false)) {
    last_sent_ = now;
  }
  return has_more;
}

void StreamSession::send_differences(Json path, const Json& before, const Json& after) {
  if (before.is_object() && after.is_object()) {
    for (const auto& member : before.items()) {
      if (!after.contains(member.key())) {
        send(with(with(path, member.key()), nullptr));
      }
    }
    for (const auto& member : after.items()) {
      send_differences(with(path, member.key()), before.value(member.key(), Json()), member.value());
    }
  } else if (before.is_array() && after.is_array()) {
    send_list_differences(path, before, after);
  } else if (before != after) {
    send(with(std::move(path), after));
  }
}

void StreamSession::send_list_differences(const Json& path, Json before, const Json& after) {
  // A unit that has gone is removed, rather than turned into its successor member by member.
  for (std::size_t i = before.size(); i-- > 0;) {
    if (std::ranges::none_of(after,
                             [id = id_of(before[i])](const Json& item) { return id_of(item) == id; })) {
      send(with(with(path, i), nullptr));
      before.erase(i);
    }
  }
  for (std::size_t i = 0; i < after.size(); ++i) {
    const bool is_same_item = i < before.size() && id_of(before[i]) == id_of(after[i]);
    send_differences(with(path, i), is_same_item ? before[i] : Json(), after[i]);
  }
  for (std::size_t i = before.size(); i-- > after.size();) {
    send(with(with(path, i), nullptr));
  }
}

void StreamSession::send_log(bool is_first) {
  Json lines = Json::array();
  for (const std::string& line : log_->take()) {
    lines.push_back(log_line(line));
  }
  if (is_first || !lines.empty()) {
    send(is_first ? Json::array({"log", lines}) : Json::array({"log", kAppendAll, lines}));
  }
}

void StreamSession::send_history(bool is_first) {
  std::vector<engine::ClosedUnit> units = backend().history(kHistoryLength);
  units.erase(std::ranges::find(units, history_->newest,
                                [](const engine::ClosedUnit& unit) { return unit.record.terms.id; }),
              units.end());
  history_ = {sources_.recorder.counters().closed_units,
              units.empty() ? history_->newest : units.front().record.terms.id};
  if (is_first) {
    send(Json::array({"wus", history(units)}));
  } else if (!units.empty()) {
    std::ranges::reverse(units);
    send(Json::array({"wus", kAppendAll, history(units)}));
  }
}

void StreamSession::watch(const Json& command) {
  frames_.reset();
  // The id becomes part of a path, so only one of ours will do. Clients often name one that has just ended.
  if (const std::optional<std::string> unit = text_in(command, "unit");
      unit && holds_unit(backend().status(), *unit)) {
    const Json frame = command.value("frame", Json());
    frames_.emplace(*unit, backend().unit_folder(*unit),
                    frame.is_number_unsigned() && frame <= coreapi::kViewerFrames ? frame.get<int>() : 0);
  }
}

bool StreamSession::send_frames(const engine::Status& status, MonoTime now) {
  if (frames_ && !holds_unit(status, frames_->unit())) {
    frames_.reset();
  }
  for (std::size_t bytes = 0; bytes < kFrameBatchBytes;) {
    const std::optional<std::string> message = frames_ ? frames_->next(now) : std::nullopt;
    if (!message) {
      return false;
    }
    client_.send(*message);
    has_sent_ = true;
    bytes += message->size();
  }
  return true;
}

}  // namespace pleat::web

// What both kinds of session share: version 8's grammar of updates, and its log, wus and viz commands.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pleat/base/json.h"
#include "pleat/client/web/session.h"

#include "feeds.h"

namespace pleat::web {

/// A member of a command, if it is there and of that type.
std::optional<std::string> text_in(const Json& command, const char* name);

class StreamSession : public Session {
 public:
  StreamSession(const Sources& sources, Client client) : sources_(sources), client_(std::move(client)) {}

  void receive(std::string_view message) final;
  bool update(const engine::Status& status, MonoTime now) final;

 protected:
  /// An object. A null member counts as absent.
  virtual Json state(const engine::Status& status) = 0;
  /// Any command but those for the feeds. Throws an Error to refuse it.
  virtual void run(const std::string& name, const Json& command) = 0;
  virtual void refuse(const Json& command, const std::string& reason) = 0;
  virtual Json log_line(const std::string& line) const = 0;
  virtual Json history(const std::vector<engine::ClosedUnit>& units) const = 0;
  /// For feeds of its own.
  virtual void send_more() {}

  void send(const Json& message);
  const Sources& sources() const { return sources_; }
  control::Backend& backend() const { return sources_.backend; }
  const Client& client() const { return client_; }

 private:
  struct HistoryFeed {
    std::int64_t closed_units = 0;
    engine::UnitId newest;
  };

  void dispatch(const Json& command);
  void send_differences(Json path, const Json& before, const Json& after);
  void send_list_differences(const Json& path, Json before, const Json& after);
  void send_log(bool is_first);
  void send_history(bool is_first);
  void watch(const Json& command);
  bool send_frames(const engine::Status& status, MonoTime now);

  const Sources& sources_;
  Client client_;
  /// What the client has been told.
  std::optional<Json> state_;
  bool has_sent_ = false;
  MonoTime last_sent_;
  std::optional<LogFeed> log_;
  std::optional<HistoryFeed> history_;
  std::optional<FrameFeed> frames_;
};

}  // namespace pleat::web

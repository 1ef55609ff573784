// One conversation on the command socket, apart from the socket and the clock (docs/control.md).
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pleat/base/lines.h"
#include "pleat/client/control/access.h"
#include "pleat/client/control/backend.h"

namespace pleat::control {

struct InfoSection {
  std::string title;
  std::vector<std::pair<std::string, std::string>> entries;
};

/// What all sessions share.
struct Surroundings {
  Backend& backend;
  Gate gate;
  std::filesystem::path log_file;
  MonoTime started;
  /// Takes a warning that a peer could cause again and again.
  std::function<void(const std::string&)> warn = [](const std::string&) {};
  /// Called once when a session sends screensaver, and with false when that session ends.
  std::function<void(bool)> show_screensaver = [](bool) {};
  /// Kept for a while, since HFM.NET asks every second and a battery's firmware can be slow.
  std::vector<InfoSection> info;
  MonoTime info_until;
};

class Shell;

class Session {
 public:
  /// `peer` is absent on control.sock. The greeting is the caller's to send.
  Session(Surroundings& surroundings, std::optional<Peer> peer);
  ~Session();

  void receive(std::string_view bytes);
  /// What was asked is still answered.
  void end_input() { input_ended_ = true; }
  /// False while enough lines are waiting.
  bool wants_input() const;
  Rights rights() const;

  struct Turn {
    std::string output;
    /// When there may be more to do, even without input.
    std::optional<MonoTime> next;
    bool close = false;
  };

  /// Does one small piece of work. Call it only while the peer keeps up, and the memory stays bounded.
  Turn work(MonoTime now);

 private:
  struct Grant {
    Rights rights = Rights::kNone;
    int password_generation = 0;
  };

  void take_line(std::string_view line);
  bool refresh_rights();
  std::string answer_next_line(MonoTime now);
  std::optional<std::string> authenticate(std::string_view written, MonoTime now);
  std::optional<MonoTime> next_time(MonoTime now) const;

  Surroundings& surroundings_;
  std::optional<Peer> peer_;
  std::unique_ptr<Shell> shell_;
  LineSplitter splitter_;
  std::deque<std::string> lines_;
  std::size_t waiting_bytes_ = 0;
  /// The end of the present command's reply, held until the command is over.
  std::string reply_end_;
  Grant grant_;
  MonoTime next_password_;
  bool input_ended_ = false;
  bool closed_ = false;
};

}  // namespace pleat::control

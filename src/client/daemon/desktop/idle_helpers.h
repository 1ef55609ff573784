// Listens to the pleat-idle programs in the desktop sessions.
#pragma once

#include <list>

#include "pleat/base/lines.h"
#include "pleat/host/desktop/presence.h"

#include "services.h"

namespace pleat::daemon {

class IdleHelpers {
 public:
  /// Throws if it cannot listen.
  IdleHelpers(const Services& services, std::function<void()> on_change);
  IdleHelpers(const IdleHelpers&) = delete;
  IdleHelpers& operator=(const IdleHelpers&) = delete;
  ~IdleHelpers();

  /// The machine is idle when every desktop is. Nothing if no helper knows.
  std::optional<host::Presence> presence() const;

 private:
  struct Helper {
    std::optional<io::Stream> stream;
    std::optional<LineSplitter> lines;
    /// A helper that falls silent is no longer believed.
    std::optional<io::Timer> expiry;
    std::optional<host::Presence> presence;
  };

  void accept(OsHandle connection);
  void hear(Helper& helper, std::string_view line);

  const Services& services_;
  std::function<void()> on_change_;
  fs::path path_;
  std::list<Helper> helpers_;
  io::Acceptor acceptor_;
};

}  // namespace pleat::daemon

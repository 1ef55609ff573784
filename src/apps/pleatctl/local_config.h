// The config.xml of this machine's daemon, for the commands that work whether or not it runs.
#pragma once

#include "pleat/client/config/editor.h"

#include "target.h"

namespace pleat {

class LocalConfig {
 public:
  /// Looks for the daemon unless `file` names its config.xml. Throws if it runs and this user may not use its
  /// control.sock, since a file that is written instead might not be the one that it reads.
  LocalConfig(const Target& target, const std::optional<std::string>& file);

  /// Its control.sock, if it runs.
  const std::optional<control::DaemonAddress>& daemon() const { return daemon_; }
  /// Reads the file. A daemon's own flags are not in it.
  config::Config read() const;
  /// For when there is no daemon.
  void edit(const std::vector<config::Edit>& edits) const;
  /// Says why no daemon has taken the edit up, and how to start one that will.
  std::string why_unseen() const;

 private:
  std::optional<control::DaemonAddress> daemon_;
  /// The flags that the daemon has, or will have.
  std::vector<std::string> flags_;
  /// Why there is no daemon.
  std::string absence_;
};

}  // namespace pleat

// An icon in the notification area, with a menu. Only Windows has it.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "pleat/base/clock.h"

namespace pleat::host {

struct TrayItem {
  /// Empty for a separator.
  std::string label;
  /// Without one, the item only informs.
  std::function<void()> action;
};

struct TrayLook {
  /// The numbers of the program's icons.
  enum class Icon { kFolding = 1, kResting, kTrouble };

  Icon icon = Icon::kResting;
  std::string tooltip;
  /// A click on the icon chooses the first item that has an action.
  std::vector<TrayItem> menu;
};

/// Every call, and every callback, is on the thread that made it.
class TrayIcon {
 public:
  /// `on_close` comes when another program, such as the installer, asks this one to end.
  explicit TrayIcon(std::function<void()> on_close);
  ~TrayIcon();

  void show(TrayLook look);
  /// Handles clicks for up to that long.
  void serve(Duration longest);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// A URL or a file, in the program that the user has chosen for it.
void open_on_desktop(const std::string& target);
/// For a program that has no console. Returns when the user has read it.
void show_message(const std::string& text);

}  // namespace pleat::host

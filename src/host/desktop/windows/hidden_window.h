// Windows tells a program of sleep, logoff and clicks only through a window.
#pragma once

#include <functional>

#include "pleat/system/windows/api.h"

namespace pleat::host {

/// It belongs to the thread that makes it.
class HiddenWindow {
 public:
  /// Returns nothing for a message that it leaves to Windows.
  using Handler = std::function<std::optional<LRESULT>(UINT message, WPARAM first, LPARAM second)>;

  HiddenWindow(const wchar_t* class_name, Handler handler);
  HiddenWindow(const HiddenWindow&) = delete;
  HiddenWindow& operator=(const HiddenWindow&) = delete;
  ~HiddenWindow();

  HWND get() const { return window_; }
  /// Returns once it has handled some messages, `event` is set, or the time has passed.
  static void serve(const OsHandle* event, DWORD milliseconds);

 private:
  static LRESULT CALLBACK dispatch(HWND window, UINT message, WPARAM first, LPARAM second);

  Handler handler_;
  HWND window_ = nullptr;
};

}  // namespace pleat::host

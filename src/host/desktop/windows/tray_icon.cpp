#include "pleat/host/desktop/tray_icon.h"

#include <boost/algorithm/string/replace.hpp>

#include "hidden_window.h"
// This needs windows.h.
#include <shellapi.h>

namespace pleat::host {
namespace {

constexpr UINT kIconMessage = WM_APP;

}  // namespace

struct TrayIcon::State {
  explicit State(std::function<void()> callback) : on_close(std::move(callback)) {}

  void draw() {
    const std::wstring tooltip = windows::widen(look.tooltip);
    NOTIFYICONDATAW icon{.cbSize = sizeof icon,
                         .hWnd = window.get(),
                         .uFlags = NIF_ICON | NIF_MESSAGE | NIF_TIP,
                         .uCallbackMessage = kIconMessage,
                         .hIcon = LoadIconW(GetModuleHandleW(nullptr), MAKEINTRESOURCEW(look.icon))};
    tooltip.copy(icon.szTip, std::size(icon.szTip) - 1);
    // At logon the taskbar may not be there yet, and it forgets its icons when it restarts.
    if (Shell_NotifyIconW(NIM_MODIFY, &icon) == 0) {
      Shell_NotifyIconW(NIM_ADD, &icon);
    }
    SetWindowTextW(window.get(), tooltip.c_str());
  }

  void open_menu() {
    HMENU menu = CreatePopupMenu();
    UINT_PTR number = 0;
    for (const TrayItem& item : look.menu) {
      // A single & would underline the next letter.
      AppendMenuW(menu,
                  item.label.empty() ? MF_SEPARATOR
                  : item.action      ? MF_STRING
                                     : MF_GRAYED,
                  ++number, windows::widen(boost::replace_all_copy(item.label, "&", "&&")).c_str());
    }
    POINT place{};
    GetCursorPos(&place);
    // Otherwise a click elsewhere would not close it.
    SetForegroundWindow(window.get());
    TrackPopupMenu(menu, TPM_RIGHTBUTTON, place.x, place.y, 0, window.get(), nullptr);
    DestroyMenu(menu);
  }

  void choose(std::vector<TrayItem>::const_iterator item) const {
    if (item != look.menu.end() && item->action) {
      // The action may replace the menu.
      std::function(item->action)();
    }
  }

  std::optional<LRESULT> handle(UINT message, WPARAM first, LPARAM second) {
    if (message == kIconMessage && second == WM_LBUTTONUP) {
      choose(std::ranges::find_if(look.menu, [](const TrayItem& item) { return item.action != nullptr; }));
    } else if (message == kIconMessage && second == WM_RBUTTONUP) {
      open_menu();
    } else if (message == WM_COMMAND && first >= 1 && first <= look.menu.size()) {
      choose(look.menu.begin() + static_cast<std::ptrdiff_t>(first) - 1);
    } else if (message == WM_CLOSE) {
      on_close();
    } else {
      return std::nullopt;
    }
    return 0;
  }

  std::function<void()> on_close;
  TrayLook look;
  HiddenWindow window{L"PleatTray", std::bind_front(&State::handle, this)};
};

TrayIcon::TrayIcon(std::function<void()> on_close) : state_(std::make_unique<State>(std::move(on_close))) {}

TrayIcon::~TrayIcon() {
  NOTIFYICONDATAW icon{.cbSize = sizeof icon, .hWnd = state_->window.get()};
  Shell_NotifyIconW(NIM_DELETE, &icon);
}

void TrayIcon::show(TrayLook look) {
  state_->look = std::move(look);
  state_->draw();
}

void TrayIcon::serve(Duration longest) {
  HiddenWindow::serve(nullptr, static_cast<DWORD>(longest.count()));
}

void open_on_desktop(const std::string& target) {
  ShellExecuteW(nullptr, nullptr, windows::widen(target).c_str(), nullptr, nullptr, SW_SHOWNORMAL);
}

void show_message(const std::string& text) {
  MessageBoxW(nullptr, windows::widen(text).c_str(), L"Pleat", MB_ICONWARNING);
}

}  // namespace pleat::host

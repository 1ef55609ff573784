#include "hidden_window.h"

namespace pleat::host {

HiddenWindow::HiddenWindow(const wchar_t* class_name, Handler handler) : handler_(std::move(handler)) {
  const WNDCLASSW kind{
      .lpfnWndProc = dispatch, .hInstance = GetModuleHandleW(nullptr), .lpszClassName = class_name};
  RegisterClassW(&kind);
  // One that is only for messages would miss those that go to every window.
  window_ = CreateWindowW(class_name, L"Pleat", 0, 0, 0, 0, 0, nullptr, nullptr, kind.hInstance, nullptr);
  if (window_ == nullptr) {
    windows::throw_last_error("cannot make a window");
  }
  SetWindowLongPtrW(window_, GWLP_USERDATA, reinterpret_cast<LONG_PTR>(this));
}

HiddenWindow::~HiddenWindow() {
  SetWindowLongPtrW(window_, GWLP_USERDATA, 0);
  DestroyWindow(window_);
}

void HiddenWindow::serve(const OsHandle* event, DWORD milliseconds) {
  HANDLE awaited = event != nullptr ? windows::raw(*event) : nullptr;
  MsgWaitForMultipleObjectsEx(event != nullptr ? 1 : 0, &awaited, milliseconds, QS_ALLINPUT,
                              MWMO_INPUTAVAILABLE);
  for (MSG message{}; PeekMessageW(&message, nullptr, 0, 0, PM_REMOVE) != 0;) {
    DispatchMessageW(&message);
  }
}

LRESULT CALLBACK HiddenWindow::dispatch(HWND window, UINT message, WPARAM first, LPARAM second) {
  auto* self = reinterpret_cast<HiddenWindow*>(GetWindowLongPtrW(window, GWLP_USERDATA));
  const std::optional<LRESULT> answer =
      self != nullptr ? self->handler_(message, first, second) : std::nullopt;
  return answer ? *answer : DefWindowProcW(window, message, first, second);
}

}  // namespace pleat::host

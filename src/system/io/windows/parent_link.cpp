#include "pleat/system/io/parent_link.h"

#include <array>
#include <mutex>

#include "pleat/base/environment.h"
#include "pleat/base/text.h"

#include "transfer.h"

namespace pleat::io {
namespace {

/// Never closed, since Windows' thread may come late.
HANDLE stop_request() {
  static const HANDLE event = CreateEventW(nullptr, FALSE, FALSE, nullptr);
  return event;
}

BOOL WINAPI on_request_to_stop(DWORD event) {
  SetEvent(stop_request());
  if (event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT) {
    // The process ends when this returns, and otherwise when Windows has waited long enough.
    Sleep(INFINITE);
  }
  return TRUE;
}

OsHandle inherited_channel(const char* name) {
  const std::optional<int> number = parse_number<int>(pleat::variable(name));
  return number && SetHandleInformation(LongToHandle(*number), HANDLE_FLAG_INHERIT, 0) != 0
             ? OsHandle(*number)
             : OsHandle();
}

}  // namespace

void ParentLink::hold_stop_requests() {
  stop_request();
  SetConsoleCtrlHandler(on_request_to_stop, TRUE);
}

ParentLink::ParentLink(const char* channel_variable) : channel_(inherited_channel(channel_variable)) {}

void ParentLink::send(std::string_view bytes, IfFull if_full) {
  if (!channel_) {
    return;
  }
  // A write that has to wait is left to finish, since a part of a line would spoil the next one.
  static std::mutex mutex;
  static auto* const transfer = new Transfer(channel_);
  const DWORD patience = if_full == IfFull::kDrop ? 0 : INFINITE;
  const std::lock_guard lock(mutex);
  if (!transfer->is_started() || transfer->wait(patience)) {
    transfer->start_writing(std::string(bytes));
    transfer->wait(patience);
  }
}

void ParentLink::watch(int lifeline_pid, const std::function<void(std::string_view)>& on_bytes,
                       const std::function<void(const std::string&)>& on_stop_request) {
  const OsHandle never = windows::make_event();
  const OsHandle lifeline = windows::own(OpenProcess(SYNCHRONIZE, FALSE, lifeline_pid));
  // A sandbox may forbid opening it, and then the process still exists.
  if (lifeline_pid != 0 && !lifeline && GetLastError() != ERROR_ACCESS_DENIED) {
    return;
  }
  Transfer input(channel_);
  const std::array sources{stop_request(), windows::raw(input.event()),
                           windows::raw(lifeline ? lifeline : never)};
  while (!input.met_end()) {
    if (channel_ && !input.is_started()) {
      input.start_reading();
    }
    const DWORD ready = WaitForMultipleObjects(sources.size(), sources.data(), FALSE, INFINITE);
    if (ready == WAIT_OBJECT_0) {
      on_stop_request("interrupted from the console");
    } else if (ready == WAIT_OBJECT_0 + 1 && input.wait(0)) {
      on_bytes(input.bytes());
    } else {
      return;
    }
  }
}

}  // namespace pleat::io

#include "transfer.h"

namespace pleat::io {
namespace {

constexpr std::size_t kReadBytes = 16 << 10;

bool carries_messages(const OsHandle& pipe) {
  DWORD flags = 0;
  return GetNamedPipeInfo(windows::raw(pipe), &flags, nullptr, nullptr, nullptr) != 0 &&
         (flags & PIPE_TYPE_MESSAGE) != 0;
}

}  // namespace

Transfer::Transfer(const OsHandle& handle)
    : handle_(handle), empty_read_is_end_(is_socket(handle) || carries_messages(handle)) {}

void Transfer::start_reading() {
  buffer_.resize(kReadBytes);
  reading_ = true;
  overlapped_ = {.hEvent = windows::raw(event_)};
  begin(ReadFile(windows::raw(handle_), buffer_.data(), buffer_.size(), nullptr, &overlapped_));
}

void Transfer::start_writing(std::string bytes) {
  buffer_ = std::move(bytes);
  reading_ = false;
  overlapped_ = {.hEvent = windows::raw(event_)};
  begin(WriteFile(windows::raw(handle_), buffer_.data(), buffer_.size(), nullptr, &overlapped_));
}

void Transfer::begin(BOOL accepted) {
  started_ = true;
  met_end_ = accepted == 0 && GetLastError() != ERROR_IO_PENDING;
  if (met_end_) {
    SetEvent(windows::raw(event_));
  }
}

bool Transfer::wait(DWORD milliseconds) {
  if (WaitForSingleObject(windows::raw(event_), milliseconds) != WAIT_OBJECT_0) {
    return false;
  }
  DWORD count = 0;
  if (!met_end_) {
    met_end_ = GetOverlappedResult(windows::raw(handle_), &overlapped_, &count, TRUE) != 0
                   ? reading_ && count == 0 && empty_read_is_end_
                   : GetLastError() != ERROR_OPERATION_ABORTED;
  }
  buffer_.resize(count);
  started_ = false;
  return true;
}

void Transfer::cancel() {
  if (started_) {
    CancelIoEx(windows::raw(handle_), &overlapped_);
    wait(INFINITE);
  }
}

}  // namespace pleat::io

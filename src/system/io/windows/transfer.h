// One read or write at a time on a pipe or socket, which goes on while its thread does something else.
#pragma once

#include "pleat/system/windows/api.h"

namespace pleat::io {

inline bool is_socket(const OsHandle& handle) {
  return handle.kind() == OsHandle::Kind::kWinsock;
}

class Transfer {
 public:
  /// The handle must be overlapped, and outlive this.
  explicit Transfer(const OsHandle& handle);
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer() { cancel(); }

  void start_reading();
  void start_writing(std::string bytes);
  bool is_started() const { return started_; }
  /// Set when the transfer has ended.
  const OsHandle& event() const { return event_; }

  /// Whether it has ended within that time. If so, another may start.
  bool wait(DWORD milliseconds);
  /// Ends it, though it may turn out to have moved some bytes.
  void cancel();

  /// The peer has gone, or will send no more.
  bool met_end() const { return met_end_; }
  /// What was read or written. While a write is under way, all of it.
  std::string_view bytes() const { return buffer_; }

 private:
  void begin(BOOL accepted);

  const OsHandle& handle_;
  /// As on a socket. Pleat's pipes of messages take an empty one for the same, since they cannot be half
  /// closed.
  bool empty_read_is_end_;
  OsHandle event_ = windows::make_event();
  OVERLAPPED overlapped_{};
  std::string buffer_;
  bool started_ = false;
  bool reading_ = false;
  bool met_end_ = false;
};

}  // namespace pleat::io

// Lets the event loop wait for an event or a process.
#pragma once

#include <boost/asio/windows/object_handle.hpp>

#include "pleat/system/windows/api.h"

#include "loop_state.h"

namespace pleat::io {

using SignalWait = asio::windows::object_handle;

/// It has a handle of its own, which it closes.
inline SignalWait make_wait(asio::io_context& context, const OsHandle& handle) {
  HANDLE copy = nullptr;
  if (DuplicateHandle(GetCurrentProcess(), windows::raw(handle), GetCurrentProcess(), &copy, 0, FALSE,
                      DUPLICATE_SAME_ACCESS) == 0) {
    windows::throw_last_error("cannot wait for an event");
  }
  return {context, copy};
}

}  // namespace pleat::io

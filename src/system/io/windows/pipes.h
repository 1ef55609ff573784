// Named pipes, which stand in for Unix sockets and for pipes that the event loop reads.
#pragma once

#include "pleat/system/windows/api.h"

namespace pleat::io {

/// One that nobody can guess, and so nobody can have taken.
std::wstring new_pipe_name();

/// An overlapped instance, which only this account on this machine can open. `type` is PIPE_TYPE_BYTE or
/// PIPE_TYPE_MESSAGE.
OsHandle serve_pipe(const std::wstring& name, DWORD type, DWORD flags = FILE_FLAG_FIRST_PIPE_INSTANCE);
/// For the next client of the same control pipe.
OsHandle next_instance(const OsHandle& pipe);

}  // namespace pleat::io

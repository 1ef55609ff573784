#include "pipes.h"

#include <array>
#include <random>

#include "pleat/system/io/process.h"
#include "pleat/system/windows/security.h"

namespace pleat::io {
namespace {

constexpr DWORD kPipeBytes = 64 << 10;

Pipe connected_pair(DWORD access, DWORD flags) {
  const std::wstring name = new_pipe_name();
  Pipe ends{serve_pipe(name, PIPE_TYPE_BYTE), windows::open_file(name, access, OPEN_EXISTING, flags)};
  if (!ends.write) {
    windows::throw_last_error("cannot make a pipe");
  }
  return ends;
}

}  // namespace

std::wstring new_pipe_name() {
  std::random_device entropy;
  return windows::widen(fmt::format(R"(\\.\pipe\pleat-{:08x}{:08x}{:08x})", entropy(), entropy(), entropy()));
}

OsHandle serve_pipe(const std::wstring& name, DWORD type, DWORD flags) {
  OsHandle pipe =
      windows::own(CreateNamedPipeW(name.c_str(), PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED | flags,
                                    type | PIPE_REJECT_REMOTE_CLIENTS, PIPE_UNLIMITED_INSTANCES, kPipeBytes,
                                    kPipeBytes, 0, windows::Security::for_owner_alone().attributes()));
  if (!pipe) {
    windows::throw_last_error("cannot make the pipe {}", windows::narrow(name));
  }
  return pipe;
}

OsHandle next_instance(const OsHandle& pipe) {
  struct {
    DWORD bytes;
    std::array<wchar_t, MAX_PATH> text;
  } name{};
  if (GetFileInformationByHandleEx(windows::raw(pipe), FileNameInfo, &name, sizeof name) == 0) {
    windows::throw_last_error("cannot learn a pipe's name");
  }
  return serve_pipe(LR"(\\.\pipe)" + std::wstring(name.text.data(), name.bytes / sizeof(wchar_t)),
                    PIPE_TYPE_MESSAGE, 0);
}

/// The end that is written is a child's standard stream, which must not be overlapped.
Pipe make_pipe() {
  return connected_pair(GENERIC_WRITE | FILE_READ_ATTRIBUTES, 0);
}

Pipe make_socket_pair() {
  return connected_pair(GENERIC_READ | GENERIC_WRITE, FILE_FLAG_OVERLAPPED);
}

}  // namespace pleat::io

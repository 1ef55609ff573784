#include "pleat/system/io/local_socket.h"

#include "pleat/base/text.h"
#include "pleat/system/windows/security.h"

#include "pipes.h"
#include "transfer.h"

namespace pleat::io {

OsHandle listen_at(const fs::path& path) {
  const std::wstring name = new_pipe_name();
  OsHandle pipe = serve_pipe(name, PIPE_TYPE_MESSAGE);
  write_file_atomically(path, windows::narrow(name) + "\n", 0600);
  return pipe;
}

OsHandle connect_to(const fs::path& path, Duration timeout) {
  const std::wstring name = windows::widen(trim(read_file(path, MAX_PATH)));
  if (!name.starts_with(LR"(\\.\pipe\)")) {
    throw SystemError(ENOTSOCK, "cannot connect to " + path.string());
  }
  OsHandle pipe;
  do {
    // The server may learn who calls, but not act as them.
    pipe = windows::open_file(name, GENERIC_READ | GENERIC_WRITE, OPEN_EXISTING,
                              FILE_FLAG_OVERLAPPED | SECURITY_SQOS_PRESENT | SECURITY_IDENTIFICATION);
  } while (!pipe && GetLastError() == ERROR_PIPE_BUSY &&
           WaitNamedPipeW(name.c_str(), windows::patience_ms(timeout)) != 0);
  ULONG server = 0;
  if (!pipe || GetNamedPipeServerProcessId(windows::raw(pipe), &server) == 0) {
    windows::throw_last_error("cannot connect to {}", path.string());
  }
  // Anyone can take the name that a killed daemon has left behind.
  if (windows::standing_of(server) != windows::Standing::kOwnAccount) {
    throw SystemError(ECONNREFUSED,
                      fmt::format("another account serves the pipe that {} names", path.string()));
  }
  return pipe;
}

bool send_all(const OsHandle& socket, std::string_view bytes, Duration timeout) {
  Transfer transfer(socket);
  transfer.start_writing(std::string(bytes));
  const bool sent = transfer.wait(windows::patience_ms(timeout)) && !transfer.met_end();
  errno = sent ? 0 : EPIPE;
  return sent;
}

std::optional<std::string> receive_some(const OsHandle& socket, Duration timeout) {
  Transfer transfer(socket);
  transfer.start_reading();
  if (!transfer.wait(windows::patience_ms(timeout))) {
    transfer.cancel();
  }
  return transfer.bytes().empty() && !transfer.met_end() ? std::nullopt
                                                         : std::optional<std::string>(transfer.bytes());
}

void end_sending(const OsHandle& socket) {
  if (is_socket(socket)) {
    shutdown(windows::socket_of(socket), SD_SEND);
  } else {
    // Read together with earlier bytes, the empty message would go unnoticed.
    FlushFileBuffers(windows::raw(socket));
    send_all(socket, "", {});
  }
}

}  // namespace pleat::io

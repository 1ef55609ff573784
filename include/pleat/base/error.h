// The exceptions that Pleat throws. A message names the thing, the cause and, where known, the remedy.
#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

#include <fmt/core.h>

namespace pleat {

class Error : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

/// What was asked for is wrong in itself, whatever the state of things; programs exit with 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// The operating system refused, so the fault lies with this machine rather than with the input.
class SystemError : public Error {
 public:
  /// `action` reads "cannot open x"; the system's description of `code` is appended.
  SystemError(int code, const std::string& action);
  SystemError(const std::error_code& error, const std::string& action);

  /// An errno.
  int code() const { return code_; }
  bool disk_full() const;
  /// Another program holds the file.
  bool in_use() const { return code_ == EBUSY; }

 private:
  int code_;
};

/// Throws a SystemError for the current `errno`.
template <typename... Args>
[[noreturn]] void throw_errno(fmt::format_string<Args...> format, Args&&... args) {
  const int code = errno;
  throw SystemError(code, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace pleat

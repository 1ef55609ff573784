// The ways in which a launch can fail, and whose fault each one is.
#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <string_view>
#include <system_error>

#include "pleat/base/error.h"
#include "pleat/contracts/coreapi/channel.h"

namespace pleat::core {

/// A verdict and the exit code that says the same to a v8 client.
struct Ending {
  coreapi::Verdict verdict;
  int exit_code = 0;
};

/// With the outcome's usual exit code.
Ending make_ending(coreapi::Outcome outcome, std::string reason = {}, std::string remedy = {});

/// A failure whose class is known.
class Fault : public Error {
 public:
  explicit Fault(Ending ending) : Error("{}", ending.verdict.reason), ending_(std::move(ending)) {}
  const Ending& ending() const { return ending_; }

 private:
  Ending ending_;
};

/// The simulation went wrong. Whether unit or device is at fault is still open.
class BadState : public Error {
 public:
  BadState(std::int64_t step, std::string_view reason) : Error("{}", reason), step_(step) {}
  std::int64_t step() const { return step_; }

 private:
  std::int64_t step_;
};

/// The state is plausible, but the host computes other forces or energies for it.
class WrongAnswer : public BadState {
 public:
  using BadState::BadState;
};

/// The fast path lacks something that the simulation needs, or kernels for the card. Nothing is broken.
class Unsupported : public BadState {
 public:
  using BadState::BadState;
};

/// Whatever is not known to be the unit's fault is the host's.
Ending ending_of(const std::exception_ptr& failure);

[[noreturn]] void throw_bad_unit(std::string_view reason);

/// Runs code that reads the unit's files, so that any failure but the system's own is the unit's fault.
template <typename Read>
auto blaming_unit(Read read) {
  try {
    return read();
  } catch (const SystemError&) {
    throw;
  } catch (const Error& error) {
    throw_bad_unit(error.what());
  }
}

}  // namespace pleat::core

// Turns what a job throws into the fault class that decides what happens next.
#pragma once

#include <exception>

#include "pleat/base/error.h"
#include "pleat/client/engine/events.h"

namespace pleat::runner {

/// For a job that knows the class of its failure.
class FailureError : public Error {
 public:
  explicit FailureError(engine::Failure what) : Error("{}", what.reason.text), failure(std::move(what)) {}

  engine::Failure failure;
};

/// An Error of no more particular type means that outside input failed a check.
engine::Failure to_failure(const std::exception& error);

}  // namespace pleat::runner

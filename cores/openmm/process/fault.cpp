#include "fault.h"

#include "pleat/base/text.h"
#include "pleat/contracts/coreapi/exit_code.h"

namespace pleat::core {
namespace {

using coreapi::Outcome;

int usual_exit_code(Outcome outcome) {
  switch (outcome) {
    case Outcome::kFinished:
      return coreapi::kFinishedUnit;
    case Outcome::kInterrupted:
      return coreapi::kInterrupted;
    case Outcome::kRestart:
      return coreapi::kCoreRestart;
    case Outcome::kBadUnit:
    case Outcome::kUnstable:
      return coreapi::kBadWorkUnit;
    case Outcome::kDeviceFault:
      return coreapi::kUnstableMachine;
    case Outcome::kDiskFull:
      return coreapi::kFileIoError;
    case Outcome::kHostFault:
      break;
  }
  return coreapi::kCoreStartupError;
}

Ending refused_by_system(bool disk_full, std::string reason) {
  if (disk_full) {
    return make_ending(Outcome::kDiskFull, std::move(reason), "Free some space on that disk");
  }
  return {{Outcome::kHostFault, std::move(reason)}, coreapi::kFileIoError};
}

}  // namespace

Ending make_ending(Outcome outcome, std::string reason, std::string remedy) {
  return {{outcome, std::move(reason), std::move(remedy)}, usual_exit_code(outcome)};
}

Ending ending_of(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const Fault& fault) {
    return fault.ending();
  } catch (const SystemError& error) {
    return refused_by_system(error.disk_full(), error.what());
  } catch (const std::system_error& error) {
    return refused_by_system(SystemError(error.code(), "").disk_full(), error.what());
  } catch (const std::bad_alloc&) {
    return {{Outcome::kHostFault, "there is too little memory for this unit",
             "Close other programs, or raise the memory limit"},
            coreapi::kMallocError};
  } catch (const std::exception& error) {
    return make_ending(Outcome::kHostFault, printable(error.what()));
  } catch (...) {
    return make_ending(Outcome::kHostFault, "a library failed without saying why");
  }
}

void throw_bad_unit(std::string_view reason) {
  throw Fault(make_ending(Outcome::kBadUnit, printable(reason)));
}

}  // namespace pleat::core

#include "pleat/base/error.h"

#include <system_error>

namespace pleat {

SystemError::SystemError(int code, const std::string& action)
    : Error("{}: {}", action, std::generic_category().message(code)), code_(code) {}

}  // namespace pleat

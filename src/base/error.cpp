#include "pleat/base/error.h"

#include <system_error>

namespace pleat {

SystemError::SystemError(int code, const std::string& action)
    : Error("{}: {}", action, std::generic_category().message(code)), code_(code) {}

SystemError::SystemError(const std::error_code& error, const std::string& action)
    : Error("{}: {}", action, error.message()), code_(error.default_error_condition().value()) {}

}  // namespace pleat

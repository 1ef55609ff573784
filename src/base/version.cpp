#include "pleat/base/version.h"

namespace pleat {

std::string_view version() {
  return PLEAT_VERSION;
}

}  // namespace pleat

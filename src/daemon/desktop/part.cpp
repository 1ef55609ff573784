#include "../part.h"

namespace pleat::daemon {

std::unique_ptr<Part> make_desktop(const Services& /*services*/, control::Backend& /*backend*/) {
  return std::make_unique<Part>();
}

}  // namespace pleat::daemon

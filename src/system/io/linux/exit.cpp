#include "pleat/system/io/exit.h"

#include <cstdlib>

namespace pleat::io {

void exit_at_once(int code) {
  std::_Exit(code);
}

}  // namespace pleat::io

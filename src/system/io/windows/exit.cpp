#include "pleat/system/io/exit.h"

#include <cstdlib>

#include "pleat/system/windows/api.h"

namespace pleat::io {

/// std::_Exit() would end the other threads, and then let each DLL clean up amid the locks that they held.
void exit_at_once(int code) {
  TerminateProcess(GetCurrentProcess(), code);
  std::_Exit(code);
}

}  // namespace pleat::io

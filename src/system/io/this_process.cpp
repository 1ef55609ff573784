#include "pleat/system/io/this_process.h"

#include <csignal>
#include <cstring>

#include <unistd.h>

namespace pleat::io {

Environment current_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (char* equals = std::strchr(*entry, '=')) {
      environment.emplace(std::string(*entry, equals), equals + 1);
    }
  }
  return environment;
}

std::string variable(const Environment& environment, const std::string& name) {
  const auto found = environment.find(name);
  return found != environment.end() ? found->second : "";
}

int process_id() {
  return getpid();
}

std::filesystem::path own_executable() {
  return std::filesystem::read_symlink("/proc/self/exe");
}

void ignore_hangups() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGHUP, SIG_IGN);
}

}  // namespace pleat::io

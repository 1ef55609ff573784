#include "bundled.h"

#include "pleat/base/error.h"
#include "pleat/base/version.h"
#include "pleat/io/process.h"

namespace pleat {
namespace {

fs::path bundled(const fs::path& relative) {
  const fs::path path = io::own_executable().parent_path().parent_path() / relative;
  if (!fs::exists(path)) {
    throw Error("{} is missing. Build it with packaging/quickstart build", path.string());
  }
  return path;
}

std::string core_name() {
  return fmt::format("cores/pleat-core-{}-slim", version());
}

}  // namespace

fs::path bundled_program(const std::string& name) {
  return bundled("bin/" + name);
}

fs::path bundled_core_folder() {
  return bundled(core_name());
}

fs::path bundled_core_archive() {
  return bundled(core_name() + ".tar.bz2");
}

fs::path bundled_demo_inputs() {
  return bundled("demo/villin");
}

}  // namespace pleat

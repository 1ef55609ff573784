#include "bundled.h"

#include "pleat/base/error.h"
#include "pleat/base/version.h"
#include "pleat/system/io/conventions.h"
#include "pleat/system/io/process.h"

namespace pleat {
namespace {

/// A build tree has its cores and demo beside bin/. An installation has them under lib/pleat and share/pleat.
/// Both are found from the program, so that either can be moved.
fs::path bundled(const fs::path& installed_folder, const fs::path& relative, std::string_view package) {
  if (!io::kIsLinux) {
    throw Error(
        "{} comes only with Pleat for Linux. Here, join a lab, or give pleatctl run a core's folder in "
        "--core",
        relative.filename().string());
  }
  const fs::path top = io::own_executable().parent_path().parent_path();
  const fs::path installed = top / installed_folder / relative;
  for (const fs::path& path : {installed, top / relative}) {
    if (fs::exists(path)) {
      return path;
    }
  }
  if (fs::exists(top / "CMakeCache.txt")) {
    throw Error("{} is missing. Build it with packaging/quickstart build", (top / relative).string());
  }
  throw Error("{} is missing. Install the {} package, which carries it, or Pleat's whole tarball",
              installed.string(), package);
}

std::string core_name() {
  return fmt::format("cores/pleat-core-{}-slim", version());
}

}  // namespace

fs::path bundled_program(const std::string& name) {
  return bundled("", "bin/" + name, name == "pleat-server" ? name : "pleat");
}

fs::path bundled_core_folder() {
  return bundled("lib/pleat", core_name(), "pleat-server");
}

fs::path bundled_core_archive() {
  return bundled("lib/pleat", core_name() + ".tar.bz2", "pleat-server");
}

fs::path bundled_demo_inputs() {
  return bundled("share/pleat", "demo/villin", "pleat-server");
}

}  // namespace pleat

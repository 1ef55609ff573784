// Landlock can only allow, and a rule covers a whole tree. So a folder that holds something hidden is
// replaced by its entries, one by one, down to the hidden path.
#include "paths.h"

#include <algorithm>
#include <array>

#include <pwd.h>
#include <unistd.h>

#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/system/io/library_path.h"

namespace pleat::sandbox {
namespace {

constexpr std::string_view kSystemTrees = "/usr /bin /sbin /lib /lib32 /lib64 /nix/store /gnu/store";
/// People keep their own things in /opt and /usr/local. These are how the GPU makers' folders there begin.
constexpr std::string_view kVendorNames = "amdgpu cuda intel nvidia rocm";
/// A conda environment or a cluster's file system is too large to search to the bottom before each launch.
constexpr int kSearchDepth = 3;
/// Not the whole of /etc: when the daemon is root, the core owns /etc/shadow even without capabilities.
constexpr std::string_view kEtcEntries =
    "OpenCL amd drirc group hwloc ld.so.cache ld.so.conf ld.so.conf.d ld.so.preload locale.alias localtime "
    "nsswitch.conf nvidia os-release passwd ssl/openssl.cnf";
/// Not the whole of /proc: other processes' command lines can hold a passkey.
constexpr std::string_view kProcEntries =
    "cpuinfo devices driver filesystems loadavg meminfo misc modules stat sys uptime version";
/// What an OpenCL driver uses of the prefix that it is installed in. PoCL compiles and links with these.
constexpr std::string_view kPrefixEntries = "bin lib lib64 libexec share/pocl x86_64-conda-linux-gnu";

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    entries.push_back(entry->path());
  }
  return entries;
}

/// Whether `path` is `folder` or lies beneath it. Both are canonical.
bool is_within(const fs::path& path, const fs::path& folder) {
  const std::string& text = path.native();
  const std::string& start = folder.native();
  return text.starts_with(start) &&
         (text.size() == start.size() || start == "/" || text[start.size()] == '/');
}

bool is_library(const fs::path& path) {
  const std::string name = path.filename();
  return name.ends_with(".so") || name.find(".so.") != std::string::npos;
}

/// Whether other users are kept out. Never so for a link.
bool is_private(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::symlink_status(path, error);
  return !error && (status.permissions() & fs::perms::others_read) == fs::perms::none;
}

std::vector<fs::path> home_folders() {
  std::vector<fs::path> homes = entries_of("/home");
  homes.insert(homes.end(), {"/home", "/root", io::variable(io::current_environment(), "HOME")});
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> buffer{};
  if (getpwuid_r(geteuid(), &entry, buffer.data(), buffer.size(), &found) == 0 && found != nullptr) {
    homes.emplace_back(found->pw_dir);
  }
  return homes;
}

class GrantList {
 public:
  void hide(const std::vector<fs::path>& paths) {
    for (const fs::path& path : paths) {
      // A hidden file may not exist yet.
      std::error_code error;
      fs::path real = fs::weakly_canonical(fs::absolute(path, error), error);
      if (!error && !path.empty()) {
        hidden_.push_back(real.has_filename() ? real : real.parent_path());
      }
    }
  }

  void allow(const fs::path& path, Access access) {
    std::error_code error;
    if (const fs::path real = fs::canonical(path, error); !error) {
      allow_real(real, access);
    }
  }

  void allow_each(const fs::path& folder, std::string_view names, Access access) {
    for (const std::string& name : split(names)) {
      allow(folder / name, access);
    }
  }

  /// A folder that the package manager does not own may hold private files beside the software. If the whole
  /// of it is private, as under a strict umask, modes tell nothing.
  void allow_installed(const fs::path& folder) {
    std::error_code error;
    const fs::path real = fs::canonical(folder, error);
    if (error) {
      return;
    }
    if (!is_private(real) && !covers(real, Access::kRun) && std::ranges::count(hidden_, real) == 0) {
      hide_private(real, kSearchDepth);
    }
    allow_real(real, Access::kRun);
  }

  /// Says that a core chose what is in these folders, so their links must not widen the sandbox.
  void distrust(const std::vector<fs::path>& folders) {
    for (const fs::path& folder : folders) {
      std::error_code error;
      if (fs::path real = fs::canonical(folder, error); !error) {
        distrusted_.push_back(std::move(real));
      }
    }
  }

  /// Libraries are often links to somewhere else, and may lie in a folder that is itself hidden.
  void allow_libraries(const fs::path& folder) {
    std::error_code error;
    const fs::path real = fs::canonical(folder, error);
    if (error ||
        std::ranges::any_of(distrusted_, [&](const fs::path& path) { return is_within(real, path); })) {
      return;
    }
    allow_installed(real);
    const bool whole = covers(real, Access::kRun);
    for (const fs::path& entry : entries_of(real)) {
      if (is_library(entry) && (!whole || fs::read_symlink(entry, error).has_parent_path()) &&
          fs::is_regular_file(entry, error)) {
        allow(entry, Access::kRun);
      }
    }
  }

  std::vector<Grant> take() { return std::move(grants_); }

 private:
  void hide_private(const fs::path& folder, int depth) {
    std::error_code error;
    for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
      const fs::path& path = entry->path();
      std::error_code ignored;
      if (entry->is_symlink(ignored) || (is_library(path) && entry->is_regular_file(ignored))) {
        continue;
      }
      if (is_private(path)) {
        hidden_.push_back(path);
      } else if (depth > 1 && entry->is_directory(ignored)) {
        hide_private(path, depth - 1);
      }
    }
  }

  bool covers(const fs::path& path, Access access) const {
    return std::ranges::any_of(
        grants_, [&](const Grant& grant) { return grant.access == access && is_within(path, grant.path); });
  }

  void allow_real(const fs::path& path, Access access) {
    if (std::ranges::count(hidden_, path) > 0 || covers(path, access)) {
      return;
    }
    if (std::ranges::none_of(hidden_, [&](const fs::path& hidden) { return is_within(hidden, path); })) {
      grants_.push_back({path, access});
      return;
    }
    for (const fs::path& entry : entries_of(path)) {
      // Where a link leads is judged by its own path.
      std::error_code ignored;
      if (!fs::is_symlink(entry, ignored)) {
        allow_real(entry, access);
      }
    }
  }

  std::vector<fs::path> hidden_;
  std::vector<fs::path> distrusted_;
  std::vector<Grant> grants_;
};

void allow_vendors(GrantList& list) {
  for (const char* parent : {"/opt", "/usr/local"}) {
    for (const fs::path& folder : entries_of(parent)) {
      const auto begins = [&](const std::string& name) {
        return folder.filename().native().starts_with(name);
      };
      std::error_code ignored;
      if (std::ranges::any_of(split(kVendorNames), begins) && fs::is_directory(folder, ignored) &&
          !is_private(folder / ".")) {
        list.allow_installed(folder);
      }
    }
  }
}

void allow_software(GrantList& list, const Policy& policy, const io::Environment& environment) {
  // The core looks there for a toolkit.
  list.allow("/usr/local", Access::kList);
  list.hide({"/usr/local"});
  list.allow_each("/", kSystemTrees, Access::kRun);
  list.allow_installed("/usr/local/bin");
  if (policy.gpu) {
    allow_vendors(list);
  }
  const io::LibraryPath libraries(environment);
  for (const fs::path& folder : libraries.folders()) {
    list.allow_libraries(folder);
  }
  for (const std::string& library : split(io::variable(environment, "LD_PRELOAD"), ": ")) {
    list.allow(libraries.find(library).value_or(""), Access::kRun);
  }
  for (const char* name : {"CUDA_HOME", "CUDA_PATH", "HIP_PATH", "ROCM_PATH"}) {
    list.allow_installed(io::variable(environment, name));
  }
  std::error_code error;
  const fs::path driver = fs::canonical(libraries.find(policy.opencl_library).value_or(""), error);
  if (!error) {
    const fs::path folder = driver.parent_path();
    list.allow_libraries(folder);
    if (folder.filename() == "lib" || folder.filename() == "lib64") {
      for (const std::string& name : split(kPrefixEntries)) {
        list.allow_installed(folder.parent_path() / name);
      }
    }
  }
}

/// The nodes that show the screen (card0, nvidia-modeset) are not among them.
void allow_gpus(GrantList& list) {
  list.allow_each("/dev", "kfd dxg", Access::kDevice);
  list.allow("/dev/dri", Access::kList);
  for (const char* folder : {"/dev", "/dev/dri"}) {
    for (const fs::path& node : entries_of(folder)) {
      const std::string name = node.filename();
      if ((name.starts_with("nvidia") && name != "nvidia-modeset") || name.starts_with("renderD")) {
        list.allow(node, Access::kDevice);
      }
    }
  }
}

}  // namespace

std::vector<Grant> grants(const Policy& policy, const io::Environment& environment) {
  GrantList list;
  list.hide(policy.hidden);
  for (const fs::path& path : policy.readable) {
    list.allow(path, Access::kRun);
  }
  for (const fs::path& folder : policy.writable) {
    std::error_code ignored;
    if (!fs::is_directory(folder, ignored)) {
      throw SystemError(ENOENT, fmt::format("cannot let the core write to {}", folder.string()));
    }
    list.allow(folder, Access::kWrite);
  }
  if (!policy.mps_directory.empty()) {
    list.allow(policy.mps_directory, Access::kConnect);
    list.allow("/dev/shm", Access::kWrite);
  }

  // What follows was not asked for by name, so it must not reach into a home folder by accident.
  list.hide(home_folders());
  list.distrust(policy.readable);
  list.distrust(policy.writable);
  allow_software(list, policy, environment);
  list.allow_each("/etc", kEtcEntries, Access::kRead);
  list.allow_each("/proc", kProcEntries, Access::kRead);
  list.allow("/sys", Access::kRead);
  list.allow_each("/dev", "null zero full", Access::kDevice);
  list.allow_each("/dev", "random urandom", Access::kRead);
  if (policy.gpu) {
    allow_gpus(list);
  }
  return list.take();
}

}  // namespace pleat::sandbox

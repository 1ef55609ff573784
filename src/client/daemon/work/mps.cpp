#include "mps.h"

#include "pleat/base/log.h"
#include "pleat/client/runner/failure.h"

namespace pleat::daemon {
namespace {

/// In both scripts, $0 is the control program. A service manager signals every process of a unit at once.
constexpr const char* kKeeper = R"(trap : HUP INT TERM; trap '' PIPE
"$0" -d </dev/null && { read -r line; echo quit | "$0"; }
rm -rf "$1")";
constexpr const char* kEviction =
    R"(server=$(echo get_server_list | "$0") && echo terminate_client $server "$1" | "$0")";

/// A socket's whole path must fit in 107 bytes.
constexpr std::size_t kMaxTemporaryPath = 48;
constexpr std::size_t kMaxErrorBytes = 500;

fs::path find_control(const std::string& name) {
  if (const std::optional<fs::path> program = io::find_program(name)) {
    return *program;
  }
  throw runner::FailureError(
      {engine::Fault::kNoSharing,
       {name + " is not installed", "Install it with NVIDIA's driver, or set mps-control to its path"}});
}

fs::path short_temporary_folder() {
  std::error_code unusable;
  const fs::path folder = fs::temp_directory_path(unusable);
  return unusable || folder.native().size() > kMaxTemporaryPath ? "/tmp" : folder;
}

}  // namespace

Mps::Mps(io::EventLoop& loop, const std::string& control, const std::string& gpu_uuid)
    : control_(find_control(control)),
      gpu_uuid_(gpu_uuid),
      errors_(kMaxErrorBytes, [](std::string_view line) {
        log::warning("MPS says: {}. If this repeats, set units-per-gpu to 1", line);
      }) {
  try {
    folder_.emplace(short_temporary_folder(), "pleat-mps-");
    make_directories(sockets());
    io::Pipe lifeline = io::make_pipe();
    io::Pipe errors = io::make_pipe();
    io::ProcessSpec spec = shell(kKeeper, folder_->path().string());
    spec.input = &lifeline.read;
    spec.errors = &errors.write;
    spec.orphan = io::Orphan::kLivesOn;
    keeper_.emplace(spec);
    lifeline_ = std::move(lifeline.write);
    error_pipe_.emplace(
        loop, std::move(errors.read), [this](std::string_view bytes) { errors_.write(bytes); }, [] {});
  } catch (const Error& error) {
    throw runner::FailureError({engine::Fault::kNoSharing, {error.what(), "Check the temporary folder"}});
  }
}

Mps::~Mps() {
  stop();
  keeper_->wait(std::chrono::seconds(10));
}

io::ProcessSpec Mps::eviction(int pid) const {
  return shell(kEviction, std::to_string(pid));
}

io::ProcessSpec Mps::shell(const std::string& script, const std::string& argument) const {
  io::ProcessSpec spec{"/bin/sh", {"-c", script, control_.string(), argument}};
  // Set for the service, this would bound every client.
  spec.environment.erase("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE");
  spec.environment["CUDA_MPS_PIPE_DIRECTORY"] = sockets().string();
  spec.environment["CUDA_MPS_LOG_DIRECTORY"] = folder_->path().string();
  spec.environment["CUDA_VISIBLE_DEVICES"] = "GPU-" + gpu_uuid_;
  return spec;
}

}  // namespace pleat::daemon

#include "banner.h"

#include "pleat/base/text.h"
#include "pleat/base/version.h"
#include "pleat/host/machine/system.h"
#include "pleat/system/io/this_process.h"

namespace pleat::daemon {
namespace {

void log_bar(const std::string& title) {
  log::info("{:*^71}", title.empty() ? "" : " " + title + " ");
}

void log_fact(std::string_view key, const auto& value) {
  log::info("{:>15}: {}", key, value);
}

void log_problems(const std::vector<host::Problem>& problems) {
  for (const host::Problem& problem : problems) {
    log::warning("{}. {}", problem.cause, problem.fix);
  }
}

}  // namespace

void log_banner(const config::Config& config, const config::Settings& settings) {
  log::info("Pleat {} is starting in {}, as {} in team {}", version(), settings.data_directory.string(),
            settings.lab.user, settings.lab.team);
  log_bar("Pleat");
  log_fact("Version", version());
  log_fact("Config", config.file.empty() ? "<none>" : config.home.string());
  log_fact("Data", settings.data_directory.string());
  log_fact("PID", io::process_id());

  const host::System system = host::describe_system();
  log_bar("System");
  log_fact("CPU", system.cpu.brand);
  log_fact("CPUs", system.usable_cpus);
  log_fact("Memory", format_size(system.total_memory_bytes));
  log_fact("Free Memory", format_size(system.available_memory_bytes));
  log_fact("OS", system.os_name + " " + system.kernel_release);
  log_fact("OS Arch", system.cpu.architecture);
  if (!system.glibc_version.empty()) {
    log_fact("glibc", system.glibc_version);
  }
  log_bar("");
  for (const std::string& line : split(config::to_xml(config, config::Listed::kGiven), "\n")) {
    log::info("{}", line);
  }
}

void log_devices(const host::Inventory& inventory) {
  log_bar("Devices");
  log_fact("GPUs", inventory.gpus.size());
  for (const host::Gpu& gpu : inventory.gpus) {
    log_fact(fmt::format("GPU {}", &gpu - inventory.gpus.data()),
             fmt::format("{}: {}{}{}{}", gpu.id, gpu.name, gpu.cuda ? ", CUDA " + gpu.cuda->driver : "",
                         gpu.hip ? ", HIP" : "", gpu.opencl ? ", OpenCL" : ""));
    log_problems(gpu.problems);
  }
  log_bar("");
  if (!inventory.gpus.empty()) {
    log_problems(inventory.problems);
  }
}

}  // namespace pleat::daemon

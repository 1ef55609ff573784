#include "pleat/client/doctor/report.h"

#include <algorithm>

#include <fmt/core.h>

#include "pleat/base/text.h"

namespace pleat::doctor {
namespace {

std::string row(std::string_view label, std::string_view text) {
  return fmt::format("  {:<10}{}\n", label, text);
}

std::string problem_rows(const std::vector<host::Problem>& problems) {
  std::string text;
  for (const host::Problem& problem : problems) {
    text += row("Problem", problem.cause) + row("Fix", problem.fix);
  }
  return text;
}

std::string limits(const gpuapi::Device& device) {
  return fmt::format("{}, work groups of {}, {} local{}", format_size(device.memory_bytes),
                     device.max_work_group, format_size(device.local_memory_bytes),
                     device.double_precision ? "" : ", no double precision");
}

std::string native_row(std::string_view api, const std::optional<gpuapi::Device>& device) {
  return !device ? ""
                 : row(api, fmt::format("device {}, compute {}, driver {}, {}", device->device_index,
                                        device->compute, device->driver, limits(*device)));
}

std::string gpu_section(const host::Gpu& gpu, const host::Plan& plan, bool has_core) {
  std::string text = fmt::format("\n{}  {}\n", gpu.id, gpu.name);
  text += row("Identity", fmt::format("PCI {}, UUID {}", gpu.pci.empty() ? "unknown" : gpu.pci,
                                      gpu.uuid.empty() ? "unknown" : gpu.uuid));
  text += native_row("CUDA", gpu.cuda) + native_row("HIP", gpu.hip);
  if (gpu.opencl) {
    text += row("OpenCL", fmt::format("device {}, version {}, driver {}, {}", gpu.opencl->device_index,
                                      gpu.opencl->compute, gpu.opencl->driver, limits(*gpu.opencl)));
    text += row("", printable(gpu.opencl_library));
  }
  text += row("Would use",
              plan.platforms.empty() ? "nothing: this card cannot fold" : join(plan.platforms, ", then "));
  if (!has_core && gpu.cuda && !host::missing_cuda_libraries(gpu.cuda->driver).empty()) {
    text += row("", "There is no CUDA Toolkit here, so CUDA needs the lab's core to carry its libraries");
  }
  return text + problem_rows(all_problems(gpu, plan));
}

std::string machine_section(const Report& report) {
  const host::System& system = report.system;
  std::string text = "This machine\n";
  text += row("System", fmt::format("{} {}{}, {} of memory", system.os_name, system.kernel_release,
                                    system.glibc_version.empty() ? "" : ", glibc " + system.glibc_version,
                                    format_size(system.total_memory_bytes)));
  text += row("CPU", fmt::format("{}, {} usable", printable(system.cpu.brand), system.usable_cpus));
  text += row("Core", report.core ? printable(fmt::format("{} ({}), OpenMM {}", report.core->version,
                                                          report.core->variant, report.core->openmm))
                                  : "none yet, so the cards are not checked against one");
  text += row("Sandbox", report.sandbox.describe());
  if (!report.sandbox.sufficient()) {
    text += row("Fix", report.sandbox.fix());
  }
  return text + problem_rows(report.inventory.problems);
}

}  // namespace

std::vector<host::Problem> all_problems(const host::Gpu& gpu, const host::Plan& plan) {
  std::vector<host::Problem> problems = gpu.problems;
  for (const host::SkippedPlatform& skipped : plan.skipped) {
    problems.push_back(skipped.why);
  }
  return problems;
}

bool Report::healthy() const {
  if (inventory.gpus.empty()) {
    return std::ranges::none_of(
        inventory.problems, [](const host::Problem& problem) { return problem.kind.starts_with("driver-"); });
  }
  return std::ranges::none_of(inventory.gpus,
                              [&](const host::Gpu& gpu) { return host::plan(gpu, core).platforms.empty(); });
}

std::string to_text(const Report& report) {
  std::string text = machine_section(report);
  std::size_t ready = 0;
  for (const host::Gpu& gpu : report.inventory.gpus) {
    const host::Plan plan = host::plan(gpu, report.core);
    ready += plan.platforms.empty() ? 0 : 1;
    text += gpu_section(gpu, plan, report.core.has_value());
  }
  const std::size_t count = report.inventory.gpus.size();
  return text + (count == 0
                     ? "\nNo GPU was found. Pleat can still fold on the CPU.\n"
                     : fmt::format("\n{} of {} GPU{} can fold.\n", ready, count, count > 1 ? "s" : ""));
}

}  // namespace pleat::doctor

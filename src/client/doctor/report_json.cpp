#include "pleat/base/json.h"
#include "pleat/client/doctor/report.h"

namespace pleat::doctor {
namespace {

Json encode(const std::vector<host::Problem>& problems) {
  Json list = Json::array();
  for (const host::Problem& problem : problems) {
    list.push_back({{"kind", problem.kind}, {"cause", problem.cause}, {"fix", problem.fix}});
  }
  return list;
}

Json encode(const std::optional<gpuapi::Device>& device) {
  if (!device) {
    return nullptr;
  }
  return {{"platform", device->platform_index},
          {"device", device->device_index},
          {"name", device->name},
          {"uuid", device->uuid},
          {"pci", device->pci},
          {"compute", device->compute},
          {"driver", device->driver},
          {"memory_bytes", device->memory_bytes},
          {"max_work_group", device->max_work_group},
          {"local_memory_bytes", device->local_memory_bytes},
          {"double_precision", device->double_precision}};
}

Json encode(const host::Gpu& gpu, const host::Plan& plan) {
  return {{"id", gpu.id},
          {"name", gpu.name},
          {"vendor", gpu.vendor},
          {"vendor_id", gpu.vendor_id},
          {"device_id", gpu.device_id},
          {"species", gpu.species},
          {"uuid", gpu.uuid},
          {"pci", gpu.pci},
          {"cuda", encode(gpu.cuda)},
          {"hip", encode(gpu.hip)},
          {"opencl", encode(gpu.opencl)},
          {"opencl_library", gpu.opencl_library},
          {"platforms", plan.platforms},
          {"problems", encode(all_problems(gpu, plan))}};
}

}  // namespace

std::string to_json(const Report& report) {
  const host::System& system = report.system;
  Json json{{"format", 1}, {"healthy", report.healthy()}};
  json["system"] = {{"kernel", system.kernel_release},
                    {"glibc", system.glibc_version},
                    {"cpu", system.cpu.brand},
                    {"cpus", system.usable_cpus},
                    {"memory_bytes", system.total_memory_bytes}};
  json["core"] = nullptr;
  if (report.core) {
    json["core"] = {{"version", report.core->version},
                    {"variant", report.core->variant},
                    {"openmm", report.core->openmm}};
  }
  json["sandbox"] = {{"landlock_abi", report.sandbox.landlock_abi},
                     {"seccomp", report.sandbox.seccomp},
                     {"sufficient", report.sandbox.sufficient()},
                     {"summary", report.sandbox.describe()},
                     {"fix", report.sandbox.fix()}};
  json["gpus"] = Json::array();
  for (const host::Gpu& gpu : report.inventory.gpus) {
    json["gpus"].push_back(encode(gpu, host::plan(gpu, report.core)));
  }
  json["problems"] = encode(report.inventory.problems);
  return dump_json(json, 2) + "\n";
}

}  // namespace pleat::doctor

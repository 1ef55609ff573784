#include "network_jobs.h"

#include <algorithm>

#include "pleat/client/runner/expiry.h"
#include "pleat/client/runner/lab_statements.h"
#include "pleat/client/runner/membership.h"
#include "pleat/client/runner/transfers.h"
#include "pleat/host/machine/system.h"
#include "pleat/system/io/this_process.h"

namespace pleat::daemon {
namespace {

using namespace std::chrono_literals;

constexpr Duration kProgressInterval = 500ms;
constexpr auto kGpuListLifetime = std::chrono::days(5);

std::optional<protocol::GpuApi> to_api(const std::optional<gpuapi::Device>& device) {
  if (!device) {
    return std::nullopt;
  }
  // v8 sends only the major and minor numbers.
  const std::string& driver = device->driver;
  return protocol::GpuApi{device->platform_index, device->device_index, device->compute,
                          driver.substr(0, driver.find_first_not_of("0123456789", driver.find('.') + 1))};
}

protocol::Request to_request(const runner::Lab& lab, const engine::PlannedSlot& slot, std::uint64_t number) {
  const host::System system = host::describe_system();
  const host::Cpu& cpu = system.cpu;
  protocol::Request request{
      .number = number,
      .user = lab.user,
      .team = lab.team,
      .passkey = lab.passkey,
      .os_version = system.kernel_version,
      .os_type = system.os_type,
      .memory_bytes = system.available_memory_bytes,
      .cause = slot.settings.cause,
      .beta = slot.settings.beta,
      .project_key = lab.is_main ? slot.settings.project_key : lab.project_key,
      .cpu = {cpu.architecture, slot.cpus, cpu.vendor, cpu.signature, static_cast<int>(cpu.family),
              static_cast<int>(cpu.model), static_cast<int>(cpu.stepping), cpu.features,
              cpu.extended_features, cpu.features_80000001}};
  const std::vector<int>& excluded = lab.is_main ? slot.settings.exclude_projects : lab.exclude_projects;
  request.excluded_projects.assign(excluded.begin(), excluded.end());
  if (const std::optional<host::Gpu>& gpu = slot.gpu) {
    request.gpus.push_back({gpu->id, gpu->vendor, static_cast<int>(gpu->vendor_id),
                            static_cast<int>(gpu->device_id), to_api(gpu->cuda), to_api(gpu->hip),
                            to_api(gpu->opencl)});
    request.gpus.back().name = gpu->name;
    request.gpus.back().double_precision =
        gpu->cuda || gpu->hip || (gpu->opencl && gpu->opencl->double_precision);
    for (const auto* view : {&gpu->opencl, &gpu->hip, &gpu->cuda}) {
      if (*view && (*view)->memory_bytes > 0) {
        request.gpus.back().memory_bytes = (*view)->memory_bytes;
      }
    }
  }
  return request;
}

}  // namespace

runner::Link make_link(const Services& services, const engine::LabId& id, const std::string& label,
                       const std::stop_token& stop) {
  const config::Settings settings = *services.settings();
  const runner::Lab lab = runner::find_lab(services.data, id, services.labs());
  const bool is_joined = !lab.name.empty();
  return {.data = services.data,
          .http = runner::http_options(settings, is_joined ? lab.tls_ca_file : settings.tls_ca_file),
          .lab = runner::with_latest_keys(services.data, lab),
          .reserve_bytes = settings.min_free_bytes,
          .stop = stop,
          .label = label};
}

engine::Event NetworkJobs::run_with_latest_keys(const engine::LabId& lab, const std::string& label,
                                                const Job& job, const std::stop_token& stop) const {
  const runner::Link link = make_link(services_, lab, label, stop);
  try {
    return job(link);
  } catch (const Error& error) {
    if (runner::to_failure(error).fault != engine::Fault::kInvalid || !runner::refresh_statements(link)) {
      throw;
    }
  }
  return job(make_link(services_, lab, label, stop));
}

engine::UnitTerms NetworkJobs::request_work(const runner::Link& link, protocol::Request request,
                                            engine::SlotId slot) {
  const fs::path file = link.lab.home.key();
  for (std::size_t server = first_server(link.lab.id());;) {
    const crypto::PrivateKey key = keys_.current(file);
    request.session = keys_.session(file);
    try {
      engine::UnitTerms terms = runner::request_work(link, server, request, key, slot);
      first_server(link.lab.id()) = server;
      return terms;
    } catch (const runner::SharedKey&) {
      keys_.replace(file, key);
    }
  }
}

void NetworkJobs::run(const engine::LabId& lab, const std::string& label, Job job,
                      std::function<engine::Event(engine::Failure)> on_failure) {
  services_.workers.start([this, lab, label, job = std::move(job),
                           on_failure = std::move(on_failure)](const std::stop_token& stop) {
    try {
      services_.emit(run_with_latest_keys(lab, label, job, stop));
    } catch (const std::exception& error) {
      services_.emit(on_failure(runner::to_failure(error)));
    }
  });
}

void NetworkJobs::run_for_unit(const auto& action, const Job& job) {
  const auto with_progress = [this, unit = action.unit, slot = action.slot, job](runner::Link link) {
    bandwidth_.limit(link.http, *services_.settings(), slot);
    link.on_progress = [&, next = MonoTime{}](std::uint64_t done, std::uint64_t total) mutable {
      if (mono_now() >= next) {
        next = mono_now() + kProgressInterval;
        bandwidth_.update(*services_.settings());
        services_.emit(engine::Transferred{unit, done, total});
      }
    };
    return job(link);
  };
  run(action.lab, action.label, with_progress, [unit = action.unit](engine::Failure failure) {
    return engine::JobFailed{unit, std::move(failure)};
  });
}

void NetworkJobs::fetch_for_unit(const auto& action, const Job& job) {
  run_for_unit(action, [this, job](const runner::Link& link) {
    try {
      return job(link);
    } catch (const Error&) {
      // The server that made the offer may be sound while the ones that it names are not.
      ++first_server(link.lab.id());
      throw;
    }
  });
}

void NetworkJobs::start(const engine::RequestWork& action, const engine::PlannedSlot& slot) {
  run(
      action.lab, action.label,
      [this, action, slot, number = request_number_++](const runner::Link& link) {
        protocol::Request request = to_request(link.lab, slot, number);
        request.hours_per_week = std::min(action.hours_per_week, protocol::kHoursPerWeek);
        request.usage_percent = action.usage_percent;
        const std::string machine = services_.settings()->machine_name;
        request.machine = machine == "%h" ? io::host_name() : machine;
        for (const engine::ProjectId& project : action.excluded_projects) {
          if (project.lab == link.lab.id()) {
            request.excluded_projects.push_back(project.number);
          }
        }
        return engine::WorkOffered{slot.spec.id, request_work(link, request, slot.spec.id)};
      },
      [action](engine::Failure failure) {
        return engine::RequestFailed{action.slot, std::move(failure), action.lab};
      });
}

void NetworkJobs::start(const engine::InstallCore& action) {
  fetch_for_unit(action, [this, action](const runner::Link& link) {
    const runner::Ticket ticket = runner::load_ticket(link.data, action.unit);
    engine::CoreRef core = action.core;
    if (const std::string named = protocol::work_server_url(*ticket.offer.assignment());
        core.url.starts_with(named + "/")) {
      core.url.replace(0, named.size(), runner::work_server(link, ticket));
    }
    const std::optional<coreapi::Manifest> manifest = services_.cores.install(link, core).manifest;
    return engine::CoreInstalled{action.unit, {.native = manifest.has_value()}};
  });
}

void NetworkJobs::start(const engine::Download& action) {
  fetch_for_unit(action, [action](const runner::Link& link) {
    return engine::Downloaded{runner::download_unit(link, action.unit)};
  });
}

void NetworkJobs::start(const engine::Send& action) {
  run_for_unit(action, [this, action](const runner::Link& link) {
    return runner::send_unit(link, action.unit, action.delivery, key_of_unit(link, action.unit));
  });
}

void NetworkJobs::start(const engine::CheckExpiry& action) {
  run(
      action.lab, "",
      [action](const runner::Link& link) {
        return engine::ExpiryChecked{
            action.unit, runner::confirm_expiry(link, runner::load_ticket(link.data, action.unit))};
      },
      [action](const engine::Failure&) {
        return engine::ExpiryChecked{action.unit, false};
      });
}

void NetworkJobs::refresh_gpu_list(std::function<void()> then) {
  const fs::path file = services_.data.gpu_list();
  std::error_code absent;
  const fs::file_time_type written = fs::last_write_time(file, absent);
  const std::vector<std::string> servers = services_.settings()->labs.at(0).assignment_servers;
  if (servers.empty() || (!absent && fs::file_time_type::clock::now() - written < kGpuListLifetime)) {
    return;
  }
  // The list only gives names, so a project that has none is no trouble.
  run(
      {}, "",
      [this, file, servers, then = std::move(then)](const runner::Link& link) {
        const net::ClientReply reply = link.call({.url = servers.front() + "/GPUs.txt"});
        // A file of that name that is no such list is somebody's own.
        if (runner::is_answer(reply) && reply.body.starts_with("0x") &&
            (!fs::exists(file) || read_file(file).starts_with("0x"))) {
          write_file_atomically(file, reply.body);
          services_.loop.post(then);
        }
        return engine::Tick{};
      },
      [](const engine::Failure&) { return engine::Tick{}; });
}

std::atomic<std::size_t>& NetworkJobs::first_server(const engine::LabId& lab) {
  const std::lock_guard lock(servers_mutex_);
  return first_servers_[lab];
}

bool NetworkJobs::has_own_key(const engine::UnitTerms& unit) const {
  return fs::exists(services_.data.lab_home(unit.lab).key());
}

void NetworkJobs::forget_key(const runner::Lab& lab) {
  keys_.forget(lab.home.key());
}

crypto::PrivateKey NetworkJobs::key_of_unit(const runner::Link& link, const engine::UnitId& unit) {
  const std::string id = runner::load_ticket(link.data, unit).offer.request().client_id;
  const std::optional<crypto::PrivateKey> own = keys_.find(link.lab.home.key(), id);
  const std::optional<crypto::PrivateKey> key = own ? own : keys_.find(link.data.key(), id);
  return key ? *key : keys_.current(link.lab.home.key());
}

}  // namespace pleat::daemon

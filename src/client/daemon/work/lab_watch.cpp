// A lab whose units are here is asked every hour, and whenever the options change. Any lab is asked when it
// cannot be reached, since it may have moved. A job that meets a key that it does not know asks by itself.
#include "lab_watch.h"

#include "pleat/client/runner/client_keys.h"
#include "pleat/client/runner/expiry.h"
#include "pleat/client/runner/lab_statements.h"
#include "pleat/contracts/protocol/client.h"

#include "network_jobs.h"

namespace pleat::daemon {
namespace {

constexpr Duration kStatementPeriod = std::chrono::hours(1);

/// A unit is not known to be from a server with the extensions until that server has been reached.
enum class Units { kExtended, kAll };

template <typename... Kinds>
bool is_one_of(const engine::Event& event) {
  return (std::holds_alternative<Kinds>(event) || ...);
}

/// Returns the units that a revoked key has signed and that the lab does not want, such as a thief's.
std::vector<engine::UnitId> catch_up(const Services& services, const engine::LabId& lab,
                                     const std::vector<engine::UnitId>& units,
                                     const std::function<void()>& on_refreshed, const std::stop_token& stop) {
  std::vector<runner::Ticket> tickets;
  std::vector<std::string> servers;
  for (const engine::UnitId& unit : units) {
    tickets.push_back(runner::load_ticket(services.data, unit));
    servers.push_back(protocol::work_server_url(*tickets.back().offer.assignment()));
  }
  runner::refresh_statements(make_link(services, lab, "", stop), servers);
  services.loop.post(on_refreshed);
  const runner::Link link = make_link(services, lab, "", stop);
  std::vector<engine::UnitId> unwanted;
  for (const runner::Ticket& ticket : tickets) {
    const bool is_revoked = !protocol::is_assigned_under(ticket.offer, link.lab.root) ||
                            services.cores.is_revoked(ticket.terms().core, link.lab);
    if (link.lab.root.lists_keys() && is_revoked && ticket.work && runner::confirm_expiry(link, ticket)) {
      log::warning(
          "The lab does not want a unit of project {} that a revoked key has signed, or whose core it has",
          ticket.offer.assignment()->project);
      unwanted.push_back(ticket.id());
    }
  }
  return unwanted;
}

class LabWatch : public Part {
 public:
  LabWatch(const Services& services, control::Backend& backend, Supervisor& supervisor)
      : services_(services),
        backend_(backend),
        supervisor_(supervisor),
        timer_(services.loop, [this] { ask_hourly(); }) {}

  void on_configured() override {
    read_host_ids();
    timer_.set(mono_now());
  }

  void on_step(const engine::Event& event, const engine::Effects& /*effects*/) override {
    using namespace engine;
    if (is_one_of<WorkOffered, RequestFailed>(event)) {
      read_host_ids();
    }
    if (is_one_of<WorkOffered, RequestFailed, CoreInstalled, Downloaded, Sent, JobFailed, ExpiryChecked>(
            event)) {
      supervisor_.stop_revoked_cores();
    }
    if (const auto* failed = std::get_if<RequestFailed>(&event);
        failed && failed->failure.fault == Fault::kNetwork) {
      ask(failed->lab, {});
    }
    if (const auto* failed = std::get_if<JobFailed>(&event);
        failed && failed->failure.fault == Fault::kNetwork) {
      ask_about_units(Units::kAll);
    }
  }

  void annotate(engine::Status& status) const override {
    for (engine::LabStatus& lab : status.labs) {
      const auto found = host_ids_.find(lab.spec.id);
      lab.host = found != host_ids_.end() ? found->second : "";
    }
  }

 private:
  void read_host_ids() {
    host_ids_.clear();
    for (const runner::Lab& lab : services_.labs()) {
      host_ids_[lab.id()] = runner::host_id_of(lab.home.key());
    }
  }

  void ask_hourly() {
    timer_.set(mono_now() + kStatementPeriod);
    ask_about_units(Units::kExtended);
  }

  void ask_about_units(Units which) {
    std::map<engine::LabId, std::vector<engine::UnitId>> units;
    for (const engine::UnitStatus& unit : backend_.status().units) {
      if (which == Units::kAll || unit.record.terms.extended) {
        units[unit.record.terms.lab].push_back(unit.record.terms.id);
      }
    }
    for (const auto& [lab, ids] : units) {
      ask(lab, ids);
    }
  }

  void ask(const engine::LabId& lab, const std::vector<engine::UnitId>& units) {
    if (!asking_.insert(lab).second) {
      return;
    }
    services_.workers.start([this, &services = services_, lab, units](const std::stop_token& stop) {
      const auto stop_cores = [this] { supervisor_.stop_revoked_cores(); };
      try {
        for (const engine::UnitId& unit : catch_up(services, lab, units, stop_cores, stop)) {
          services.emit(engine::ExpiryChecked{unit, true});
        }
      } catch (const std::exception& error) {
        log::debug("Cannot catch up with the lab: {}", error.what());
      }
      services.loop.post([this, lab] { asking_.erase(lab); });
    });
  }

  const Services& services_;
  control::Backend& backend_;
  Supervisor& supervisor_;
  io::Timer timer_;
  std::set<engine::LabId> asking_;
  std::map<engine::LabId, std::string> host_ids_;
};

}  // namespace

std::unique_ptr<Part> make_lab_watch(const Services& services, control::Backend& backend,
                                     Supervisor& supervisor) {
  return std::make_unique<LabWatch>(services, backend, supervisor);
}

}  // namespace pleat::daemon

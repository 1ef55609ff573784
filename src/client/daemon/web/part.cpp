#include "part.h"

#include "pleat/client/web/server.h"
#include "pleat/system/io/this_process.h"

namespace pleat::daemon {
namespace {

class Web : public Part {
 public:
  Web(const Services& services, control::Backend& backend)
      : services_(services),
        backend_(backend),
        server_(services.loop, services.workers,
                {backend, recorder_, [this] { return report(); }, io::host_name(), services.data.root,
                 [this](auto job) { start_job(std::move(job)); }},
                recorder_) {
    // The page is there while the devices are still being probed.
    configure();
  }

  void on_configured() override { configure(); }

  void on_step(const engine::Event& event, const engine::Effects& effects) override {
    recorder_.count(event, effects);
    if (enabled_ && recorder_.sample_is_due(mono_now())) {
      recorder_.sample(backend_.status(), {mono_now(), wall_now()});
    }
    server_.retry_ports();
  }

  void annotate(engine::Status& status) const override {
    for (const engine::Reason& problem : server_.problems()) {
      status.problems.push_back(problem);
    }
  }

 private:
  void configure() {
    const std::shared_ptr<const config::Settings> settings = services_.settings();
    enabled_ = settings->web.enabled;
    server_.configure(*settings);
  }

  void start_job(std::function<std::function<void()>(std::stop_token)> job) {
    services_.workers.start([&loop = services_.loop, job = std::move(job)](const std::stop_token& stop) {
      loop.post(job(stop));
    });
  }

  /// What the daemon itself found, which can differ from what a user's own shell would.
  doctor::Report report() const {
    return {host::describe_system(), backend_.inventory(), services_.cores.newest_manifest(),
            sandbox::sandbox_support()};
  }

  const Services& services_;
  control::Backend& backend_;
  bool enabled_ = false;
  web::Recorder recorder_;
  web::Server server_;
};

}  // namespace

std::unique_ptr<Part> make_web(const Services& services, control::Backend& backend) {
  return std::make_unique<Web>(services, backend);
}

}  // namespace pleat::daemon

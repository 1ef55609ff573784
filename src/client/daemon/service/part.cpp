#include "part.h"

#include "batch.h"
#include "notifier.h"

namespace pleat::daemon {
namespace {

/// For a core that has to be killed, and for the jobs that are abandoned at the exit.
constexpr Duration kStopMargin = std::chrono::seconds(30);

/// Serves whatever started the daemon: systemd, or a cluster's scheduler.
class Service : public Part {
 public:
  Service(const Services& services, control::Backend& backend)
      : services_(services), notifier_(services, backend), batch_(services, backend) {}

  void on_configured() override {
    batch_.on_configured();
    notifier_.refresh();
  }

  void on_step(const engine::Event& event, const engine::Effects& effects) override {
    batch_.on_step(event, effects);
    notifier_.refresh();
  }

  bool delays_shutdown() override {
    notifier_.stopping(batch_.hand_back_time() + services_.settings()->max_shutdown_wait + kStopMargin);
    return batch_.delays_shutdown();
  }

 private:
  const Services& services_;
  Notifier notifier_;
  Batch batch_;
};

}  // namespace

std::unique_ptr<Part> make_service(const Services& services, control::Backend& backend) {
  return std::make_unique<Service>(services, backend);
}

}  // namespace pleat::daemon

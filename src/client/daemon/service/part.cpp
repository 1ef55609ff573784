#include "part.h"

#include "notifier.h"

namespace pleat::daemon {
namespace {

/// For a core that has to be killed, and for the jobs that are abandoned at the exit.
constexpr Duration kStopMargin = std::chrono::seconds(30);

/// Keeps systemd informed.
class Service : public Part {
 public:
  Service(const Services& services, control::Backend& backend) : notifier_(services, backend) {}

  void on_configured() override { notifier_.refresh(); }

  void on_step(const engine::Event& /*event*/, const engine::Effects& effects) override {
    if (effects.stopping) {
      notifier_.stopping(*effects.stopping + kStopMargin);
    }
    notifier_.refresh();
  }

 private:
  Notifier notifier_;
};

}  // namespace

std::unique_ptr<Part> make_service(const Services& services, control::Backend& backend) {
  return std::make_unique<Service>(services, backend);
}

}  // namespace pleat::daemon

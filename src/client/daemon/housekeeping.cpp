// Gives memory back once a burst of work, such as the start or a transfer, is over.
#include "pleat/system/io/this_process.h"

#include "part.h"

namespace pleat::daemon {
namespace {

constexpr Duration kQuietTime = std::chrono::seconds(3);

class Housekeeping : public Part {
 public:
  explicit Housekeeping(io::EventLoop& loop) : timer_(loop, io::trim_heap) {}

  void on_step(const engine::Event& /*event*/, const engine::Effects& effects) override {
    if (!effects.actions.empty()) {
      timer_.set(mono_now() + kQuietTime);
    }
  }

 private:
  io::Timer timer_;
};

}  // namespace

std::unique_ptr<Part> make_housekeeping(const Services& services, control::Backend& /*backend*/) {
  return std::make_unique<Housekeeping>(services.loop);
}

}  // namespace pleat::daemon

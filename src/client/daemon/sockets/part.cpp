#include "part.h"

#include "pleat/client/control/command_socket.h"

namespace pleat::daemon {
namespace {

class CommandSockets : public Part {
 public:
  CommandSockets(const Services& services, control::Backend& backend)
      : services_(services),
        server_(services.loop, services.workers, backend, *services.settings(), services.emit) {}

  void on_configured() override { server_.configure(*services_.settings()); }

  void annotate(engine::Status& status) const override {
    for (const engine::Reason& problem : server_.problems()) {
      status.problems.push_back(problem);
    }
  }

 private:
  const Services& services_;
  control::CommandServer server_;
};

}  // namespace

std::unique_ptr<Part> make_command_sockets(const Services& services, control::Backend& backend) {
  return std::make_unique<CommandSockets>(services, backend);
}

}  // namespace pleat::daemon

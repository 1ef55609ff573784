#include "../part.h"

#include "pleat/control/command_socket.h"

namespace pleat::daemon {
namespace {

class CommandSockets : public Part {
 public:
  CommandSockets(const Services& services, control::Backend& backend)
      : server_(services.loop, backend, services.data.root) {}

 private:
  control::CommandServer server_;
};

}  // namespace

std::unique_ptr<Part> make_command_sockets(const Services& services, control::Backend& backend) {
  return std::make_unique<CommandSockets>(services, backend);
}

}  // namespace pleat::daemon

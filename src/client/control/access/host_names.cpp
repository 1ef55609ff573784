// Looks up the host names in a gate's address lists, off the loop.
#include "pleat/client/control/access.h"
#include "pleat/system/io/event_loop.h"
#include "pleat/system/io/tcp.h"
#include "pleat/system/io/workers.h"

namespace pleat::control {
namespace {

AddressRule::Hosts look_up(const std::vector<std::string>& names) {
  AddressRule::Hosts found;
  for (const std::string& name : names) {
    if (std::vector<std::uint32_t> addresses = io::look_up_ipv4(name); !addresses.empty()) {
      found[name] = std::move(addresses);
    }
  }
  return found;
}

}  // namespace

Gate::Gate(io::EventLoop& loop, io::Workers& workers) {
  start_look_up_ = [&loop, &workers, hosts = hosts_](std::vector<std::string> names) {
    workers.start([&loop, hosts, names = std::move(names)](const std::stop_token& /*stop*/) {
      loop.post([hosts, found = look_up(names)] { *hosts = found; });
    });
  };
}

}  // namespace pleat::control

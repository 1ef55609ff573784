#include "bus.h"

#include "pleat/base/text.h"

namespace pleat::host {
namespace {

constexpr std::uint64_t kTimeoutUs = 2'000'000;

}  // namespace

Bus::Bus(int (*open)(sd_bus**)) {
  sd_bus* bus = nullptr;
  if (const int result = open(&bus); result < 0) {
    throw SystemError(-result, "cannot connect to D-Bus");
  }
  bus_.reset(bus);
  sd_bus_set_method_call_timeout(bus, kTimeoutUs);
}

void Bus::check(int result, const char* what) {
  if (result < 0) {
    throw SystemError(-result, fmt::format("D-Bus failed at {}", what));
  }
}

BusMessage Bus::prepare(const BusObject& object, const char* method) {
  sd_bus_message* request = nullptr;
  check(
      sd_bus_message_new_method_call(get(), &request, object.service, object.path, object.interface, method),
      method);
  return {request, sd_bus_message_unref};
}

BusMessage Bus::send(const BusMessage& request, const BusObject& object) {
  sd_bus_error error{};
  const std::unique_ptr<sd_bus_error, void (*)(sd_bus_error*)> owner(&error, sd_bus_error_free);
  sd_bus_message* reply = nullptr;
  if (sd_bus_call(get(), request.get(), 0, &error, &reply) < 0) {
    throw Error("{} failed: {}", object.service,
                printable(error.message != nullptr ? error.message : "no reason given", 200));
  }
  return {reply, sd_bus_message_unref};
}

BusMessage Bus::property(const BusObject& object, const char* name) {
  BusMessage reply = call({object.service, object.path, "org.freedesktop.DBus.Properties"}, "Get", "ss",
                          object.interface, name);
  check(sd_bus_message_enter_container(reply.get(), SD_BUS_TYPE_VARIANT, nullptr), name);
  return reply;
}

}  // namespace pleat::host

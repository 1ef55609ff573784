// The little of D-Bus that is needed. Calls block, for two seconds at most, and throw an Error on failure.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include <systemd/sd-bus.h>

#include "pleat/base/error.h"

namespace pleat::host {

struct BusObject {
  const char* service;
  const char* path;
  const char* interface;
};

using BusMessage = std::unique_ptr<sd_bus_message, sd_bus_message* (*)(sd_bus_message*)>;

class Bus {
 public:
  /// `open` is sd_bus_open_system or sd_bus_open_user.
  explicit Bus(int (*open)(sd_bus**));

  sd_bus* get() const { return bus_.get(); }

  /// `types` is the D-Bus signature of the arguments.
  template <typename... Arguments>
  BusMessage call(const BusObject& object, const char* method, const char* types, Arguments... arguments) {
    BusMessage request = prepare(object, method);
    check(sd_bus_message_append(request.get(), types, arguments...), method);
    return send(request, object);
  }

  /// The next value in a message, whose D-Bus type is `type`. A boolean is an int.
  template <typename Value>
  static Value read(const BusMessage& message, char type) {
    Value value{};
    check(sd_bus_message_read_basic(message.get(), type, static_cast<void*>(&value)), "reading a reply");
    return value;
  }

  /// Positioned at the value.
  BusMessage property(const BusObject& object, const char* name);

  static void check(int result, const char* what);

 private:
  BusMessage prepare(const BusObject& object, const char* method);
  BusMessage send(const BusMessage& request, const BusObject& object);

  std::unique_ptr<sd_bus, sd_bus* (*)(sd_bus*)> bus_{nullptr, sd_bus_close_unref};
};

}  // namespace pleat::host

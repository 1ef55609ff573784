// A daemon counts the runs in which it has used its key, and names each at random. So one machine's count
// never goes back, and no count comes with two names. Where either happens, the machine that is behind or
// second is told to make a key of its own, and the other keeps the host's record.
#include "contact.h"

#include <map>

#include "pleat/base/text.h"

namespace pleat::server {
namespace {

constexpr std::size_t kLongestMachineText = 100;
constexpr std::size_t kMostDevices = 32;
/// Keys are free, so one address must not be able to fill the table.
constexpr std::int64_t kMostMachinesAtAddress = 4096;
constexpr std::chrono::days kStrangerMemory{30};
/// A write is synced, so a machine's requests do not each get one.
constexpr std::chrono::minutes kContactResolution{1};

/// Each slot asks for its own device.
std::string devices_with(const std::string& known, const protocol::Request& request) {
  std::map<std::string, std::string> devices;
  for (const std::string& line : split(known, "\n")) {
    devices[line.substr(0, line.find(' '))] = line;
  }
  const auto add = [&](const std::string& given, const std::string& description) {
    const std::string id = join(split(printable(given, kLongestMachineText)), "");
    if (devices.size() < kMostDevices || devices.contains(id)) {
      devices[id] = id + " " + printable(description, kLongestMachineText);
    }
  };
  for (const protocol::GpuOffer& gpu : request.gpus) {
    add(gpu.id, gpu.name.empty() ? fmt::format("{} {:04x}", gpu.kind, gpu.pci_device) : gpu.name);
  }
  if (request.gpus.empty()) {
    add("cpu", fmt::format("{} thread{}", request.cpu.count, request.cpu.count == 1 ? "" : "s"));
  }
  std::string text;
  for (const auto& [id, line] : devices) {
    text += line + '\n';
  }
  return text;
}

bool was_just_seen(const Machine& machine, WallTime now) {
  return std::chrono::abs(now - machine.seen_at) < kContactResolution;
}

auto description_of(const Machine& machine) {
  return std::tie(machine.name, machine.user, machine.version, machine.devices, machine.address,
                  machine.session.number);
}

}  // namespace

void note_request(MachineTable& machines, const protocol::Request& request, const std::string& address,
                  WallTime now) {
  const std::optional<Machine> found = machines.find(request.client_id);
  const Machine known = found.value_or(Machine());
  const protocol::Session session =
      request.session.number > 0
          ? protocol::Session{request.session.number, printable(request.session.id, kLongestMachineText)}
          : known.session;
  const bool same_session = session.number == known.session.number;
  if (session.number < known.session.number || (same_session && session.id != known.session.id)) {
    throw SharedKey();
  }
  const Machine machine{request.client_id,
                        printable(request.machine, kLongestMachineText),
                        printable(request.user, kLongestMachineText),
                        printable(request.client_version, kLongestMachineText),
                        devices_with(same_session ? known.devices : "", request),
                        address,
                        now,
                        session};
  if (found ? description_of(machine) != description_of(known) || !was_just_seen(known, now)
            : machines.count_at(address) < kMostMachinesAtAddress) {
    machines.save(machine);
  }
}

void note_contact(MachineTable& machines, const std::string& client_id, WallTime now) {
  if (const std::optional<Machine> known = machines.find(client_id); known && !was_just_seen(*known, now)) {
    machines.note_seen(client_id, now);
  }
}

void forget_strangers(MachineTable& machines, WallTime now) {
  machines.forget_unseen_since(now - kStrangerMemory);
}

}  // namespace pleat::server

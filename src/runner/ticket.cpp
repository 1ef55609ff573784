#include "pleat/runner/ticket.h"

#include "pleat/base/encoding.h"
#include "pleat/base/files.h"
#include "pleat/base/json.h"
#include "pleat/crypto/hash.h"
#include "pleat/engine/names.h"

namespace pleat::runner {
namespace {

constexpr int kFormat = 1;

/// The hash covers the rest, so that a flipped bit is found here and not by a server that refuses a result.
std::string checksum(Json ticket) {
  ticket.erase("sha256");
  return to_hex(crypto::sha256(dump_json(ticket)));
}

}  // namespace

engine::UnitTerms Ticket::terms() const {
  const protocol::Assignment& assignment = offer.assignment().value();
  engine::UnitTerms terms{.id = id(),
                          .type = assignment.gpus.empty() ? engine::SlotType::kCpu : engine::SlotType::kGpu,
                          .core = {assignment.core.type, assignment.core.url, to_hex(assignment.core.sha256)},
                          .coordinates = {.project = static_cast<int>(assignment.project)},
                          .server = assignment.ws,
                          .assigned = offer.request().time,
                          .timeout = offer.request().time + assignment.timeout,
                          .deadline = offer.deadline(),
                          .base_credit = static_cast<double>(assignment.credit),
                          .extended = extended,
                          .shareable = assignment.share_gpu,
                          .estimate = assignment.estimate};
  if (work) {
    const protocol::Work& unit = work->work().value();
    terms.coordinates = {terms.coordinates.project, unit.run, unit.clone, unit.gen};
  }
  return terms;
}

void save_ticket(const DataDirectory& data, const Ticket& ticket) {
  Json json{{"format", kFormat},
            {"slot", ticket.slot},
            {"claimed", ticket.claimed},
            {"extended", ticket.extended},
            {"delivery", ticket.delivery ? engine::kDeliveryNames.of(*ticket.delivery) : ""},
            {"result_sha256", to_hex(ticket.result_sha256)},
            {"offer", ticket.offer.save()},
            {"work", ticket.work ? ticket.work->save() : ""}};
  json["sha256"] = checksum(json);
  // It holds the passkey.
  write_file_atomically(data.ticket(ticket.id()), dump_json(json), 0600);
}

Ticket load_ticket(const DataDirectory& data, const engine::UnitId& id) {
  const std::string name = data.ticket(id);
  return decode_json(read_file(name), name, [&](const Json& json) {
    if (json.at("sha256") != checksum(json)) {
      throw Error("{} is damaged", name);
    }
    if (json.at("format") != kFormat) {
      throw NewerTicket("{} was written by a newer Pleat. Upgrade Pleat", name);
    }
    Ticket ticket{.slot = json.at("slot"),
                  .offer = protocol::Exchange::load(json.at("offer").get<std::string>(), name),
                  .claimed = json.at("claimed"),
                  .extended = json.at("extended"),
                  .delivery = engine::kDeliveryNames.find(json.at("delivery").get<std::string>()),
                  .result_sha256 = from_hex(json.at("result_sha256").get<std::string>()).value_or("")};
    if (const std::string work = json.at("work"); !work.empty()) {
      ticket.work = protocol::Exchange::load(work, name);
    }
    return ticket;
  });
}

}  // namespace pleat::runner

#include "pleat/client/runner/ticket.h"

#include <bit>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/files.h"
#include "pleat/base/json.h"
#include "pleat/base/log.h"
#include "pleat/base/text.h"
#include "pleat/client/engine/names.h"
#include "pleat/client/runner/failure.h"

namespace pleat::runner {
namespace {

constexpr int kFormat = 1;

/// The hash covers the rest, so that a flipped bit is found here and not by a server that refuses a result.
std::string checksum(Json ticket) {
  ticket.erase("sha256");
  return to_hex(crypto::sha256(dump_json(ticket)));
}

std::string encode(const Ticket& ticket) {
  Json json{{"format", kFormat},
            {"slot", ticket.slot},
            {"claimed", ticket.claimed},
            {"extended", ticket.extended},
            {"delivery", ticket.delivery ? engine::kDeliveryNames.of(*ticket.delivery) : ""},
            {"result_sha256", to_hex(ticket.result_sha256)},
            {"offer", ticket.offer.save()},
            {"work", ticket.work ? ticket.work->save() : ""}};
  if (!ticket.lab.empty()) {
    json["lab"] = ticket.lab;
  }
  if (!ticket.server_address.empty()) {
    json["server_address"] = ticket.server_address;
  }
  json["sha256"] = checksum(json);
  return dump_json(json);
}

Ticket read_ticket(const fs::path& file, const engine::UnitId& id) {
  const std::string name = file.string();
  return decode_json(read_file(file), name, [&](const Json& json) {
    // Another format may have another kind of checksum.
    if (json.at("format").is_number() && json.at("format") > kFormat) {
      throw NewerTicket("{} was written by a newer Pleat. Upgrade Pleat", name);
    }
    if (json.at("format") != kFormat || json.at("sha256") != checksum(json)) {
      throw Error("{} is damaged", name);
    }
    Ticket ticket{.lab = json.value("lab", ""),
                  .slot = json.at("slot"),
                  .offer = protocol::Exchange::load(json.at("offer").get<std::string>(), name),
                  .claimed = json.at("claimed"),
                  .extended = json.at("extended"),
                  .server_address = json.value("server_address", ""),
                  .delivery = engine::kDeliveryNames.find(json.at("delivery").get<std::string>()),
                  .result_sha256 = from_hex(json.at("result_sha256").get<std::string>()).value_or("")};
    if (const std::string work = json.at("work"); !work.empty()) {
      ticket.work = protocol::Exchange::load(work, name);
    }
    if (ticket.id() != id) {
      throw Error("{} is the ticket of another unit", name);
    }
    return ticket;
  });
}

/// Empty if it cannot be read.
std::string text_of(const fs::path& file) {
  try {
    return read_file(file);
  } catch (const Error&) {
    return "";
  }
}

bool differ_in_one_bit(std::string_view left, std::string_view right) {
  int bits = 0;
  for (std::size_t i = 0; left.size() == right.size() && i < left.size(); ++i) {
    bits += std::popcount(static_cast<unsigned char>(left[i] ^ right[i]));
  }
  return bits == 1;
}

void write_ticket(const fs::path& file, std::string_view text) {
  // It holds the passkey.
  write_file_atomically(file, text, 0600);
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
                          .max_bonus = assignment.max_bonus,
                          .extended = extended,
                          .shareable = assignment.share_gpu,
                          .estimate = assignment.estimate,
                          .lab = lab,
                          .server_address = server_address,
                          .title = printable(join(split(assignment.title), " "), 200),
                          .description = printable(join(split(assignment.description), " "))};
  if (work) {
    const protocol::Work& unit = work->work().value();
    terms.coordinates = {terms.coordinates.project, unit.run, unit.clone, unit.gen};
    terms.simulated_ns = static_cast<double>(unit.simulated_fs) / 1e6;
    if (unit.is_check) {
      terms.title = "A spot check of another machine's result, which earns no points";
      terms.base_credit = 0;
    }
  }
  return terms;
}

void save_ticket(const DataDirectory& data, const Ticket& ticket) {
  const std::string text = encode(ticket);
  // The spare goes first, so that it is never the older one.
  if (ticket.claimed) {
    write_ticket(data.spare_ticket(ticket.id()), text);
  }
  write_ticket(data.ticket(ticket.id()), text);
}

Ticket load_ticket(const DataDirectory& data, const engine::UnitId& id) {
  try {
    return read_ticket(data.ticket(id), id);
  } catch (const NewerTicket&) {
    // One flipped bit turns the format's 1 into a 3.
    if (!differ_in_one_bit(text_of(data.ticket(id)), text_of(data.spare_ticket(id)))) {
      throw;
    }
  } catch (const Error& error) {
    if (!is_ticket(data.spare_ticket(id), id)) {
      throw FailureError(
          {engine::Fault::kHost,
           {fmt::format("a unit cannot be returned without its ticket, and its files are kept: {}",
                        error.what()),
            fmt::format("Check the disk. Restore the ticket and restart pleatd, or delete {}*",
                        data.unit(id).string())}});
    }
  }
  return read_ticket(data.spare_ticket(id), id);
}

void mend_ticket(const DataDirectory& data, const Ticket& ticket) {
  const std::string text = encode(ticket);
  const fs::path file = data.ticket(ticket.id());
  if (!is_ticket(file, ticket.id())) {
    log::warning("{} is damaged or missing, so its spare is used. Check the disk", file.string());
    write_ticket(file, text);
  }
  if (text_of(data.spare_ticket(ticket.id())) != text) {
    write_ticket(data.spare_ticket(ticket.id()), text);
  }
}

bool is_ticket(const fs::path& file, const engine::UnitId& id) {
  try {
    read_ticket(file, id);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace pleat::runner

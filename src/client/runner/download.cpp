// Getting a unit: the offer from an assignment server, then the payload from the work server.
#include <algorithm>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/files.h"
#include "pleat/base/limits.h"
#include "pleat/base/log.h"
#include "pleat/base/text.h"
#include "pleat/client/runner/client_keys.h"
#include "pleat/client/runner/expiry.h"
#include "pleat/client/runner/lab_statements.h"
#include "pleat/client/runner/transfers.h"
#include "pleat/client/runner/unit_files.h"
#include "pleat/contracts/coreapi/launch.h"
#include "pleat/contracts/protocol/client.h"
#include "pleat/contracts/protocol/payload.h"

namespace pleat::runner {
namespace {

using engine::Fault;

protocol::Exchange ask(const Link& link, const std::string& server, const protocol::Exchange& request) {
  log::info("{}Connecting to {}", link.label, server);
  const net::ClientReply reply = link.post(server + protocol::kAssignPath, request.message());
  if (!is_answer(reply)) {
    if (reply.header(protocol::kSharedKeyHeader) == "1") {
      throw SharedKey();
    }
    throw FailureError(refusal(reply, server, Fault::kNoWork));
  }
  protocol::Exchange offer = protocol::accept_assignment(request, reply.body, link.lab.root, wall_now());
  const protocol::Assignment& assignment = *offer.assignment();
  require_latest_keys(link, assignment);
  if (has_extensions(reply) &&
      std::ranges::count(assignment_servers(link), protocol::work_server_url(assignment)) == 0) {
    // This address may not answer for much longer.
    refresh_address(link, server);
  }
  if (std::ranges::count(request.request().excluded_projects, assignment.project) > 0) {
    if (has_extensions(reply)) {
      throw FailureError(
          {Fault::kNoWork,
           {fmt::format("{} offered project {}, which exclude-projects names", server, assignment.project)}});
    }
    // Folding@home's rules forbid picking among its units.
    log::info("{}{} offers no choice of projects, so project {} is not passed over", link.label, server,
              assignment.project);
  }
  if (const int cpus = request.request().cpu.count; assignment.gpus.empty() && assignment.min_cpus > cpus) {
    throw FailureError({Fault::kNoWork,
                        {fmt::format("{} offered a unit that needs {} processors, and this slot has {}",
                                     server, *assignment.min_cpus, cpus),
                         "Raise cpus"}});
  }
  if (assignment.gpus.empty() != request.request().gpus.empty()) {
    throw FailureError(
        {Fault::kNoWork, {server + " offered work for another kind of device than this slot's"}});
  }
  return offer;
}

/// The signed request goes on to the work server, so the passkey is in it only if neither call can be
/// overheard. An offer commits nothing, and can be asked for twice.
protocol::Exchange get_offer(const Link& link, const std::string& server, protocol::Request request,
                             const crypto::PrivateKey& key) {
  const auto exposes_passkey = [&](const std::string& url) {
    const bool exposes = !request.passkey.empty() && !net::is_confidential(url, link.http);
    if (exposes) {
      log::info("{}Leaving the passkey out, since {} has no TLS and others could read it", link.label,
                net::origin_of(url));
    }
    return exposes;
  };
  if (!exposes_passkey(server)) {
    protocol::Exchange offer = ask(link.carrying(request), server, protocol::sign_request(request, key));
    if (!exposes_passkey(protocol::work_server_url(*offer.assignment()))) {
      return offer;
    }
  }
  request.passkey.clear();
  return ask(link, server, protocol::sign_request(request, key));
}

/// What a server said is more use than the silence of another, so it comes first and gives the fault. No
/// server's trouble is left out.
engine::Failure combine(const std::vector<engine::Failure>& failures) {
  const auto said = std::ranges::find_if(
      failures, [](const engine::Failure& each) { return each.fault != Fault::kNetwork; });
  const engine::Failure& first = said != failures.end() ? *said : failures.at(0);
  engine::Failure all = first;
  for (const engine::Failure& other : failures) {
    all.reason.text += &other == &first ? "" : "; " + other.reason.text;
  }
  return all;
}

/// Asks the work server for the unit. A plain v8 server sends the payload too, which goes to `part`.
void claim(const Link& link, Ticket& ticket, const fs::path& part) {
  const std::string server = work_server(link, ticket);
  std::optional<OutputFile> file;
  std::optional<SpaceGuard> guarded;
  std::optional<protocol::PayloadSplitter> splitter;
  std::uint64_t size = 0;
  net::ClientRequest request;
  request.route_body = [&](const net::ClientReply& reply) -> Sink* {
    if (!is_answer(reply) || has_extensions(reply)) {
      return nullptr;
    }
    size = parse_number<std::uint64_t>(reply.header("Content-Length")).value_or(0);
    if (size > base64_size(limits::kPayloadBytes) + limits::kMessageBytes) {
      throw Error("the unit is larger than the limit of {}", format_size(limits::kPayloadBytes));
    }
    file.emplace(part).truncate(0);
    require_space(link.data, size, link.reserve_bytes);
    log::info("{}Downloading {}", link.label, format_size(size / 4 * 3));
    return &splitter.emplace(guarded.emplace(*file, link.data, link.reserve_bytes),
                             "the work server's reply");
  };
  request.on_progress = [&](std::uint64_t /*sent*/, std::uint64_t received) {
    link.on_progress(received, size);
  };
  const net::ClientReply reply = link.post(server + protocol::kAssignPath, ticket.offer.message(), request);
  if (!is_answer(reply)) {
    // A unit that the server has given us, or may have, is not let go on an unsigned word.
    const bool ours = ticket.work ? !confirm_expiry(link, ticket) : reply.retry_after().has_value();
    throw FailureError(refusal(reply, server, ours ? Fault::kNetwork : Fault::kNoWork));
  }
  ticket.work = protocol::accept_work(ticket.offer, splitter ? splitter->finish() : reply.body, link.lab.root,
                                      wall_now());
  ticket.extended = !splitter;
  ticket.server_address = reply.address;
  if (file) {
    file->sync();
  }
  save_ticket(link.data, ticket);
}

void fetch_payload(const Link& link, const Ticket& ticket, const fs::path& part) {
  const std::uint64_t size = ticket.work->work()->size.value_or(limits::kPayloadBytes);
  if (size > limits::kPayloadBytes) {
    throw Error("the unit is larger than the limit of {}", format_size(limits::kPayloadBytes));
  }
  log::info("{}Downloading {}", link.label, format_size(size));
  fetch_file(link, work_server(link, ticket) + protocol::unit_data_path(ticket.id()), part, size);
}

}  // namespace

engine::UnitTerms request_work(const Link& link, std::size_t& position, protocol::Request request,
                               const crypto::PrivateKey& key, engine::SlotId slot) {
  require_space(link.data, 0, link.reserve_bytes);
  const std::vector<std::string> servers = assignment_servers(link);
  std::vector<engine::Failure> failures;
  if (servers.empty()) {
    throw FailureError({Fault::kNoWork, {"assignment-servers has just been emptied"}});
  }
  position %= servers.size();
  for (std::size_t left = servers.size(); left > 0; --left, position = (position + 1) % servers.size()) {
    try {
      request.time = wall_now();
      const Ticket ticket{
          .lab = link.lab.id(), .slot = slot, .offer = get_offer(link, servers[position], request, key)};
      if (fs::exists(link.data.ticket(ticket.id()))) {
        throw FailureError(
            {Fault::kNoWork, {"the request repeats an earlier one, since the clock went back"}});
      }
      keep_root(link.data, link.lab);
      save_ticket(link.data, ticket);
      return ticket.terms();
    } catch (const Error& error) {
      failures.push_back(to_failure(error));
      if (std::string& text = failures.back().reason.text;
          servers.size() > 1 && text.find(net::origin_of(servers[position])) == std::string::npos) {
        text = fmt::format("{}: {}", net::origin_of(servers[position]), text);
      }
      if (left > 1) {
        log::info("{}Trying the next server: {}", link.label, error.what());
      }
    }
  }
  throw FailureError(combine(failures));
}

engine::UnitTerms download_unit(const Link& link, const engine::UnitId& id) {
  Ticket ticket = load_ticket(link.data, id);
  if (payload_is_intact(link.data, ticket)) {
    return ticket.terms();
  }
  if (!std::exchange(ticket.claimed, true)) {
    save_ticket(link.data, ticket);
  }
  const fs::path part = link.data.partial_unit(id);
  // Asking again is harmless, and is how we learn that the server has given the unit to someone else.
  claim(link.carrying(ticket.offer.request()), ticket, part);
  if (ticket.extended) {
    fetch_payload(link, ticket, part);
  }
  if (crypto::sha256_file(part) != ticket.work->work()->sha256) {
    remove_tree(part);
    throw Error("the unit does not match the hash that the work server signed, so it was discarded");
  }
  make_directories(link.data.unit(id));
  remove_tree(link.data.unit(id) / coreapi::kUnitFile);
  rename_durably(part, link.data.unit(id) / coreapi::kUnitFile);
  log::info("{}Download complete", link.label);
  return ticket.terms();
}

}  // namespace pleat::runner

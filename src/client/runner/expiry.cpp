#include "pleat/client/runner/expiry.h"

#include "pleat/client/runner/lab_statements.h"
#include "pleat/contracts/protocol/client.h"

namespace pleat::runner {

bool confirms_expiry(const net::ClientReply& reply, const protocol::Exchange& exchange) {
  const protocol::Assignment& assignment = *exchange.assignment();
  return wall_now() > exchange.deadline() && reply.date() > assignment.time + assignment.deadline;
}

protocol::Receipt inquire(const Link& link, const Ticket& ticket, const std::string& server) {
  const net::ClientReply reply = link.post(server + protocol::kUnitPath, ticket.work->message());
  if (!is_answer(reply)) {
    throw FailureError(refusal(reply, server, engine::Fault::kNetwork));
  }
  return protocol::read_unit_reply(*ticket.work, reply.body, link.lab.root, wall_now());
}

bool confirm_expiry(const Link& link, const Ticket& ticket) {
  const std::string server = work_server(link, ticket);
  if (ticket.promises_receipts()) {
    return inquire(link.carrying(ticket.offer.request()), ticket, server).verdict !=
           protocol::Verdict::kWanted;
  }
  // v8 has no such question, but any reply tells the server's time. A gateway's error tells only its own.
  const net::ClientReply reply = link.call({.url = server + "/"});
  return reply.status != 502 && reply.status != 504 && confirms_expiry(reply, ticket.offer);
}

}  // namespace pleat::runner

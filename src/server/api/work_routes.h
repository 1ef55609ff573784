// The routes through which units go out and results come back (docs/protocol.md).
#pragma once

#include "allowance.h"
#include "dispatch/dispatch.h"
#include "results/collect.h"

namespace pleat::server {

class ResultMessage;

/// Each throws Refused or Unavailable, as do the receivers that they return. The Incoming must outlive those.
class WorkRoutes {
 public:
  explicit WorkRoutes(Site& site) : site_(site) {}

  net::Answer post_assign(Incoming& incoming);
  net::Answer post_results(Incoming& incoming);
  net::Answer post_unit(Incoming& incoming);
  net::Answer get_unit_data(Incoming& incoming);
  net::Answer put_unit_result(Incoming& incoming);

  /// Removes what the transfers that have ended left behind.
  void sweep(WallTime now);

 private:
  struct Verified : protocol::Posted {
    /// Only a revoked key vouches for it.
    bool is_disowned = false;
  };
  using Respond = net::ServerReply (WorkRoutes::*)(Incoming&, const Verified&);

  Verified verify(Incoming& incoming, std::string_view body);
  net::BodyReceiver receive_message(Incoming& incoming, Respond respond);
  net::ServerReply assign(Incoming& incoming, const Verified& message);
  net::ServerReply inquire(Incoming& incoming, const Verified& message);
  net::ServerReply take_results(Incoming& incoming, ResultMessage& body);
  net::ServerReply signed_receipt(const protocol::Receipt& receipt);
  net::ServerReply verdict_reply(const Incoming& incoming, protocol::ResultStatus status,
                                 const protocol::Receipt& receipt);

  Site& site_;
  Ledger ledger_;
  UnitPacker packer_{site_.database, site_.store, site_.runs};
  Uploads uploads_{site_.database.attempts, site_.database.upload_parts, site_.database.reservations,
                   site_.store};
  Dispatcher dispatcher_{site_.database, site_.store, site_.runs, packer_};
  Collector collector_{site_.database, site_.keyring, site_.store, site_.runs, packer_, uploads_};
};

}  // namespace pleat::server

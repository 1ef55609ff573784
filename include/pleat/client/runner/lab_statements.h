// What each lab has signed about its keys and its address, as this client last heard it. Safe from any
// thread.
#pragma once

#include "pleat/client/runner/link.h"
#include "pleat/client/runner/ticket.h"

namespace pleat::runner {

/// As far as this client has heard.
bool has_had_root(const DataDirectory& data, const JoinedRoots& joined, const std::string& fingerprint);
/// The lab, with a root that follows its latest statement of keys.
Lab with_latest_keys(const DataDirectory& data, Lab lab);
/// Throws an Error if the assignment names a later statement than this client has.
void require_latest_keys(const Link& link, const protocol::Assignment& assignment);

/// Those that the volunteer has named, and then the address that the lab has moved to.
std::vector<std::string> assignment_servers(const Link& link);
/// The one that the assignment names, unless the lab has moved since.
std::string work_server(const Link& link, const Ticket& ticket);

/// Asks each of the lab's known addresses, and each of `others`, for both statements, and keeps those that
/// are newer. It blocks, and logs its failures. Returns whether the keys have changed.
bool refresh_statements(const Link& link, const std::vector<std::string>& others = {});
/// The same for the address alone, from one server.
void refresh_address(const Link& link, const std::string& server);

}  // namespace pleat::runner

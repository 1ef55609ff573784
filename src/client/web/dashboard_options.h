// The options as the dashboard shows, checks and saves them. It is never sent a secret.
#pragma once

#include "pleat/base/json.h"
#include "pleat/client/web/session.h"

namespace pleat::web {

/// The members of the state that hold values.
Json option_values(const config::Config& config, control::Rights rights);
Json option_table();

/// Returns a schedule's windows, in minutes since Monday, so that the page needs no parser of its own.
Json check_option(const std::string& name, const std::string& value);
/// Returns null; or, unless the command is `confirmed`, changes nothing and returns what it would lock out.
Json set_options(control::Backend& backend, const Client& client, const Json& command);

}  // namespace pleat::web

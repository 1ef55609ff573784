// /metrics and /healthz.
#pragma once

#include <string>

#include "pleat/engine/status.h"
#include "pleat/net/http_client.h"
#include "pleat/web/recorder.h"

namespace pleat::web {

/// In Prometheus's text format, 0.0.4.
std::string metrics_text(const engine::Status& status, const Counters& counters, net::Traffic traffic);

/// False when there are slots and every one has failed or is disabled. A pause, or a lack of work, is
/// healthy.
bool is_healthy(const engine::Status& status);

}  // namespace pleat::web

// /metrics and /healthz.
#pragma once

#include <string>

#include "pleat/client/engine/status.h"
#include "pleat/client/web/recorder.h"
#include "pleat/system/net/http_client.h"

namespace pleat::web {

/// In Prometheus's text format, 0.0.4.
std::string metrics_text(const engine::Status& status, const Counters& counters, net::Traffic traffic);

/// False when there are slots and every one has failed, is disabled or has stalled. A pause, or a lack of
/// work, is healthy.
bool is_healthy(const engine::Status& status);

}  // namespace pleat::web

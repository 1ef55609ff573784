#include "pleat/client/runner/failure.h"

#include <filesystem>

#include "pleat/base/text.h"
#include "pleat/system/net/http_client.h"

namespace pleat::runner {

engine::Failure to_failure(const std::exception& error) {
  using engine::Fault;
  if (const auto* known = dynamic_cast<const FailureError*>(&error)) {
    return known->failure;
  }
  const std::string text = printable(error.what());
  if (dynamic_cast<const net::NetworkError*>(&error) != nullptr) {
    return {Fault::kNetwork, {text, "If this lasts, check the network, the proxy and assignment-servers"}};
  }
  const auto* system = dynamic_cast<const SystemError*>(&error);
  if (system != nullptr && system->disk_full()) {
    return {Fault::kDiskFull,
            {"the disk is full: " + text, "Free some space; folding then resumes by itself"}};
  }
  if (system == nullptr && dynamic_cast<const Error*>(&error) != nullptr) {
    return {Fault::kInvalid, {text}};
  }
  return {Fault::kHost, {text, "Check the data directory's permissions, the disk and the free memory"}};
}

}  // namespace pleat::runner

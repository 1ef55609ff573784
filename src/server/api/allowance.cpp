#include "allowance.h"

#include "pleat/base/limits.h"

#include "dispatch/claims.h"
#include "results/uploads.h"

namespace pleat::server {
namespace {

constexpr std::uint64_t kUnverifiedBytesPerAddress = 8 * limits::kMiB;
constexpr std::uint64_t kUnverifiedBytesInAll = 64 * limits::kMiB;

}  // namespace

bool Ledger::Entry::resize(std::uint64_t bytes, std::uint64_t limit) {
  if (bytes == bytes_) {
    return true;
  }
  const std::lock_guard lock(ledger_.mutex_);
  std::uint64_t& held = ledger_.held_[holder_];
  const bool fits = limit == 0 || bytes < bytes_ || held - bytes_ + bytes <= limit;
  if (fits) {
    held += bytes - std::exchange(bytes_, bytes);
  }
  if (held == 0) {
    ledger_.held_.erase(holder_);
  }
  return fits;
}

UnverifiedAllowance::UnverifiedAllowance(Ledger& ledger, const Incoming& incoming)
    : of_address_(ledger, "messages from " + incoming.network), of_all_(ledger, "messages") {}

void UnverifiedAllowance::resize(std::uint64_t bytes) {
  const std::uint64_t counted = bytes - std::min(bytes, kFreeBytes);
  if (!of_address_.resize(counted, kUnverifiedBytesPerAddress) ||
      !of_all_.resize(counted, kUnverifiedBytesInAll)) {
    throw Unavailable("too many large messages are arriving before their signatures", "Send it again later",
                      std::chrono::seconds(30));
  }
}

UploadAllowance::UploadAllowance(Ledger& ledger, const Incoming& incoming, const std::string& client_id)
    : options_(incoming.options),
      of_host_(ledger, "uploads of " + client_id),
      of_address_(ledger, "uploads from " + incoming.network) {}

void UploadAllowance::resize(std::uint64_t bytes) {
  if (const std::uint64_t limit = options_->upload_mib_per_host * limits::kMiB;
      !of_host_.resize(bytes, limit)) {
    refuse_upload("host", limit);
  }
  if (const std::uint64_t limit = options_->upload_mib_per_address * limits::kMiB;
      !of_address_.resize(bytes, limit)) {
    refuse_upload("address", limit);
  }
}

}  // namespace pleat::server

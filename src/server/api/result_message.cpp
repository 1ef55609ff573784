#include "result_message.h"

#include "pleat/base/limits.h"
#include "pleat/base/text.h"

namespace pleat::server {

ResultMessage::ResultMessage(Ledger& ledger, const Incoming& incoming, const fs::path& spill,
                             Authenticate authenticate)
    : ledger_(ledger),
      incoming_(incoming),
      authenticate_(std::move(authenticate)),
      unverified_(ledger, incoming),
      stored_(spill) {}

/// The envelopes may yet follow the payload, so a failure here is final only if the payload is large.
void ResultMessage::authenticate_once() {
  try {
    if (!allowance_ && !doubt_) {
      allowance_.emplace(ledger_, incoming_, authenticate_(splitter_.head()));
    }
  } catch (const Refused& refused) {
    doubt_ = refused.what();
  }
}

void ResultMessage::write(std::string_view bytes) {
  reading_message([&] { splitter_.write(bytes); });
  if (!pending_.empty() && splitter_.kept_bytes() + pending_.size() > UnverifiedAllowance::kFreeBytes) {
    authenticate_once();
  }
  if (allowance_) {
    allowance_->resize(splitter_.payload_size());
    stored_.write(std::exchange(pending_, {}));
  } else if (pending_.size() > limits::kMessageBytes) {
    throw Refused(400, fmt::format("a result of over {} must come after its signed envelopes, and {}",
                                   format_size(limits::kMessageBytes), doubt_.value()));
  }
  unverified_.resize(splitter_.kept_bytes() + pending_.size());
}

const std::string& ResultMessage::finish() {
  reading_message([&] { splitter_.finish(); });
  return splitter_.finish();
}

Content ResultMessage::payload() {
  stored_.write(std::exchange(pending_, {}));
  return stored_.finish();
}

}  // namespace pleat::server

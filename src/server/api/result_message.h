// The body of a POST to /api/results, in which plain v8 carries the whole result.
#pragma once

#include "pleat/contracts/protocol/payload.h"

#include "allowance.h"

namespace pleat::server {

/// No byte of a payload reaches the disk until the envelopes before it have been verified.
class ResultMessage {
 public:
  /// Returns the id of the client that the envelopes prove to have had a unit, or throws Refused.
  using Authenticate = std::function<std::string(const std::string& envelopes)>;

  ResultMessage(Ledger& ledger, const Incoming& incoming, const fs::path& spill, Authenticate authenticate);

  void write(std::string_view bytes);
  /// The message without its payload.
  const std::string& finish();
  bool has_payload() const { return splitter_.has_payload(); }
  /// Call it once, after finish() has been verified.
  Content payload();

 private:
  void authenticate_once();

  Ledger& ledger_;
  const Incoming& incoming_;
  Authenticate authenticate_;
  /// Decoded, and not yet stored.
  std::string pending_;
  FunctionSink to_pending_{[this](std::string_view bytes) { pending_ += bytes; }};
  protocol::PayloadSplitter splitter_{to_pending_, "the message"};
  UnverifiedAllowance unverified_;
  /// One of these is present once the envelopes have been judged.
  std::optional<UploadAllowance> allowance_;
  std::optional<std::string> doubt_;
  ContentWriter stored_;
};

}  // namespace pleat::server

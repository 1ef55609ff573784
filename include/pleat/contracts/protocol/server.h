// The servers' half of the protocol. A message that is malformed or fails a check throws an Error.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "pleat/base/crypto/certificate.h"
#include "pleat/contracts/protocol/exchange.h"

namespace pleat::protocol {

struct Signer {
  crypto::PrivateKey key;
  /// PEM. `intermediate` is empty when the root issued the certificate.
  std::string certificate;
  std::string intermediate;
};

struct Posted {
  Exchange exchange;
  /// From an upload offer.
  std::optional<std::uint64_t> size;
};

/// Verifies every envelope present. The servers' certificates are judged at the time of the envelope that
/// they signed, so that a renewal or an expiry in mid-unit costs nothing.
Posted read_posted(std::string_view body, const crypto::TrustRoot& root);

/// The reply is the new exchange's message().
Exchange sign_assignment(const Exchange& exchange, const Assignment& assignment, const Signer& signer);
Exchange sign_work(const Exchange& exchange, const Work& work, const Signer& signer);

std::string offset_reply(std::uint64_t bytes);
std::string receipt_reply(const Receipt& receipt, const Signer& signer);
/// For a plain v8 client, which counts only "ok" as credited.
std::string plain_upload_reply(std::string_view status, std::int64_t credit);
std::string refusal_reply(std::string_view reason, std::string_view remedy);

}  // namespace pleat::protocol

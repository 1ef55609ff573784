// The client's half of the protocol. A reply that is malformed or fails a check throws an Error that says
// why.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "pleat/base/crypto/certificate.h"
#include "pleat/contracts/protocol/exchange.h"

namespace pleat::protocol {

/// POST its message() to the assignment server's kAssignPath. Equal requests get equal unit ids, so let the
/// time or the number differ.
Exchange sign_request(const Request& request, const crypto::PrivateKey& key);

/// POST the new exchange's message() to the work server's kAssignPath.
Exchange accept_assignment(const Exchange& sent, std::string_view reply, const crypto::TrustRoot& root,
                           WallTime now);

/// Whether the assignment's signer was certified by this root at the time.
bool is_assigned_under(const Exchange& exchange, const crypto::TrustRoot& root);

/// `reply` is PayloadSplitter::finish(). The caller checks the payload against work()->sha256.
Exchange accept_work(const Exchange& sent, std::string_view reply, const crypto::TrustRoot& root,
                     WallTime now);

/// Replaces any earlier results. POST to kResultsPath: message() for a dump, a PayloadMessage for plain v8,
/// or upload_offer() with the extensions.
Exchange sign_results(const Exchange& exchange, const Results& results, const crypto::PrivateKey& key);

/// Announces a result of `size` bytes without sending it.
std::string upload_offer(const Exchange& exchange, std::uint64_t size);

/// The server holds this many bytes, and wants the rest at unit_result_path().
struct UploadOffset {
  std::uint64_t bytes = 0;
};

/// Reads the answer to a POST to kResultsPath, or to the PUT, when it carries kExtensionsHeader. A receipt is
/// verified, is for this unit and this result, and is never kWanted.
std::variant<UploadOffset, Receipt> read_upload_reply(const Exchange& sent, std::string_view reply,
                                                      const crypto::TrustRoot& root, WallTime now);

/// Reads the answer to a POST of message() to kUnitPath: kWanted, kExpired or kDuplicate.
Receipt read_unit_reply(const Exchange& sent, std::string_view reply, const crypto::TrustRoot& root,
                        WallTime now);

/// `results.status` in a plain v8 server's answer to an upload or dump, if it has one: "ok" means credited.
/// Throws unless the answer is a JSON object.
std::optional<std::string> read_plain_upload_reply(std::string_view reply);

struct Refusal {
  std::string reason;
  /// May be empty.
  std::string remedy;
};

/// The body of an error reply, made printable; nothing if it is not in v8's form (a proxy's page, say).
std::optional<Refusal> read_refusal(std::string_view body);

/// Throws unless the certificate may sign cores of that type.
crypto::PublicKey core_key(int type, std::string_view certificate, const crypto::TrustRoot& root,
                           WallTime now);

/// `certificate` and `signature` are the bodies of <url>.crt and <url>.sig; `archive_sha256` is of the bytes
/// downloaded.
void verify_core(const CoreReference& core, std::string_view archive_sha256, std::string_view certificate,
                 std::string_view signature, const crypto::TrustRoot& root, WallTime now);

}  // namespace pleat::protocol

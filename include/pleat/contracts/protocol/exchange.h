// The envelopes of one unit, as they grow: {request}, +assignment, +wu, +results. Each signature covers the
// envelopes before it, member order included, so they are kept as received beside their typed views.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "pleat/contracts/protocol/messages.h"

namespace pleat::protocol {

struct Envelopes;

/// A value. client.h and server.h make longer ones from shorter ones.
class Exchange {
 public:
  /// For storage. It holds the passkey.
  std::string save() const;
  /// Checks no signature. Throws, naming `what`, on damage or a newer format.
  static Exchange load(std::string_view text, std::string_view what);

  /// The body of the next POST, less any payload: the bare request for the assignment server, and after that
  /// all the envelopes.
  std::string message() const;

  /// 43 characters of URL-safe base64; may start with '-'.
  const std::string& unit_id() const { return unit_id_; }
  const Request& request() const { return request_; }
  const std::optional<Assignment>& assignment() const { return assignment_; }
  const std::optional<Work>& work() const { return work_; }
  const std::optional<Results>& results() const { return results_; }

  /// `assignment.data` and `wu.data` as JSON, for front ends that show them; "null" while absent.
  std::string assignment_json() const;
  std::string work_json() const;

  /// When the unit expires by the client's clock. Needs the assignment.
  WallTime deadline() const { return request_.time + assignment_.value().deadline; }

 private:
  friend struct Envelopes;
  Exchange() = default;

  std::shared_ptr<const Envelopes> envelopes_;
  std::string unit_id_;
  Request request_;
  std::optional<Assignment> assignment_;
  std::optional<Work> work_;
  std::optional<Results> results_;
};

/// S(x), the text that signatures cover, of a JSON text.
std::string signed_text(std::string_view json);

}  // namespace pleat::protocol

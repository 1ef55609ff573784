// An exchange as JSON, and the bytes that each of its signatures covers.
#pragma once

#include <vector>

#include "pleat/base/json.h"
#include "pleat/contracts/protocol/exchange.h"

namespace pleat::protocol {

/// S(x)
std::string signed_text_of(const Json& value);

/// In the order in which they join an exchange.
enum class Envelope { kRequest, kAssignment, kWork, kResults };
inline constexpr EnumNames<Envelope, 4> kEnvelopeNames{{"request", "assignment", "wu", "results"}};

struct Envelopes {
  static const Envelopes& of(const Exchange& exchange);
  /// Takes the envelopes of a message, or a bare request, and drops its other members.
  static Envelopes in(const Json& message);

  const Json& at(Envelope envelope) const;
  /// Drops that envelope and those after it, then adds it.
  void put(Envelope envelope, Json value);
  /// What that envelope's signature signs.
  std::string digest(Envelope envelope) const;
  Exchange decode() const;

  std::vector<Json> all;
};

/// Parses `text` and returns `read(json)`; an Error from `read` gains the name `what`.
template <typename Read>
auto read_message(std::string_view text, std::string_view what, Read read) {
  const Json json = parse_json(text, what);
  try {
    return read(json);
  } catch (const SystemError&) {
    throw;
  } catch (const Error& error) {
    throw Error("{} cannot be used: {}", what, error.what());
  }
}

}  // namespace pleat::protocol

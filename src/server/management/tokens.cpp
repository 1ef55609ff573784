#include "pleat/server/management/tokens.h"

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/text.h"

namespace pleat::server {

std::string add_token(TokenTable& tokens, const std::string& name, Access access, WallTime now) {
  constexpr std::size_t kLongestName = 60;
  if (trim(name).empty() || printable(name, kLongestName) != name) {
    throw UsageError("a token's name must be printable text of up to {} bytes, such as that of its user",
                     kLongestName);
  }
  std::string secret = "pleat_" + to_hex(crypto::random_bytes(32));
  if (!tokens.add({name, crypto::sha256(secret), access == Access::kReadOnly, now})) {
    throw Conflict("there is a token named '{}' already. Choose another name, or revoke that one first",
                   name);
  }
  return secret;
}

}  // namespace pleat::server

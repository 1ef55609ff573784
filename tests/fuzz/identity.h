#pragma once

#include "pleat/base/crypto/certificate.h"

namespace pleat::fuzz {

inline constexpr WallTime kNow{std::chrono::seconds(1'800'000'000)};

/// One key in every role. It is kept beside the program, so that a saved input stays signed.
struct Identity {
  crypto::PrivateKey key;
  crypto::TrustRoot root;
  crypto::Certificate certificate;
};

const Identity& identity();

}  // namespace pleat::fuzz

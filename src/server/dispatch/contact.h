// What the server remembers of the machines that ask it for work.
#pragma once

#include "claims.h"

namespace pleat::server {

/// The request is from one of several machines that have the same key.
class SharedKey : public Unavailable {
 public:
  SharedKey()
      : Unavailable("another machine uses this client's key, as the copies of a disk image do",
                    "Pleat makes a new key by itself") {}
};

/// For a verified request. Throws SharedKey, and then records nothing.
void note_request(MachineTable& machines, const protocol::Request& request, const std::string& address,
                  WallTime now);
/// For any later message of a unit.
void note_contact(MachineTable& machines, const std::string& client_id, WallTime now);
void forget_strangers(MachineTable& machines, WallTime now);

}  // namespace pleat::server

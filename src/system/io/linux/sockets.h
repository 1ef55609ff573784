// What Unix and TCP sockets share.
#pragma once

#include "pleat/base/clock.h"
#include "pleat/base/files.h"

namespace pleat::io {

OsHandle make_socket(int family);
void set_timeout(const OsHandle& socket, Duration timeout);

}  // namespace pleat::io

// Looking up names, with the calls that every system's sockets have.
#pragma once

#include <memory>
#include <string>

#ifdef _WIN32
#include <ws2tcpip.h>
#else
#include <arpa/inet.h>
#include <netdb.h>
#endif

namespace pleat::io {

using Addresses = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

/// Null if the name is unknown.
Addresses look_up(const std::string& host, int port, int family);

}  // namespace pleat::io

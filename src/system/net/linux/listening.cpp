#include "pleat/system/net/listening.h"

#include <boost/asio/ip/v6_only.hpp>
#include <fcntl.h>

#include "pleat/base/error.h"

#include "acceptor.h"

namespace pleat::net {

Tcp::acceptor open_acceptor(asio::io_context& context, const std::string& address, int port) {
  ErrorCode code;
  if (address.empty()) {
    return open_acceptor(context, Tcp::acceptor(context).open(Tcp::v6(), code) ? "0.0.0.0" : "::", port);
  }
  const auto found =
      Tcp::resolver(context).resolve(address, std::to_string(port), Tcp::resolver::passive, code);
  if (code) {
    throw Error("cannot listen on '{}': {}", address, code.message());
  }
  const Tcp::endpoint endpoint = *found.begin();
  try {
    Tcp::acceptor acceptor(context, endpoint.protocol());
    fcntl(acceptor.native_handle(), F_SETFD, FD_CLOEXEC);
    acceptor.set_option(Tcp::acceptor::reuse_address(true));
    // Connections inherit these: replies leave at once, and a peer that vanished is noticed.
    acceptor.set_option(Tcp::no_delay(true));
    acceptor.set_option(Tcp::acceptor::keep_alive(true));
    if (endpoint.address().is_v6()) {
      acceptor.set_option(asio::ip::v6_only(false));
    }
    acceptor.bind(endpoint);
    acceptor.listen();
    return acceptor;
  } catch (const boost::system::system_error& error) {
    throw SystemError(error.code().value(), fmt::format("cannot listen on {}, port {}", address, port));
  }
}

OsHandle listen_on(const std::string& address, int port) {
  asio::io_context context;
  return OsHandle(open_acceptor(context, address, port).release());
}

}  // namespace pleat::net

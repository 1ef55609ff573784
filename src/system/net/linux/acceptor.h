// Listening, in Asio's terms.
#pragma once

#include <string>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>

namespace pleat::net {

namespace asio = boost::asio;
using ErrorCode = boost::system::error_code;
using Tcp = asio::ip::tcp;

/// As listen_on().
Tcp::acceptor open_acceptor(asio::io_context& context, const std::string& address, int port);

}  // namespace pleat::net

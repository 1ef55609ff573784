// HTTP for a server that lives on an event loop and takes no request bodies.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace pleat::net {

/// Requests have lower-case names.
using Headers = std::map<std::string, std::string>;

struct RequestHead {
  std::string method;
  /// Not percent-decoded.
  std::string path;
  std::string query;
  Headers headers;

  /// Empty if absent.
  std::string header(std::string_view name) const;
};

/// Takes the head off the front of `bytes`; nothing if more must arrive first. Throws an Error if it breaks
/// HTTP's grammar or the limit.
std::optional<RequestHead> take_request_head(std::string& bytes, std::uint32_t max_bytes);
/// The status line, the headers and the empty line.
std::string reply_head(int status, const Headers& headers);

}  // namespace pleat::net

#include "request_parser.h"

#include <algorithm>

#include "pleat/base/text.h"

namespace pleat::net {

RequestHead head_of(const Parser& parser) {
  const std::string target(parser.get().target());
  const std::size_t mark = std::min(target.find('?'), target.size());
  RequestHead head{std::string(parser.get().method_string()), target.substr(0, mark),
                   target.substr(std::min(mark + 1, target.size()))};
  for (const auto& field : parser.get()) {
    head.headers[to_lower(std::string(field.name_string()))] = std::string(field.value());
  }
  return head;
}

std::optional<RequestHead> take_request_head(std::string& bytes, std::uint32_t max_bytes) {
  Parser parser;
  parser.header_limit(max_bytes);
  boost::beast::error_code code;
  const std::size_t used = parser.put(boost::asio::const_buffer(bytes.data(), bytes.size()), code);
  if (code && code != http::error::need_more) {
    throw BadRequest(code);
  }
  if (!parser.is_header_done()) {
    return std::nullopt;
  }
  bytes.erase(0, used);
  return head_of(parser);
}

std::string reply_head(int status, const Headers& headers) {
  std::string head = fmt::format("HTTP/1.1 {} {}\r\n", status,
                                 std::string(http::obsolete_reason(http::int_to_status(status))));
  for (const auto& [name, value] : headers) {
    head += fmt::format("{}: {}\r\n", name, value);
  }
  return head + "\r\n";
}

std::string RequestHead::header(std::string_view name) const {
  const auto found = headers.find(to_lower(name));
  return found == headers.end() ? "" : found->second;
}

}  // namespace pleat::net

#include <algorithm>

#include "pleat/base/text.h"
#include "pleat/system/net/http_server.h"

namespace pleat::net {
namespace {

struct ByteRange {
  std::uint64_t first = 0;
  std::uint64_t end = 0;
};

/// Nothing for a header that may be ignored: absent, malformed, or with several ranges.
std::optional<ByteRange> parse_range(std::string_view header, std::uint64_t size) {
  constexpr std::string_view kUnit = "bytes=";
  const std::size_t dash = header.find('-');
  if (!header.starts_with(kUnit) || dash == std::string_view::npos) {
    return std::nullopt;
  }
  const auto first = parse_number<std::uint64_t>(header.substr(kUnit.size(), dash - kUnit.size()));
  const auto last = parse_number<std::uint64_t>(header.substr(dash + 1));
  if (dash == kUnit.size() && last) {
    return ByteRange{size - std::min(*last, size), size};
  }
  if (first && (last ? *last >= *first : dash + 1 == header.size())) {
    return ByteRange{*first, last && *last < size ? *last + 1 : size};
  }
  return std::nullopt;
}

}  // namespace

ServerReply::ServerReply(int status, std::string content_type, std::string text)
    : ServerReply(status, std::move(content_type), nullptr, text.size()) {
  body = std::make_unique<StringSource>(std::move(text));
}

ServerReply::ServerReply(int status, std::string content_type, std::unique_ptr<Source> body,
                         std::uint64_t size)
    : status(status), headers{{"Content-Type", std::move(content_type)}}, body(std::move(body)), size(size) {}

ServerReply file_reply(const ServerRequest& request, std::unique_ptr<InputFile> file) {
  return content_reply(request, Content(std::move(*file)));
}

ServerReply content_reply(const ServerRequest& request, const Content& content) {
  const std::uint64_t size = content.size();
  const std::optional<ByteRange> range = parse_range(request.header("range"), size);
  if (range && range->first >= size) {
    ServerReply reply(416, "text/plain", "");
    reply.headers["Content-Range"] = fmt::format("bytes */{}", size);
    return reply;
  }
  const ByteRange part = range.value_or(ByteRange{0, size});
  auto body = std::make_unique<ContentReader>(content.part(part.first, part.end - part.first));
  ServerReply reply(range ? 206 : 200, "application/octet-stream", std::move(body), part.end - part.first);
  reply.headers["Accept-Ranges"] = "bytes";
  if (range) {
    reply.headers["Content-Range"] = fmt::format("bytes {}-{}/{}", part.first, part.end - 1, size);
  }
  return reply;
}

}  // namespace pleat::net

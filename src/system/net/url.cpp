#include "pleat/system/net/url.h"

#include <algorithm>
#include <memory>

#include <curl/curl.h>
#include <fmt/core.h>

#include "pleat/base/text.h"
#include "pleat/system/io/tcp.h"

namespace pleat::net {
namespace {

int own_port(const std::string& scheme) {
  return scheme == "https" ? 443 : 80;
}

}  // namespace

std::optional<Url> Url::parse(std::string_view text) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  if (text.find('\0') != std::string_view::npos ||
      curl_url_set(parsed.get(), CURLUPART_URL, std::string(text).c_str(),
                   CURLU_NON_SUPPORT_SCHEME | CURLU_PATH_AS_IS) != CURLUE_OK) {
    return std::nullopt;
  }
  const auto part = [&](CURLUPart which) -> std::string {
    char* value = nullptr;
    const bool has = curl_url_get(parsed.get(), which, &value, 0) == CURLUE_OK;
    return has ? std::unique_ptr<char, void (*)(void*)>(value, curl_free).get() : "";
  };
  const std::string host = part(CURLUPART_HOST);
  return Url{to_lower(part(CURLUPART_SCHEME)),
             host.starts_with('[') ? host.substr(1, host.size() - 2) : host,
             parse_number<int>(part(CURLUPART_PORT)),
             part(CURLUPART_PATH),
             part(CURLUPART_QUERY),
             !(part(CURLUPART_USER) + part(CURLUPART_PASSWORD) + part(CURLUPART_FRAGMENT)).empty()};
}

bool Url::is_loopback() const {
  return to_lower(host) == "localhost" || host == "::1" ||
         (host.starts_with("127.") && !io::parse_ip_address(host).empty());
}

int Url::port() const {
  return stated_port.value_or(own_port(scheme));
}

std::string Url::origin() const {
  return fmt::format("{}://{}{}", scheme, host.find(':') != std::string::npos ? "[" + host + "]" : host,
                     port() == own_port(scheme) ? "" : fmt::format(":{}", port()));
}

std::string percent_encoded(std::string_view text) {
  const std::string whole(text);
  const std::unique_ptr<char, void (*)(void*)> encoded(
      curl_easy_escape(nullptr, whole.c_str(), static_cast<int>(whole.size())), curl_free);
  return encoded.get();
}

std::string percent_decoded(std::string text) {
  std::ranges::replace(text, '+', ' ');
  int size = 0;
  const std::unique_ptr<char, void (*)(void*)> decoded(
      curl_easy_unescape(nullptr, text.c_str(), static_cast<int>(text.size()), &size), curl_free);
  return {decoded.get(), static_cast<std::size_t>(size)};
}

}  // namespace pleat::net

#include "pleat/system/net/http_client.h"

#include <algorithm>
#include <array>
#include <condition_variable>
#include <cstdlib>
#include <exception>
#include <memory>

#include <curl/curl.h>

#include "pleat/base/environment.h"
#include "pleat/base/limits.h"
#include "pleat/base/text.h"
#include "pleat/base/version.h"
#include "pleat/system/io/conventions.h"
#include "pleat/system/net/url.h"

namespace pleat::net {
namespace {

/// Slower than this for the whole time-out is a stall, so that a trickle cannot hold a transfer for ever.
constexpr long kLeastBytesPerSecond = 16;
constexpr int kProxyWantsLogIn = 407;
constexpr std::size_t kMaxHeaders = 200;
/// The least buffer that libcurl takes.
constexpr std::uint64_t kLeastPiece = 1024;
constexpr int kPiecesPerSecond = 10;

std::atomic<std::uint64_t> all_received;
std::atomic<std::uint64_t> all_sent;

std::optional<WallTime> parse_http_date(const std::string& text) {
  const std::time_t seconds = curl_getdate(text.c_str(), nullptr);
  return seconds >= 0 ? std::optional(WallTime{std::chrono::seconds(seconds)}) : std::nullopt;
}

const char* stage_of(CURLcode code) {
  switch (code) {
    case CURLE_COULDNT_RESOLVE_PROXY:
      return "cannot look up the proxy for";
    case CURLE_COULDNT_RESOLVE_HOST:
      return "cannot look up the host of";
    case CURLE_COULDNT_CONNECT:
    case CURLE_PROXY:
      return "cannot connect to";
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_PEER_FAILED_VERIFICATION:
      return "cannot establish a trusted TLS connection to";
    case CURLE_OPERATION_TIMEDOUT:
      return "timed out waiting for";
    default:
      return "lost the connection to";
  }
}

bool is_plain_loopback(const std::string& url) {
  const std::optional<Url> parsed = Url::parse(url);
  return parsed && parsed->scheme == "http" && parsed->is_loopback();
}

/// The first that is set.
std::string first_variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') {
      return value;
    }
  }
  return "";
}

/// From the options, or else from the variables that libcurl reads. Empty for none.
std::string proxy_for(const std::string& url, const ClientOptions& options) {
  if (!options.proxy.empty()) {
    return options.proxy;
  }
  return url.starts_with("https:") ? first_variable({"https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"})
                                   : first_variable({"http_proxy", "all_proxy", "ALL_PROXY"});
}

/// Of no_proxy's forms only the plainest are known, so this may err towards true.
bool may_use_proxy(const std::string& url, const ClientOptions& options) {
  const std::string exceptions = first_variable({"no_proxy", "NO_PROXY"});
  return !proxy_for(url, options).empty() && exceptions != "*" &&
         !(options.direct_on_loopback && is_plain_loopback(url)) &&
         std::ranges::count(split(exceptions, ", "), to_lower(Url::parse(url).value_or(Url()).host)) == 0;
}

bool has_password(const std::string& proxy) {
  const std::size_t scheme = proxy.find("://");
  const std::size_t colon = proxy.find(':', scheme == std::string::npos ? 0 : scheme + 3);
  const std::size_t at = proxy.rfind('@');
  return at != std::string::npos && colon != std::string::npos && colon + 1 < at;
}

class Call {
 public:
  Call(const ClientRequest& request, const ClientOptions& options, std::stop_token stop)
      : request_(request), options_(options), stop_(std::move(stop)) {
    if (!easy_ || !multi_) {
      throw NetworkError("cannot start libcurl");
    }
    set_connection(options);
    set_request();
    set_callbacks();
    curl_multi_add_handle(multi_.get(), easy_.get());
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { curl_multi_remove_handle(multi_.get(), easy_.get()); }

  ClientReply run() {
    const std::stop_callback wake(stop_, [this] { curl_multi_wakeup(multi_.get()); });
    int running = 1;
    while (!stop_.stop_requested() && curl_multi_perform(multi_.get(), &running) == CURLM_OK && running > 0) {
      curl_multi_poll(multi_.get(), nullptr, 0, 1000, nullptr);
    }
    if (failure_) {
      std::rethrow_exception(failure_);
    }
    int more = 0;
    const CURLMsg* done = curl_multi_info_read(multi_.get(), &more);
    if (done == nullptr) {
      throw NetworkError("stopped the transfer with {}", origin());
    }
    const CURLcode code = done->data.result;
    if (status_of(code == CURLE_OK ? CURLINFO_RESPONSE_CODE : CURLINFO_HTTP_CONNECTCODE) ==
            kProxyWantsLogIn &&
        code != CURLE_OPERATION_TIMEDOUT) {
      throw NetworkError(
          "cannot reach {}: the proxy wants a log-in, or another one. Check proxy-user and proxy-pass",
          origin());
    }
    if (code != CURLE_OK) {
      const std::string text = fmt::format("{} {}: {}", stage_of(code), origin(), describe(code));
      if (code == CURLE_PEER_FAILED_VERIFICATION) {
        throw UntrustedServer("{}", text);
      }
      throw NetworkError("{}", text);
    }
    route();
    return std::move(reply_);
  }

 private:
  template <typename Value>
  void set(CURLoption option, Value value) {
    if (const CURLcode code = curl_easy_setopt(easy_.get(), option, value); code != CURLE_OK) {
      throw NetworkError("cannot prepare the request to {}: {}", origin(), curl_easy_strerror(code));
    }
  }

  std::string origin() const { return origin_of(request_.url); }

  void set_connection(const ClientOptions& options) {
    const long seconds = std::chrono::ceil<std::chrono::seconds>(options.timeout).count();
    set(CURLOPT_ERRORBUFFER, detail_.data());
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
    set(CURLOPT_CONNECTTIMEOUT, seconds);
    set(CURLOPT_LOW_SPEED_TIME, seconds);
    set(CURLOPT_LOW_SPEED_LIMIT, kLeastBytesPerSecond);
    set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    if (options.download_limit) {
      set(CURLOPT_BUFFERSIZE, static_cast<long>(options.download_limit->piece(CURL_MAX_WRITE_SIZE)));
    }
    if (const std::string ca_file =
            options.ca_file.empty() ? variable("SSL_CERT_FILE") : options.ca_file.string();
        !ca_file.empty()) {
      set(CURLOPT_CAINFO, ca_file.c_str());
    } else {
      // Windows keeps its authorities in a store rather than a file.
      set(CURLOPT_SSL_OPTIONS, long{CURLSSLOPT_NATIVE_CA});
      if (const fs::path bundle = io::bundled_authorities(); !bundle.empty()) {
        set(CURLOPT_CAINFO, bundle.string().c_str());
      }
    }
    const bool direct = options.direct_on_loopback && is_plain_loopback(request_.url);
    const std::string proxy = direct ? "" : proxy_with_login();
    // Otherwise libcurl chooses among the variables, and does so again after a redirect.
    if (direct || !options.proxy.empty() || (!options.proxy_user.empty() && !proxy.empty())) {
      set(CURLOPT_PROXY, proxy.c_str());
    }
    // The proxy says which schemes it takes before it gets a password, and the safest of them is used.
    // Negotiate takes a Kerberos ticket instead, and for want of one libcurl would try no other scheme.
    set(CURLOPT_PROXYAUTH, has_password(proxy) ? CURLAUTH_ANY & ~CURLAUTH_NEGOTIATE : CURLAUTH_ANY);
  }

  /// The log-in goes into the URL, since libcurl 7 undoes the % escapes of a separate one at each connection.
  std::string proxy_with_login() const {
    std::string proxy = proxy_for(request_.url, options_);
    if (!options_.proxy_user.empty() && !proxy.empty() && proxy.find('@') == std::string::npos) {
      const std::size_t scheme = proxy.find("://");
      proxy.insert(scheme == std::string::npos ? 0 : scheme + 3,
                   fmt::format("{}:{}@", escaped(options_.proxy_user), escaped(options_.proxy_password)));
    }
    return proxy;
  }

  std::string escaped(const std::string& text) const {
    return std::unique_ptr<char, void (*)(void*)>(curl_easy_escape(easy_.get(), text.c_str(), 0), curl_free)
        .get();
  }

  /// libcurl quotes a proxy's URL that it cannot use.
  std::string describe(CURLcode code) const {
    const bool may_quote_login = std::string_view(detail_.data()).find('@') != std::string_view::npos;
    return printable(detail_[0] != '\0' && !may_quote_login ? detail_.data() : curl_easy_strerror(code));
  }

  void set_request() {
    set(CURLOPT_URL, request_.url.c_str());
    set(CURLOPT_USERAGENT, fmt::format("Pleat/{}", version()).c_str());
    if (request_.open_body) {
      set(CURLOPT_UPLOAD, 1L);
      set(CURLOPT_CUSTOMREQUEST, request_.method.c_str());
      set(CURLOPT_INFILESIZE_LARGE, static_cast<curl_off_t>(request_.body_size));
    } else {
      set(CURLOPT_FOLLOWLOCATION, 1L);
      set(CURLOPT_MAXREDIRS, 5L);
    }
    // A v8 server does not answer "Expect: 100-continue", and libcurl would wait a second for it.
    headers_.reset(curl_slist_append(nullptr, "Expect:"));
    // No connection is used twice, so the server need not keep a thread waiting for more. NTLM and Negotiate
    // do need the one to a proxy twice.
    if (!may_use_proxy(request_.url, options_)) {
      std::ignore = curl_slist_append(headers_.get(), "Connection: close");
    }
    for (const std::string& header : request_.headers) {
      std::ignore = curl_slist_append(headers_.get(), header.c_str());
    }
    set(CURLOPT_HTTPHEADER, headers_.get());
  }

  /// Carries an exception across libcurl's C frames; `abort` is the value that tells it to stop.
  template <std::size_t (Call::*Method)(std::span<char>), std::size_t Abort>
  static std::size_t callback(char* data, std::size_t size, std::size_t count, void* self) {
    auto& call = *static_cast<Call*>(self);
    try {
      return (call.*Method)({data, size * count});
    } catch (...) {
      call.failure_ = std::current_exception();
      return Abort;
    }
  }

  void set_callbacks() {
    set(CURLOPT_HEADERFUNCTION, &callback<&Call::take_header, 0>);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_WRITEFUNCTION, &callback<&Call::take_body, 0>);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_READFUNCTION, &callback<&Call::give_body, CURL_READFUNC_ABORT>);
    set(CURLOPT_READDATA, this);
    set(
        CURLOPT_SEEKFUNCTION, +[](void* self, curl_off_t offset, int origin) {
          static_cast<Call*>(self)->body_.reset();
          return offset == 0 && origin == SEEK_SET ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_FAIL;
        });
    set(CURLOPT_SEEKDATA, this);
  }

  std::size_t take_header(std::span<char> bytes) {
    const std::string_view line(bytes.data(), bytes.size());
    if (line.starts_with("HTTP/")) {
      reply_.headers.clear();
    } else if (const std::size_t colon = line.find(':');
               colon != std::string_view::npos && reply_.headers.size() < kMaxHeaders) {
      reply_.headers[to_lower(line.substr(0, colon))] = trim(line.substr(colon + 1, 1000));
    }
    return bytes.size();
  }

  int status_of(CURLINFO reply) const {
    long status = 0;
    curl_easy_getinfo(easy_.get(), reply, &status);
    return static_cast<int>(status);
  }

  void route() {
    if (reply_.status == 0) {
      reply_.status = status_of(CURLINFO_RESPONSE_CODE);
      const char* address = nullptr;
      curl_easy_getinfo(easy_.get(), CURLINFO_PRIMARY_IP, &address);
      reply_.address = address != nullptr && !may_use_proxy(request_.url, options_) ? address : "";
      sink_ = request_.route_body ? request_.route_body(reply_) : nullptr;
    }
  }

  std::size_t take_body(std::span<char> bytes) {
    route();
    if (sink_ != nullptr) {
      sink_->write({bytes.data(), bytes.size()});
    } else if (reply_.body.append(bytes.data(), bytes.size()).size() > limits::kMessageBytes) {
      throw NetworkError("the reply from {} is larger than the limit of {}", origin(),
                         format_size(limits::kMessageBytes));
    }
    all_received += bytes.size();
    return count(received_, bytes.size(), options_.download_limit.get());
  }

  std::size_t give_body(std::span<char> buffer) {
    if (!body_) {
      body_ = request_.open_body();
      sent_ = 0;
    }
    RateLimit* limit = options_.upload_limit.get();
    const std::size_t bytes =
        body_->read(limit != nullptr ? buffer.first(limit->piece(buffer.size())) : buffer);
    all_sent += bytes;
    return count(sent_, bytes, limit);
  }

  std::size_t count(std::uint64_t& total, std::size_t bytes, RateLimit* limit) {
    if (limit != nullptr) {
      limit->pass(bytes, stop_);
    }
    total += bytes;
    if (request_.on_progress) {
      request_.on_progress(sent_, received_);
    }
    return bytes;
  }

  const ClientRequest& request_;
  const ClientOptions& options_;
  std::stop_token stop_;
  ClientReply reply_;
  std::unique_ptr<Source> body_;
  Sink* sink_ = nullptr;
  std::uint64_t sent_ = 0;
  std::uint64_t received_ = 0;
  std::exception_ptr failure_;
  std::array<char, CURL_ERROR_SIZE> detail_{};
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_{curl_multi_init(), curl_multi_cleanup};
  std::unique_ptr<CURL, void (*)(CURL*)> easy_{curl_easy_init(), curl_easy_cleanup};
};

}  // namespace

std::size_t RateLimit::piece(std::size_t most) const {
  const std::uint64_t rate = rate_;
  return rate == 0 ? most : std::min<std::uint64_t>(most, std::max(kLeastPiece, rate / kPiecesPerSecond));
}

void RateLimit::pass(std::size_t bytes, const std::stop_token& stop) {
  const auto now = std::chrono::steady_clock::now();
  if (const auto turn = reserve(bytes, now); turn > now) {
    std::unique_lock lock(mutex_);
    std::condition_variable_any().wait_until(lock, stop, turn, [] { return false; });
  }
}

std::chrono::steady_clock::time_point RateLimit::reserve(std::size_t bytes,
                                                         std::chrono::steady_clock::time_point now) {
  const std::uint64_t rate = rate_;
  if (rate == 0) {
    return now;
  }
  const std::lock_guard lock(mutex_);
  // A little unused time is kept, or every late wake-up would lower the rate.
  const auto turn = std::max(free_at_, now - Duration(1000 / kPiecesPerSecond));
  free_at_ = turn + std::chrono::nanoseconds(bytes * std::nano::den / rate);
  return turn;
}

Traffic traffic() {
  return {all_received, all_sent};
}

std::string origin_of(const std::string& url) {
  const std::optional<Url> parsed = Url::parse(url);
  return parsed ? printable(parsed->origin(), 200) : "a malformed URL";
}

bool is_confidential(const std::string& url, const ClientOptions& options) {
  return Url::parse(url).value_or(Url()).scheme == "https" ||
         (is_plain_loopback(url) && !may_use_proxy(url, options));
}

std::string ClientReply::header(const std::string& name) const {
  const auto found = headers.find(to_lower(name));
  return found != headers.end() ? found->second : "";
}

std::optional<WallTime> ClientReply::date() const {
  return parse_http_date(header("Date"));
}

std::optional<Duration> ClientReply::retry_after() const {
  const std::string text = header("Retry-After");
  if (const auto seconds = parse_number<std::uint32_t>(text)) {
    return std::chrono::seconds(*seconds);
  }
  const std::optional<WallTime> time = parse_http_date(text);
  return time ? std::optional(*time - date().value_or(wall_now())) : std::nullopt;
}

ClientReply perform(const ClientRequest& request, const ClientOptions& options, const std::stop_token& stop) {
  [[maybe_unused]] static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  return Call(request, options, stop).run();
}

}  // namespace pleat::net

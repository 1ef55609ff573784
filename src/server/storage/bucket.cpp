#include "bucket.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <exception>
#include <sstream>
#include <thread>

#include <boost/property_tree/ini_parser.hpp>
#include <curl/curl.h>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/environment.h"
#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/system/net/url.h"

namespace pleat::server {
namespace {

constexpr const char* kFirstRegion = "us-east-1";
constexpr int kTries = 3;
constexpr std::chrono::milliseconds kPauseBetweenTries{200};
constexpr long kPatienceSeconds = 30;
constexpr std::uint64_t kFirstRangeBytes = 256 << 10;
constexpr std::uint64_t kMostRangeBytes = 8 << 20;

bool is_plain(std::string_view name) {
  return !name.starts_with('.') && std::ranges::all_of(name, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_';
  });
}

/// The text of an element of one of S3's documents.
std::string element_of(const std::string& xml, const std::string& name, std::size_t limit = 200) {
  const std::size_t start = xml.find("<" + name + ">");
  if (start == std::string::npos) {
    return "";
  }
  const std::size_t text = start + name.size() + 2;
  return printable(xml.substr(text, xml.find('<', text) - text), limit);
}

struct Credentials {
  std::string access_key = variable("AWS_ACCESS_KEY_ID");
  std::string secret_key = variable("AWS_SECRET_ACCESS_KEY");
  std::string session_token = variable("AWS_SESSION_TOKEN");
};

Credentials read_credentials(const std::string& store) {
  Credentials credentials;
  if (const std::string file = variable("AWS_SHARED_CREDENTIALS_FILE");
      credentials.access_key.empty() && !file.empty()) {
    const std::string name = variable("AWS_PROFILE").empty() ? "default" : variable("AWS_PROFILE");
    std::istringstream text(read_file(file));
    boost::property_tree::ptree profiles;
    try {
      boost::property_tree::read_ini(text, profiles);
    } catch (const boost::property_tree::ini_parser_error& error) {
      throw SystemError(EINVAL, fmt::format("cannot use line {} of {}", error.line(), file));
    }
    const auto value = [&](const char* key) {
      return profiles.get({name + "\n" + key, '\n'}, std::string());
    };
    credentials = {value("aws_access_key_id"), value("aws_secret_access_key"), value("aws_session_token")};
  }
  if (credentials.access_key.empty() || credentials.secret_key.empty()) {
    throw SystemError(EACCES, "cannot use " + store +
                                  " without AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or a profile in "
                                  "AWS_SHARED_CREDENTIALS_FILE");
  }
  return credentials;
}

/// Keeps an exception from libcurl's C frames.
struct Upload {
  const Content& content;
  ContentReader bytes{content};
  std::exception_ptr failure;

  static std::size_t give(char* data, std::size_t size, std::size_t count, void* self) {
    auto& upload = *static_cast<Upload*>(self);
    try {
      return upload.bytes.read({data, size * count});
    } catch (...) {
      upload.failure = std::current_exception();
      return CURL_READFUNC_ABORT;
    }
  }

  /// libcurl starts again by itself when a connection that it kept turns out to be dead.
  static int rewind(void* self, curl_off_t offset, int origin) {
    auto& upload = *static_cast<Upload*>(self);
    upload.bytes = ContentReader(upload.content);
    return offset == 0 && origin == SEEK_SET ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_FAIL;
  }
};

}  // namespace

BucketAddress BucketAddress::parse(std::string_view url) {
  const net::Url parsed = net::Url::parse(url).value_or(net::Url());
  const bool is_s3 = parsed.scheme == "s3" && !parsed.stated_port && !parsed.has_login_or_fragment;
  const std::vector<std::string> path = split(is_s3 ? parsed.host + parsed.path : "", "/");
  if (path.empty() || !std::ranges::all_of(path, is_plain)) {
    // The text is not repeated, since it may hold a secret by mistake.
    throw Error(
        "the store's URL is malformed. Write it as s3://BUCKET/PREFIX?endpoint=https://HOST, with only "
        "letters, "
        "digits, '.', '-' and '_' in the names");
  }
  BucketAddress address{path.front(), "", variable("AWS_ENDPOINT_URL"), variable("AWS_REGION")};
  for (std::size_t i = 1; i < path.size(); ++i) {
    address.prefix += path[i] + "/";
  }
  for (const std::string& pair : split(parsed.query, "&")) {
    const std::string name = pair.substr(0, pair.find('='));
    if (name == pair || (name != "endpoint" && name != "region")) {
      throw Error("the store's URL takes endpoint=URL and region=NAME, not '{}'", printable(name, 40));
    }
    (name == "endpoint" ? address.endpoint : address.region) = pair.substr(name.size() + 1);
  }
  if (address.region.empty()) {
    address.region = kFirstRegion;
  }
  return address;
}

struct Bucket::Handle {
  std::unique_ptr<CURL, void (*)(CURL*)> easy{curl_easy_init(), curl_easy_cleanup};
};

struct Bucket::Call {
  std::string method;
  /// Empty for the bucket itself.
  std::string key;
  /// The body of a PUT.
  Content content;
  std::string range;
  /// Encoded and in order, since libcurl signs it as it stands.
  std::string query;

  CURLcode code = CURLE_OK;
  long status = 0;
  std::string body;
  /// Of the whole object, if a range of it came or for a HEAD.
  std::optional<std::uint64_t> total;
};

class Bucket::Reader : public Source {
 public:
  Reader(Bucket& bucket, std::string key) : bucket_(bucket), key_(std::move(key)) {}

  std::size_t read(std::span<char> buffer) override {
    const std::size_t count = block_.read(buffer);
    if (count > 0 || fetched_ >= total_) {
      return count;
    }
    Call call{.method = "GET", .key = key_, .range = fmt::format("{}-{}", fetched_, fetched_ + step_ - 1)};
    if (bucket_.perform(call) == 404) {
      throw SystemError(ENOENT, "cannot read " + bucket_.url_of(key_));
    }
    if (call.body.empty() || (fetched_ > 0 && !call.total)) {
      throw SystemError(EIO, "the store sent the wrong range of " + bucket_.url_of(key_));
    }
    fetched_ += call.body.size();
    total_ = call.total.value_or(fetched_);
    step_ = std::min(4 * step_, kMostRangeBytes);
    block_ = StringSource(std::move(call.body));
    return block_.read(buffer);
  }

 private:
  Bucket& bucket_;
  std::string key_;
  StringSource block_{""};
  std::uint64_t fetched_ = 0;
  std::uint64_t total_ = 1;
  std::uint64_t step_ = kFirstRangeBytes;
};

Bucket::Bucket(std::string_view url) : address_(BucketAddress::parse(url)) {
  [[maybe_unused]] static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (!net::Url::parse(address_.endpoint).value_or(net::Url()).is_http()) {
    throw Error(
        "the store {} has no endpoint. Add ?endpoint=https://HOST to its URL, or set AWS_ENDPOINT_URL",
        url_of(""));
  }
  if (address_.endpoint.ends_with('/')) {
    address_.endpoint.pop_back();
  }
}

Bucket::~Bucket() = default;

std::string Bucket::url_of(const std::string& key) const {
  return fmt::format("s3://{}/{}{}", address_.bucket, address_.prefix, key);
}

void Bucket::try_once(Call& call) {
  const Credentials credentials = read_credentials(url_of(""));
  std::unique_lock lock(mutex_);
  if (idle_.empty()) {
    idle_.push_back(std::make_unique<Handle>());
  }
  std::unique_ptr<Handle> handle = std::move(idle_.back());
  idle_.pop_back();
  lock.unlock();

  ContentReader hashed(call.content);
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl_slist_append(nullptr, ("x-amz-content-sha256: " + to_hex(crypto::sha256(hashed))).c_str()),
      curl_slist_free_all);
  if (!credentials.session_token.empty()) {
    std::ignore =
        curl_slist_append(headers.get(), ("x-amz-security-token: " + credentials.session_token).c_str());
  }
  const std::string path = call.key.empty() ? call.query : "/" + address_.prefix + call.key;
  CURL* easy = handle->easy.get();
  curl_easy_reset(easy);
  curl_easy_setopt(easy, CURLOPT_URL, (address_.endpoint + "/" + address_.bucket + path).c_str());
  curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, call.method.c_str());
  curl_easy_setopt(easy, CURLOPT_NOBODY, long{call.method == "HEAD"});
  curl_easy_setopt(easy, CURLOPT_RANGE, call.range.empty() ? nullptr : call.range.c_str());
  curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(easy, CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:s3", address_.region).c_str());
  curl_easy_setopt(easy, CURLOPT_USERNAME, credentials.access_key.c_str());
  curl_easy_setopt(easy, CURLOPT_PASSWORD, credentials.secret_key.c_str());
  curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, kPatienceSeconds);
  curl_easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, kPatienceSeconds);
  curl_easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, 1L);
  if (const std::string authorities = variable("SSL_CERT_FILE"); !authorities.empty()) {
    curl_easy_setopt(easy, CURLOPT_CAINFO, authorities.c_str());
  }
  call.body.clear();
  curl_easy_setopt(easy, CURLOPT_WRITEDATA, &call.body);
  curl_easy_setopt(
      easy, CURLOPT_WRITEFUNCTION, +[](char* data, std::size_t, std::size_t size, void* body) {
        return static_cast<std::string*>(body)->append(data, size).size() <= kMostRangeBytes ? size : 0;
      });
  Upload upload{call.content};
  if (call.method == "PUT") {
    curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(easy, CURLOPT_READFUNCTION, &Upload::give);
    curl_easy_setopt(easy, CURLOPT_READDATA, &upload);
    curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, &Upload::rewind);
    curl_easy_setopt(easy, CURLOPT_SEEKDATA, &upload);
    curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, static_cast<curl_off_t>(call.content.size()));
    curl_easy_setopt(easy, CURLOPT_EXPECT_100_TIMEOUT_MS, 0L);
  }
  call.code = curl_easy_perform(easy);
  if (upload.failure) {
    std::rethrow_exception(upload.failure);
  }
  curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &call.status);
  if (curl_header* range = nullptr;
      curl_easy_header(easy, "Content-Range", 0, CURLH_HEADER, -1, &range) == CURLHE_OK) {
    const std::string_view text = range->value;
    call.total = parse_number<std::uint64_t>(text.substr(text.find('/') + 1));
  }
  if (curl_off_t length = -1;
      call.method == "HEAD" &&
      curl_easy_getinfo(easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length) == CURLE_OK && length >= 0) {
    call.total = length;
  }
  lock.lock();
  idle_.push_back(std::move(handle));
}

long Bucket::perform(Call& call) {
  for (int tried = 1;; ++tried) {
    try_once(call);
    const bool answered = call.code == CURLE_OK;
    if (answered && (call.status / 100 == 2 || (call.status == 404 && call.method != "PUT"))) {
      return call.status;
    }
    const std::string code = element_of(call.body, "Code");
    const bool may_pass = !answered || call.status >= 500 || call.status == 429 || call.status == 408 ||
                          code == "RequestTimeout" || code == "ExpiredToken";
    if (tried == kTries || !may_pass) {
      const std::string cause =
          answered ? fmt::format("status {} {} {}", call.status, code, element_of(call.body, "Message"))
                   : curl_easy_strerror(call.code);
      throw SystemError(call.status == 403 ? EACCES : EIO,
                        fmt::format("cannot {} {} at {} ({})", call.method, url_of(call.key),
                                    address_.endpoint, trim(cause)));
    }
    std::this_thread::sleep_for(tried * kPauseBetweenTries);
  }
}

void Bucket::prepare() {
  if (Call look{"HEAD"}; perform(look) == 404) {
    Call create{"PUT"};
    // S3 wants every region but the first named, and refuses that one's name.
    if (address_.region != kFirstRegion) {
      create.content =
          Content(fmt::format("<CreateBucketConfiguration "
                              "xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\"><LocationConstraint>{}</"
                              "LocationConstraint></CreateBucketConfiguration>",
                              address_.region));
    }
    perform(create);
  }
}

void Bucket::put(const std::string& key, const Content& content) {
  Call call{"PUT", key, content};
  perform(call);
}

std::unique_ptr<Source> Bucket::open(const std::string& key) {
  return std::make_unique<Reader>(*this, key);
}

bool Bucket::has(const std::string& key) {
  Call call{"HEAD", key};
  return perform(call) != 404;
}

std::uint64_t Bucket::size(const std::string& key) {
  Call call{"HEAD", key};
  return perform(call) == 404 ? 0 : call.total.value_or(0);
}

std::vector<std::pair<std::string, WallTime>> Bucket::list(const std::string& prefix) {
  constexpr std::string_view kEntry = "<Contents>";
  constexpr std::size_t kToTheSecond = 19;
  std::vector<std::pair<std::string, WallTime>> objects;
  for (std::string next;;) {
    Call call{.method = "GET",
              .query = fmt::format("?{}list-type=2&prefix={}", next,
                                   net::percent_encoded(address_.prefix + prefix))};
    perform(call);
    for (std::size_t at = call.body.find(kEntry); at != std::string::npos;
         at = call.body.find(kEntry, at + 1)) {
      const std::string entry = call.body.substr(at, call.body.find("</Contents>", at) - at);
      const std::string key = element_of(entry, "Key", entry.size());
      const std::optional<WallTime> time =
          parse_iso(element_of(entry, "LastModified").substr(0, kToTheSecond) + "Z");
      if (key.starts_with(address_.prefix + prefix)) {
        objects.emplace_back(key.substr(address_.prefix.size()), time.value_or(wall_now()));
      }
    }
    const std::string token = element_of(call.body, "NextContinuationToken", call.body.size());
    if (element_of(call.body, "IsTruncated") != "true" || token.empty()) {
      return objects;
    }
    next = fmt::format("continuation-token={}&", net::percent_encoded(token));
  }
}

void Bucket::remove(const std::string& key) {
  Call call{"DELETE", key};
  perform(call);
}

}  // namespace pleat::server

// Objects in S3-compatible storage. Safe from any thread.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "pleat/base/clock.h"
#include "pleat/base/content.h"

namespace pleat::server {

/// s3://BUCKET[/PREFIX][?endpoint=URL][&region=NAME]. What it leaves out comes from AWS_ENDPOINT_URL and
/// AWS_REGION.
struct BucketAddress {
  static BucketAddress parse(std::string_view url);

  std::string bucket;
  /// Empty, or ends with a slash.
  std::string prefix;
  std::string endpoint;
  std::string region;
};

/// Failures throw a SystemError, after a few tries if they may pass. The credentials are AWS_ACCESS_KEY_ID,
/// AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN, or else in the file AWS_SHARED_CREDENTIALS_FILE, which is
/// read for each request since a session's credentials expire. Nothing else is consulted.
class Bucket {
 public:
  explicit Bucket(std::string_view url);
  ~Bucket();

  /// Creates the bucket if there is none.
  void prepare();
  void put(const std::string& key, const Content& content);
  /// Reads in ranges that grow, so that the start of a large object is cheap. A read throws ENOENT if there
  /// is no such object.
  std::unique_ptr<Source> open(const std::string& key);
  bool has(const std::string& key);
  /// 0 if there is no such object.
  std::uint64_t size(const std::string& key);
  /// The keys that begin so, with the times at which they were written.
  std::vector<std::pair<std::string, WallTime>> list(const std::string& prefix);
  void remove(const std::string& key);
  std::string url_of(const std::string& key) const;

 private:
  struct Call;
  struct Handle;
  class Reader;

  /// Returns the status, which is 2xx or 404.
  long perform(Call& call);
  void try_once(Call& call);

  BucketAddress address_;
  std::mutex mutex_;
  /// Each keeps its connection open.
  std::vector<std::unique_ptr<Handle>> idle_;
};

}  // namespace pleat::server

// Calls a lab's API across the network.
#pragma once

#include <memory>
#include <string>

#include "pleat/base/json.h"
#include "pleat/server/management/lab.h"
#include "pleat/system/net/http_client.h"

namespace pleat::server {

class ApiClient {
 public:
  ApiClient(const std::string& url, const std::string& token);

  /// Returns the answer's body. A refusal is thrown as what it was on the server. A call that may be repeated
  /// is, if the network fails, and a download then goes on where it stopped.
  Content send(const Call& call) const;
  Json json(const Call& call) const;
  std::string url_of(const std::string& path) const { return base_ + path; }

 private:
  struct Download;
  void try_once(const Call& call, Download& download) const;

  std::string base_;
  std::string authorization_;
  net::ClientOptions options_;
};

std::unique_ptr<ResultSource> remote_results(const ApiClient& client, std::int64_t project);

}  // namespace pleat::server

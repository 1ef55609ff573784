// The options of `serve`, from its command line and its configuration file.
#pragma once

#include "pleat/base/command_line.h"
#include "pleat/server/api/service.h"
#include "pleat/system/net/url.h"

namespace pleat::server {

struct ServeSettings {
  std::optional<net::Url> listen;
  net::ServerOptions http;
  ServiceOptions service;
};

/// What a configuration file with these bytes says.
ServeSettings parse_serve_file(std::string_view bytes, const fs::path& file);

class ServeOptions {
 public:
  /// Declares them. They are filled in when the line is parsed.
  explicit ServeOptions(CommandLine& line);
  ServeOptions(const ServeOptions&) = delete;
  ServeOptions& operator=(const ServeOptions&) = delete;

  /// Reads the file anew. The command line wins over it.
  ServeSettings read() const;

 private:
  fs::path file_;
  /// By name, without the dashes.
  std::vector<std::pair<std::string, std::string>> given_;
};

}  // namespace pleat::server

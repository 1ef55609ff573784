// HTTP requests, as Beast parses them.
#pragma once

#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>

#include "pleat/base/error.h"
#include "pleat/system/net/request_head.h"

namespace pleat::net {

namespace http = boost::beast::http;
using Parser = http::request_parser<http::buffer_body>;

/// The request breaks HTTP's grammar or a limit.
class BadRequest : public Error {
 public:
  explicit BadRequest(const boost::beast::error_code& code)
      : Error("the request is not valid HTTP: {}", code.message()),
        status(code == http::error::header_limit ? 431 : 400) {}

  int status;
};

RequestHead head_of(const Parser& parser);

}  // namespace pleat::net

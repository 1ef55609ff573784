// The `data` object of each envelope, to and from its struct. Members are written in v8's order.
#pragma once

#include "pleat/base/json.h"
#include "pleat/contracts/protocol/messages.h"

namespace pleat::protocol {

Json encode(const Request& request);
Json encode(const Assignment& assignment);
Json encode(const Work& work);
Json encode(const Receipt& receipt);

Request decode_request(const Json& data);
Assignment decode_assignment(const Json& data);
Work decode_work(const Json& data);
Results decode_results(const Json& results);
Receipt decode_receipt(const Json& data);

/// These throw an Error that names the member if it is missing or out of range.
const Json& member(const Json& object, const char* name);
const std::string& text_member(const Json& object, const char* name);
std::string base64_member(const Json& object, const char* name);
std::uint64_t size_member(const Json& object, const char* name);
std::int64_t version_member(const Json& object, const char* name);
/// The member "time".
WallTime time_member(const Json& object, const char* name = "time");
/// Empty if absent.
std::string optional_text(const Json& object, const char* name);

}  // namespace pleat::protocol

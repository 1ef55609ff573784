#include "pleat/base/json.h"

#include "pleat/base/limits.h"
#include "pleat/base/text.h"

namespace pleat {

Json parse_json(std::string_view text, std::string_view what) {
  using Event = Json::parse_event_t;
  int values = 0;
  const auto within_limits = [&](int depth, Event event, Json& /*value*/) {
    const bool opens = event == Event::object_start || event == Event::array_start;
    if (opens && depth >= limits::kMessageDepth) {
      throw Error("{} is nested deeper than the limit of {} levels", what, limits::kMessageDepth);
    }
    if ((opens || event == Event::value) && ++values > limits::kMessageValues) {
      throw Error("{} holds more than the limit of {} values", what, limits::kMessageValues);
    }
    return true;
  };
  try {
    return Json::parse(text, within_limits);
  } catch (const Json::exception&) {
    throw Error("{} is not valid JSON; it begins \"{}\"", what, printable(text, 60));
  }
}

std::string dump_json(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace pleat

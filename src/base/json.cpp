#include "pleat/base/json.h"

#include <vector>

#include "pleat/base/limits.h"
#include "pleat/base/text.h"

namespace pleat {
namespace {

/// Builds a value from the parser's events, within the limits. An ordered object copies all its members each
/// time that it grows, so each is made only when its members are known.
class JsonBuilder {
 public:
  explicit JsonBuilder(std::string_view what) : what_(what) {}

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }
  bool number_unsigned(std::uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(const std::string& value) { return add(value); }
  static bool binary(const Json::binary_t& /*value*/) { return false; }
  static bool parse_error(std::size_t /*at*/, const std::string& /*token*/, const Json::exception& /*why*/) {
    return false;
  }

  bool key(const std::string& name) {
    names_.push_back(name);
    return true;
  }

  bool start_object(std::size_t /*size*/) { return open(); }
  bool start_array(std::size_t /*size*/) { return open(); }

  bool end_object() {
    const std::size_t first = starts_.back();
    const std::size_t first_name = names_.size() - (values_.size() - first);
    Json::object_t members;
    members.reserve(values_.size() - first);
    for (std::size_t i = 0; first + i < values_.size(); ++i) {
      members[names_[first_name + i]] = std::move(values_[first + i]);
    }
    names_.resize(first_name);
    return close(std::move(members));
  }

  bool end_array() {
    const auto first = values_.begin() + static_cast<std::ptrdiff_t>(starts_.back());
    return close(Json::array_t(std::make_move_iterator(first), std::make_move_iterator(values_.end())));
  }

  Json take() { return std::move(values_.front()); }

 private:
  bool add(Json value) {
    if (++count_ > limits::kMessageValues) {
      throw Error("{} holds more than the limit of {} values", what_, limits::kMessageValues);
    }
    values_.push_back(std::move(value));
    return true;
  }

  bool open() {
    if (std::ssize(starts_) >= limits::kMessageDepth) {
      throw Error("{} is nested deeper than the limit of {} levels", what_, limits::kMessageDepth);
    }
    starts_.push_back(values_.size());
    return true;
  }

  bool close(Json whole) {
    values_.resize(starts_.back());
    starts_.pop_back();
    return add(std::move(whole));
  }

  std::string_view what_;
  int count_ = 0;
  /// The members so far of every open object and array, and where each one's begin.
  std::vector<Json> values_;
  std::vector<std::string> names_;
  std::vector<std::size_t> starts_;
};

}  // namespace

Json parse_json(std::string_view text, std::string_view what) {
  JsonBuilder builder(what);
  if (!Json::sax_parse(text, &builder)) {
    throw Error("{} is not valid JSON; it begins \"{}\"", what, printable(text, 60));
  }
  return builder.take();
}

std::string dump_json(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace pleat

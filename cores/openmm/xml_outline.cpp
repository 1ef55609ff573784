#include "xml_outline.h"

#include <optional>

#include "pleat/base/error.h"
#include "pleat/base/text.h"

namespace pleat::core {
namespace {

constexpr int kMaxDepth = 64;
constexpr std::size_t kNowhere = std::string_view::npos;

/// Where the tag or comment that starts at `start` has its ">".
std::size_t end_of_tag(std::string_view xml, std::size_t start) {
  if (xml.substr(start).starts_with("<!--")) {
    const std::size_t end = xml.find("-->", start);
    return end == kNowhere ? kNowhere : end + 2;
  }
  char quote = 0;
  for (std::size_t i = start; i < xml.size(); ++i) {
    const char c = xml[i];
    if (quote != 0) {
      quote = c == quote ? '\0' : quote;
    } else if (c == '"' || c == '\'') {
      quote = c;
    } else if (c == '>') {
      return i;
    }
  }
  return kNowhere;
}

std::string type_attribute(std::string_view tag) {
  std::string_view type;
  for (std::size_t open = 0; (open = tag.find_first_of("\"'")) != kNowhere;) {
    const std::size_t close = tag.find(tag[open], open + 1);
    const std::vector<std::string> words = split(tag.substr(0, open), " \t\r\n=");
    if (!words.empty() && words.back() == "type") {
      type = tag.substr(open + 1, close - open - 1);
    }
    tag.remove_prefix(close + 1);
  }
  return std::string(type);
}

}  // namespace

std::string root_type(std::string_view xml, std::string_view what) {
  std::optional<std::string> type;
  int depth = 0;
  for (std::size_t start = xml.find('<'); start != kNowhere;) {
    const std::size_t end = end_of_tag(xml, start);
    if (end == kNowhere) {
      break;
    }
    const std::string_view tag = xml.substr(start, end + 1 - start);
    start = xml.find('<', end);
    if (tag[1] == '?' || tag[1] == '!') {
      continue;
    }
    if (!type) {
      type = type_attribute(tag);
    }
    depth += tag[1] == '/' ? -1 : tag.ends_with("/>") ? 0 : 1;
    if (depth <= 0) {
      return *type;
    }
    if (depth > kMaxDepth) {
      throw Error("{} nests elements deeper than the limit of {}", what, kMaxDepth);
    }
  }
  throw Error("{} is {}", what, type ? "cut short: its root element is never closed" : "not XML");
}

}  // namespace pleat::core

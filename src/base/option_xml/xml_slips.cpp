#include "xml_slips.h"

#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "pleat/base/text.h"

namespace pleat::config {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;
constexpr const char* kCurlyCause = "there is a curly quote; retype it as a straight ' or \"";

std::size_t find_curly_quote(std::string_view text) {
  std::size_t first = kNowhere;
  for (const std::string_view quote :
       {"\u2018", "\u2019", "\u201a", "\u201c", "\u201d", "\u201e", "\u00b4"}) {
    first = std::min(first, text.find(quote));
  }
  return first;
}

bool begins_entity(std::string_view text) {
  const std::string_view name = text.substr(0, 12).substr(0, text.substr(0, 12).find(';') + 1);
  const auto is_number = [&](std::string_view start, std::string_view digits) {
    return name.starts_with(start) && name.size() > start.size() + 1 &&
           name.find_first_not_of(digits, start.size()) == name.size() - 1;
  };
  return name == "&amp;" || name == "&lt;" || name == "&gt;" || name == "&quot;" || name == "&apos;" ||
         is_number("&#", "0123456789") || is_number("&#x", "0123456789abcdefABCDEF");
}

class SlipFinder {
 public:
  explicit SlipFinder(std::string& text) : text_(text), view_(text) {}

  std::optional<Slip> find() {
    while (!slip_ && at_ < view_.size()) {
      const std::size_t tag = std::min(view_.find('<', at_), view_.size());
      if (!open_.empty()) {
        check_ampersands(at_, tag);
      }
      at_ = tag;
      if (at_ < view_.size() && !skip("<!--", "-->") && !skip("<![CDATA[", "]]>") && !skip("<?", "?>") &&
          !skip("<!", ">")) {
        read_tag();
      }
    }
    if (!open_.empty()) {
      report_unclosed();
    }
    return slip_;
  }

 private:
  struct Tag {
    std::size_t offset = 0;
    std::string name;
  };

  void report(std::size_t offset, std::string cause) {
    if (!slip_) {
      slip_ = {offset, std::move(cause)};
    }
  }

  /// Slots do not nest, so of several that are open the first is the one that lacks its end.
  void report_unclosed() {
    const auto slot = std::ranges::find(open_, "slot", [](const Tag& tag) { return to_lower(tag.name); });
    const Tag& tag = to_lower(open_.back().name) == "slot" ? *slot : open_.back();
    report(tag.offset, fmt::format("<{0}> is never closed; add </{0}>{1}", printable(tag.name, 80),
                                   &tag == open_.data() ? " at the end" : ", or end the tag with />"));
  }

  bool skip(std::string_view start, std::string_view end) {
    if (!view_.substr(at_).starts_with(start)) {
      return false;
    }
    const std::size_t found = view_.find(end, at_ + start.size());
    if (found == kNowhere) {
      report(at_, fmt::format("{} is never closed; end it with {}", start, end));
    }
    at_ = found == kNowhere ? view_.size() : found + end.size();
    return true;
  }

  void check_ampersands(std::size_t begin, std::size_t end) {
    const std::string_view part = view_.substr(0, end);
    for (std::size_t at = part.find('&', begin); at != kNowhere && !slip_; at = part.find('&', at + 1)) {
      if (!begins_entity(part.substr(at))) {
        report(at, "there is a bare &; write it as &amp;");
      }
    }
  }

  void read_tag() {
    const bool closes = view_.substr(at_).starts_with("</");
    const std::size_t name = at_ + (closes ? 2 : 1);
    const std::size_t name_end = std::min(view_.find_first_of(" \t\n/<>='\"", name), view_.size());
    const Tag tag{at_, std::string(view_.substr(name, name_end - name))};
    at_ = name;
    read_attributes(tag);
    if (slip_ || tag.name.empty()) {
      return;
    }
    if (closes) {
      close(tag);
    } else if (view_[at_ - 2] != '/') {
      open_.push_back(tag);
    }
  }

  /// Ends just past the tag's ">".
  void read_attributes(const Tag& tag) {
    while (!slip_) {
      const std::size_t mark = std::min(view_.find_first_of("<>'\"", at_), view_.size());
      const std::string_view between = view_.substr(at_, mark - at_);
      const std::size_t equals = between.find('=');
      if (find_curly_quote(between) != kNowhere) {
        report(at_ + find_curly_quote(between), kCurlyCause);
      } else if (between.find("\u00a0") != kNowhere) {
        report(at_ + between.find("\u00a0"),
               "there is a no-break space in a tag; retype it as a plain space");
      } else if (equals != kNowhere && !trim(between.substr(equals + 1)).empty()) {
        report(at_ + equals, "a value has no opening quote; write it as v='...'");
      } else if (mark == view_.size() || view_[mark] == '<') {
        report(tag.offset, fmt::format("<{} has no end; finish the tag with />", printable(tag.name, 80)));
      } else if (view_[mark] == '>') {
        at_ = mark + 1;
        return;
      } else {
        read_value(mark);
      }
    }
  }

  /// A value that runs on into another tag has lost its closing quote.
  void read_value(std::size_t quote) {
    const std::size_t end = view_.find(view_[quote], quote + 1);
    const std::string_view value = view_.substr(quote + 1, end - quote - 1);
    const std::size_t tag_end = std::min(value.find("/>"), value.find('\n'));
    if (end == kNowhere || (tag_end != kNowhere && value.find('<', tag_end) != kNowhere)) {
      report(quote, find_curly_quote(value.substr(0, tag_end)) != kNowhere
                        ? kCurlyCause
                        : fmt::format("a value has no closing quote; end it with {}", view_[quote]));
      return;
    }
    check_ampersands(quote, end);
    at_ = end + 1;
  }

  void close(const Tag& tag) {
    const auto matches = [&](const Tag& opened) { return to_lower(opened.name) == to_lower(tag.name); };
    if (!open_.empty() && matches(open_.back())) {
      std::ranges::copy(open_.back().name, text_.data() + tag.offset + 2);
      open_.pop_back();
    } else if (std::ranges::any_of(open_, matches)) {
      report_unclosed();
    } else {
      report(tag.offset, fmt::format("</{0}> closes no open <{0}>; remove it, or check its spelling",
                                     printable(tag.name, 80)));
    }
  }

  std::string& text_;
  std::string_view view_;
  std::size_t at_ = 0;
  std::vector<Tag> open_;
  std::optional<Slip> slip_;
};

}  // namespace

std::optional<Slip> find_slip(std::string& text) {
  return SlipFinder(text).find();
}

}  // namespace pleat::config

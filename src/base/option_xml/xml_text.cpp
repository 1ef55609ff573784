#include "pleat/base/option_xml/xml_text.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <sstream>

#include <boost/endian/arithmetic.hpp>
#include <utf8.h>

#include "pleat/base/error.h"
#include "pleat/base/text.h"

#include "xml_slips.h"

namespace pleat::config {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

template <typename Unit>
void append_utf16(std::string_view bytes, std::string& text) {
  const auto* units = reinterpret_cast<const Unit*>(bytes.data());
  utf8::utf16to8(units, units + bytes.size() / 2, std::back_inserter(text));
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (std::size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

}  // namespace

// pugixml names the encoding, from the byte order mark or the declaration. It keeps its own copy of the
// text, which the search for slips needs too.
std::string to_utf8(std::string_view bytes, std::string_view file_name) {
  const pugi::xml_encoding encoding = pugi::xml_document().load_buffer(bytes.data(), bytes.size()).encoding;
  const auto* octets = reinterpret_cast<const unsigned char*>(bytes.data());
  std::string text;
  try {
    if (encoding == pugi::encoding_utf16_le) {
      append_utf16<boost::endian::little_uint16_t>(bytes, text);
    } else if (encoding == pugi::encoding_utf16_be) {
      append_utf16<boost::endian::big_uint16_t>(bytes, text);
    } else if (encoding == pugi::encoding_latin1 && !utf8::is_valid(bytes)) {
      utf8::utf32to8(octets, octets + bytes.size(), std::back_inserter(text));
    } else {
      text = bytes;
    }
  } catch (const utf8::exception&) {
    text += '\xff';
  }
  // A power cut can leave zeros at the end.
  const std::size_t zero =
      text.find('\0') < text.find_last_not_of('\0') ? text.find('\0') : std::string::npos;
  if (const std::size_t bad = std::min(zero, utf8::find_invalid(text)); bad != std::string::npos) {
    throw Error("{}:{}: this line is not UTF-8, so its letters could be misread. Save the file as UTF-8",
                file_name, 1 + std::ranges::count(text.substr(0, bad), '\n'));
  }
  return text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

XmlText::XmlText(std::string_view bytes, std::string_view file_name) : file_name_(file_name) {
  std::string text = to_utf8(bytes, file_name);
  crlf_ = text.find("\r\n") != std::string::npos;
  text = replace_all(replace_all(text, "\r\n", "\n"), "\r", "\n");
  for (std::size_t at = text.find('\n'); at != std::string::npos; at = text.find('\n', at + 1)) {
    line_ends_.push_back(static_cast<std::ptrdiff_t>(at));
  }
  const std::size_t body = text.find("?>") == std::string::npos ? 0 : text.find("?>");
  double_quotes_ = text.find("=\"", body) < text.find("='", body);
  if (const std::optional<Slip> slip = find_slip(text)) {
    throw Error("{}:{}: the XML is broken: {}", file_name, line_at(static_cast<std::ptrdiff_t>(slip->offset)),
                slip->cause);
  }
  // The blanks between two comments may be all that parts two items of a list.
  const pugi::xml_parse_result parsed = document_.load_buffer(
      text.data(), text.size(), pugi::parse_full | pugi::parse_ws_pcdata | pugi::parse_fragment,
      pugi::encoding_utf8);
  if (!parsed) {
    throw Error("{}:{}: the XML is broken: {}. Check the quotes and closing tags there", file_name,
                line_at(parsed.offset), to_lower(parsed.description()));
  }
  if (!root()) {
    throw Error("{}:1: the XML is broken: there is no element; the least is <config></config>", file_name);
  }
}

int XmlText::line_at(std::ptrdiff_t offset) const {
  return 1 + static_cast<int>(std::ranges::lower_bound(line_ends_, offset) - line_ends_.begin());
}

int XmlText::line_of(const pugi::xml_node& node) const {
  const std::size_t blanks = std::string_view(node.value()).find_first_not_of(" \t\n");
  return line_at(node.offset_debug() + static_cast<std::ptrdiff_t>(blanks == std::string::npos ? 0 : blanks));
}

std::string XmlText::place_of(const pugi::xml_node& node) const {
  return fmt::format("{}:{}", file_name_, line_of(node));
}

std::string XmlText::to_bytes() {
  for (const pugi::xml_node& node : document_) {
    if (node.type() == pugi::node_declaration) {
      attribute(node, "encoding") = "UTF-8";
    }
  }
  std::ostringstream text;
  document_.save(text, "",
                 pugi::format_raw | pugi::format_no_declaration |
                     (double_quotes_ ? 0 : pugi::format_attribute_single_quote),
                 pugi::encoding_utf8);
  return crlf_ ? replace_all(text.str(), "\n", "\r\n") : text.str();
}

bool is_named(const pugi::xml_node& node, std::string_view name) {
  return node.type() == pugi::node_element && to_lower(node.name()) == name;
}

pugi::xml_attribute attribute(const pugi::xml_node& node, std::string_view name) {
  return node.find_attribute(
      [&](const pugi::xml_attribute& found) { return to_lower(found.name()) == name; });
}

std::string trim_pasted(std::string_view text) {
  constexpr std::array kBlanks{"\u00a0"sv, "\u200b"sv, "\u202f"sv, "\u3000"sv, kByteOrderMark};
  for (std::size_t before = std::string_view::npos; text.size() < before;) {
    before = text.size();
    text = trim(text);
    for (const std::string_view blank : kBlanks) {
      text.remove_prefix(text.starts_with(blank) ? blank.size() : 0);
      text.remove_suffix(text.ends_with(blank) ? blank.size() : 0);
    }
  }
  return std::string(text);
}

}  // namespace pleat::config

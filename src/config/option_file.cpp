#include "pleat/config/option_file.h"

#include <algorithm>

#include <pugixml.hpp>

#include "pleat/base/error.h"
#include "pleat/base/text.h"

namespace pleat::config {
namespace {

/// Turns offsets into line numbers.
class Lines {
 public:
  explicit Lines(std::string_view text) {
    for (std::size_t at = text.find('\n'); at != std::string_view::npos; at = text.find('\n', at + 1)) {
      ends_.push_back(static_cast<std::ptrdiff_t>(at));
    }
  }

  int at(std::ptrdiff_t offset) const {
    return 1 + static_cast<int>(std::ranges::lower_bound(ends_, offset) - ends_.begin());
  }

 private:
  std::vector<std::ptrdiff_t> ends_;
};

bool is_named(const pugi::xml_node& node, std::string_view name) {
  return to_lower(node.name()) == name;
}

pugi::xml_attribute attribute(const pugi::xml_node& node, std::string_view name) {
  return node.find_attribute(
      [&](const pugi::xml_attribute& found) { return to_lower(found.name()) == name; });
}

/// A comment splits an element's text into several nodes.
std::string whole_text(const pugi::xml_node& node) {
  std::string text;
  for (const pugi::xml_node& child : node) {
    text += child.value();
  }
  return text;
}

OptionEntry read_option(const pugi::xml_node& node, const Lines& lines, std::string_view file_name) {
  OptionEntry entry{.name = node.name(), .line = lines.at(node.offset_debug())};
  std::ranges::replace(entry.name, '_', '-');
  entry.value = trim(whole_text(node));
  if (!entry.value.empty()) {
    return entry;
  }
  const pugi::xml_attribute value = attribute(node, "v") ? attribute(node, "v") : attribute(node, "value");
  if (!value && node.first_attribute() && !attribute(node, "default")) {
    throw Error("{}:{}: <{}> has the attribute '{}' but no value; write <{} v='...'/>", file_name, entry.line,
                printable(entry.name), printable(node.first_attribute().name()), printable(entry.name));
  }
  entry.value = value ? trim(value.value()) : "true";
  return entry;
}

SlotEntry read_slot(const pugi::xml_node& node, const Lines& lines, std::string_view file_name) {
  SlotEntry slot{.id = std::string(trim(attribute(node, "id").value())),
                 .type = std::string(trim(attribute(node, "type").value())),
                 .line = lines.at(node.offset_debug())};
  for (const pugi::xml_node& child : node) {
    if (child.type() == pugi::node_element) {
      slot.options.push_back(read_option(child, lines, file_name));
    }
  }
  return slot;
}

}  // namespace

OptionFile parse_option_file(std::string_view bytes, std::string_view file_name) {
  const Lines lines(bytes);
  pugi::xml_document document;
  // The blanks between two comments may be all that parts two items of a list.
  const pugi::xml_parse_result parsed =
      document.load_buffer(bytes.data(), bytes.size(), pugi::parse_default | pugi::parse_ws_pcdata);
  if (!parsed) {
    throw Error("{}:{}: the XML is broken: {}. Check the quotes and closing tags there", file_name,
                lines.at(parsed.offset), to_lower(parsed.description()));
  }
  const pugi::xml_node root = document.document_element();
  if (!is_named(root, "config")) {
    throw Error("{}:{}: the outermost element is <{}>; it must be <config>", file_name,
                lines.at(root.offset_debug()), printable(root.name(), 80));
  }
  for (pugi::xml_node after = root.next_sibling(); after; after = after.next_sibling()) {
    if (after.type() == pugi::node_element) {
      throw Error("{}:{}: <{}> comes after the end of <config>; move it inside", file_name,
                  lines.at(after.offset_debug()), printable(after.name(), 80));
    }
  }
  OptionFile file;
  for (const pugi::xml_node& node : root) {
    if (is_named(node, "slot")) {
      file.slots.push_back(read_slot(node, lines, file_name));
    } else if (node.type() == pugi::node_element) {
      file.options.push_back(read_option(node, lines, file_name));
    }
  }
  return file;
}

}  // namespace pleat::config

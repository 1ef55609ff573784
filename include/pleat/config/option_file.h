// The XML syntax that config.xml and core.xml share: <config>, then one element for each option.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pleat::config {

struct OptionEntry {
  /// As written, except that "_" has become "-".
  std::string name;
  /// Trimmed. The element's text, else its `v`, else its `value`; "true" for a bare element.
  std::string value;
  int line = 0;
};

/// A <slot> element.
struct SlotEntry {
  std::string id;
  std::string type;
  int line = 0;
  std::vector<OptionEntry> options;
};

struct OptionFile {
  std::vector<OptionEntry> options;
  std::vector<SlotEntry> slots;
};

/// Throws an Error of the form "NAME:LINE: cause" if the XML is broken.
OptionFile parse_option_file(std::string_view bytes, std::string_view file_name);

}  // namespace pleat::config

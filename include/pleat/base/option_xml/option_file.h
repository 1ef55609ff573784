// The XML syntax that config.xml and core.xml share: <config>, then one element for each option.
#pragma once

#include <filesystem>
#include <functional>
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
  std::string file;
  bool is_bare = false;
  /// It has default="true", so any other entry of that name wins.
  bool is_default = false;
};

/// A <slot> element.
struct SlotEntry {
  std::string id;
  std::string type;
  int line = 0;
  std::string file;
  std::vector<OptionEntry> options;
};

/// An element that groups options under a key, as <lab name='...'> does.
struct SectionKind {
  const char* element;
  const char* key;
};

struct SectionEntry {
  std::string element;
  std::string key;
  int line = 0;
  std::string file;
  std::vector<OptionEntry> options;
};

struct OptionFile {
  std::vector<OptionEntry> options;
  std::vector<SlotEntry> slots;
  std::vector<SectionEntry> sections;
  /// What is none of those, as "NAME:LINE: cause".
  std::vector<std::string> warnings;
};

/// Returns the bytes of a file that an <include> names.
using IncludeReader = std::function<std::string(const std::filesystem::path&)>;

/// Takes UTF-8, UTF-16 or a declared Latin-1. Throws an Error of the form "NAME:LINE: cause" if the XML is
/// broken, or if it has an <include> and there is no reader.
OptionFile parse_option_file(std::string_view bytes, std::string_view file_name,
                             const IncludeReader& read_included = nullptr,
                             const std::vector<SectionKind>& sections = {});

}  // namespace pleat::config

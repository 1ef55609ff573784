// Adds, changes and removes the elements of config.xml, keeping its layout.
#pragma once

#include <optional>
#include <string>

#include "pleat/base/option_xml/option_file.h"
#include "pleat/base/option_xml/xml_text.h"
#include "pleat/client/config/options.h"

namespace pleat::config {

/// On a line of its own, after `last` and any comment beside that, or else at the end.
pugi::xml_node add_element(pugi::xml_node parent, const std::string& name, pugi::xml_node last = {});
/// With its line, if it has that to itself.
void remove_element(const pugi::xml_node& node);
/// Goes where it wins: in the last element of that name, unless an <include> follows that.
void write_option(const pugi::xml_node& parent, const Option& option,
                  const std::optional<std::string>& value);

/// The element of that kind whose key, in its `standard` spelling, is this one. Throws if it is in another
/// file.
pugi::xml_node find_section(const pugi::xml_node& root, const SectionKind& kind,
                            std::string (*standard)(std::string_view), const std::string& key);

}  // namespace pleat::config

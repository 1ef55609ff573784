#include "elements.h"

#include <algorithm>

#include "pleat/base/error.h"
#include "pleat/base/text.h"

namespace pleat::config {
namespace {

bool is_blank(const pugi::xml_node& node) {
  return node.type() == pugi::node_pcdata && trim(node.value()).empty();
}

/// The line break and blanks before a node that begins its line.
std::string indent_of(const pugi::xml_node& node) {
  const std::string before = is_blank(node.previous_sibling()) ? node.previous_sibling().value() : "";
  return before.find('\n') == std::string::npos ? "" : before.substr(before.rfind('\n'));
}

void write_value(pugi::xml_node node, const std::string& value) {
  for (pugi::xml_node child = node.first_child(); child;) {
    const pugi::xml_node next = child.next_sibling();
    if (child.type() != pugi::node_comment) {
      node.remove_child(child);
    }
    child = next;
  }
  pugi::xml_attribute holder = attribute(node, "v") ? attribute(node, "v") : attribute(node, "value");
  (holder ? holder : node.append_attribute("v")) = value.c_str();
}

}  // namespace

pugi::xml_node add_element(pugi::xml_node parent, const std::string& name, pugi::xml_node last) {
  const std::string outer = indent_of(parent).empty() ? "\n" : indent_of(parent);
  const pugi::xml_node model = parent.find_child([](const auto& node) { return !indent_of(node).empty(); });
  const std::string indent = model ? indent_of(model) : outer + (outer.size() > 1 ? outer.substr(1) : "  ");
  if (!is_blank(parent.last_child())) {
    parent.append_child(pugi::node_pcdata);
  }
  if (std::string_view(parent.last_child().value()).find('\n') == std::string_view::npos) {
    parent.last_child().set_value(outer.c_str());
  }
  pugi::xml_node line_end = last ? last : parent.last_child();
  while (!is_blank(line_end) || std::string_view(line_end.value()).find('\n') == std::string_view::npos) {
    line_end = line_end.next_sibling();
  }
  parent.insert_child_before(pugi::node_pcdata, line_end).set_value(indent.c_str());
  return parent.insert_child_before(name.c_str(), line_end);
}

void remove_element(const pugi::xml_node& node) {
  const std::string indent = indent_of(node);
  if (!indent.empty() && std::string_view(node.next_sibling().value()).starts_with('\n')) {
    const std::string before = node.previous_sibling().value();
    node.previous_sibling().set_value(before.substr(0, before.size() - indent.size()).c_str());
    if (is_blank(node.next_sibling())) {
      node.next_sibling().set_value(
          (std::string(node.previous_sibling().value()) + node.next_sibling().value()).c_str());
      node.parent().remove_child(node.previous_sibling());
    }
  }
  node.parent().remove_child(node);
}

void write_option(const pugi::xml_node& parent, const Option& option,
                  const std::optional<std::string>& value) {
  std::vector<pugi::xml_node> same;
  pugi::xml_node last;
  pugi::xml_node winner;
  for (const pugi::xml_node& node : parent) {
    if (node.type() != pugi::node_element || is_named(node, "slot") || is_named(node, "lab") ||
        is_named(node, "machine")) {
      continue;
    }
    last = node;
    if (is_named(node, "include")) {
      winner = {};
    } else if (find_option(node.name()) == &option &&
               !parse_bool(attribute(node, "default").value()).value_or(false)) {
      winner = same.emplace_back(node);
    }
  }
  if (!value) {
    std::ranges::for_each(same, remove_element);
  } else {
    write_value(winner ? winner : add_element(parent, std::string(option.name), last), *value);
  }
}

pugi::xml_node find_section(const pugi::xml_node& root, const SectionKind& kind,
                            std::string (*standard)(std::string_view), const std::string& key) {
  const pugi::xml_node found = root.find_child([&](const pugi::xml_node& node) {
    return is_named(node, kind.element) && standard(trim_pasted(attribute(node, kind.key).value())) == key;
  });
  if (!found) {
    throw Error("the {} {} is in a file that config.xml includes; edit it there", kind.element, key);
  }
  return found;
}

}  // namespace pleat::config

#include "xml_tree.h"

#include <algorithm>
#include <utility>

namespace pleat::unitfile {

void XmlTree::add(const XmlElement& element) {
  const std::size_t depth = element.path.size();
  XmlTree* parent = this;
  for (std::size_t level = 1; level < depth && !parent->children.empty(); ++level) {
    parent = &parent->children.back();
  }
  if (depth > 2 && element.path[depth - 3] == "PerDofVariables") {
    parent->components.insert(parent->components.end(),
                              {element.number("x"), element.number("y"), element.number("z")});
    return;
  }
  XmlTree& added = parent->children.emplace_back(XmlTree{element.name()});
  for (const char** pair = element.attributes; *pair != nullptr; pair += 2) {
    added.attributes.emplace(pair[0], pair[1]);
  }
}

const XmlTree& XmlTree::child(std::string_view wanted) const {
  static const XmlTree none;
  const auto found = std::ranges::find(children, wanted, &XmlTree::name);
  return found != children.end() ? *found : none;
}

std::string XmlTree::text(std::string_view attribute) const {
  const auto found = attributes.find(attribute);
  return found != attributes.end() ? found->second : "";
}

std::optional<double> XmlTree::number(std::string_view attribute) const {
  return xml_number(text(attribute).c_str());
}

std::map<std::string, double> XmlTree::numbers() const {
  std::map<std::string, double> all;
  for (const auto& [attribute, value] : attributes) {
    all[attribute] = xml_number(value.c_str()).value_or(0);
  }
  return all;
}

std::vector<int> current_member(const XmlTree& integrator) {
  std::vector<int> member;
  for (const XmlTree* at = &integrator; at != nullptr && at->number("currentIntegrator");) {
    member.push_back(static_cast<int>(std::clamp(*at->number("currentIntegrator"), -1.0, 1e9)));
    at = find_member(*at, {member.back()});
  }
  return member;
}

const XmlTree* find_member(const XmlTree& integrator, const std::vector<int>& member) {
  const XmlTree* at = &integrator;
  for (const int index : member) {
    if (!at->number("currentIntegrator") || index < 0 || std::cmp_greater_equal(index, at->children.size())) {
      return nullptr;
    }
    at = &at->children[index];
  }
  return at;
}

}  // namespace pleat::unitfile

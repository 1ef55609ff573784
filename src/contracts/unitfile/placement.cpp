#include "placement.h"

#include <algorithm>

#include "pleat/base/error.h"
#include "pleat/base/text.h"

#include "xml_numbers.h"

namespace pleat::unitfile {
namespace {

/// An ATMForce wraps each of its own in a <Force> that is no object.
void check_force_place(const XmlElement& element, bool parent_is_object) {
  const std::string& parent = element.path[element.path.size() - 2];
  const bool wrapped = !parent_is_object && (parent == "CollectiveVariable" || parent.ends_with("Force"));
  if (!element.is_item_of("Forces") && !wrapped) {
    throw Error("OpenMM would skip this <Force>, which is inside <{}>. Put it directly inside <Forces>",
                printable(parent, 80));
  }
}

void check_spelling(const XmlElement& element) {
  for (const char** pair = element.attributes; *pair != nullptr; pair += 2) {
    if (const std::optional<std::string> meant = misspelling_of(pair[0])) {
      throw Error("OpenMM would skip the attribute '{}'. It should be '{}'", printable(pair[0], 80), *meant);
    }
  }
}

}  // namespace

void PlacementCheck::operator()(const XmlElement& element) {
  const std::size_t depth = element.path.size();
  const std::string& name = element.name();
  children_.erase(children_.lower_bound(depth), children_.end());
  const bool is_object = (name == "Force" || name == "Integrator") && element.find("type") != nullptr;
  if (is_object) {
    check_spelling(element);
  }
  if (is_object && name == "Force" && !element.is_root()) {
    check_force_place(element, children_.contains(depth - 1));
  }
  if (depth == 2 && !sections_.empty()) {
    const bool known = std::ranges::count(sections_, name) > 0;
    if (const std::optional<std::string> meant = known ? std::nullopt : closest_match(name, sections_)) {
      throw Error("OpenMM would skip this <{0}>. It should be <{1}>, or inside <{1}>", printable(name, 80),
                  *meant);
    }
    check_section(element, known);
  } else if (children_.contains(depth - 1)) {
    check_section(element, *element.attributes == nullptr);
  }
  if (is_object || element.is_root()) {
    children_[depth];
  }
}

void PlacementCheck::check_section(const XmlElement& element, bool is_section) {
  std::set<std::string>& siblings = children_[element.path.size() - 1];
  const std::string name = printable(element.name(), 80);
  if (!siblings.insert(name).second && is_section) {
    throw Error("this is a second <{}>, and OpenMM would use only one. Merge them", name);
  }
  const std::string item = name.substr(0, name.size() - (name.ends_with('s') ? 1 : 0));
  if (siblings.contains(item) && siblings.contains(item + "s")) {
    throw Error("OpenMM would skip the <{0}> that is beside <{0}s>. Put it inside", item);
  }
}

}  // namespace pleat::unitfile

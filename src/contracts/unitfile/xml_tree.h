// The small parts of OpenMM's XML, held in memory.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pleat/contracts/unitfile/xml.h"

namespace pleat::unitfile {

struct XmlTree {
  std::string name;
  std::map<std::string, std::string, std::less<>> attributes;
  std::vector<XmlTree> children;
  /// Of a variable for each degree of freedom: x, y and z of each <Value>, which is then not a child.
  std::vector<double> components;

  /// Call it on the root's parent, with each element in turn. Whole sections may be left out.
  void add(const XmlElement& element);

  /// An empty tree if there is none.
  const XmlTree& child(std::string_view wanted) const;
  /// Empty if there is none.
  std::string text(std::string_view attribute) const;
  std::optional<double> number(std::string_view attribute) const;
  /// The attributes, which must all be numbers.
  std::map<std::string, double> numbers() const;
};

/// Of an integrator, or of its variables in a state: the index of the current member of each
/// CompoundIntegrator, from the outside in.
std::vector<int> current_member(const XmlTree& integrator);
/// Null if there is no such member.
const XmlTree* find_member(const XmlTree& integrator, const std::vector<int>& member);

}  // namespace pleat::unitfile

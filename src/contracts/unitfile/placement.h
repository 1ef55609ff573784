// Finds the elements and attributes that OpenMM would skip without a word.
#pragma once

#include <map>
#include <set>

#include "pleat/contracts/unitfile/xml.h"

namespace pleat::unitfile {

/// A visitor. OpenMM takes one section of each name that it knows, and only where it looks for it.
class PlacementCheck {
 public:
  /// `sections` are the root's children.
  explicit PlacementCheck(std::vector<std::string> sections = {}) : sections_(std::move(sections)) {}

  void operator()(const XmlElement& element);

 private:
  void check_section(const XmlElement& element, bool is_section);

  std::vector<std::string> sections_;
  /// The names of the children so far of the root and of each open force or integrator, by its depth.
  std::map<std::size_t, std::set<std::string>> children_;
};

}  // namespace pleat::unitfile

// An integrator's XML, and what a state has saved of it.
#pragma once

#include <set>

#include "pleat/contracts/unitfile/dynamics.h"

#include "xml_tree.h"

namespace pleat::unitfile {

struct XmlFile {
  XmlTree root;
  Markup markup = Markup::kPlain;
};

XmlFile read_integrator_tree(const fs::path& file, const XmlVisitor& visit = {});
/// Only the parameters, the integrator's variables and the carryover. `visit` hears every element.
XmlFile read_saved_tree(const fs::path& state, const XmlVisitor& visit = {});

/// The member that makes the steps once that state is loaded.
std::vector<int> acting_member(const XmlTree& integrator, const XmlTree& state);

/// Of a CustomIntegrator, or of its variables in a state.
std::map<std::string, double> global_variables(const XmlTree& integrator);
/// Those that every step sets before it reads them, so that their first values cannot matter.
std::set<std::string> scratch_variables(const XmlTree& integrator);

/// `saved` are global variables that replace the member's own.
Dynamics describe_dynamics(const XmlTree& integrator, const std::vector<int>& member,
                           const std::map<std::string, double>& saved = {});

}  // namespace pleat::unitfile

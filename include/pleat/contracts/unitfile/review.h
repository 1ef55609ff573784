// The checks of a run's inputs that are made once, before it begins and while the researcher is there to ask.
//
// Loading a state puts the values saved in it in the place of those in system.xml and integrator.xml. That is
// how one generation continues another, but in a run's first state it is as likely a leftover of
// equilibration.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "pleat/base/error.h"
#include "pleat/contracts/unitfile/dynamics.h"

namespace pleat::unitfile {

/// What becomes of saved values that differ from the other files'.
enum class SavedValues { kRefuse, kKeep, kDrop };

/// What is left out of a state.
struct Omissions {
  std::set<std::string, std::less<>> sections;
  std::set<std::string, std::less<>> parameters;

  bool empty() const { return sections.empty() && parameters.empty(); }
};

struct Review {
  Dynamics dynamics;
  /// In kelvin: the integrator's, else a thermostat's or barostat's. Nothing if the integrator has several.
  std::optional<double> temperature;
  /// How a barostat's or thermostat's temperature differs from that one, so that no ensemble is sampled; or
  /// empty.
  std::string bath_conflict;
  /// For the researcher: which value is used, in each conflict.
  std::vector<std::string> notes;
  Omissions omissions;
  /// The files that hold more than elements.
  std::set<fs::path> annotated;
  /// The forces' global parameters, as the run begins. A thermostat's and a barostat's are not among them.
  std::map<std::string, double> parameters;
  /// The parameters whose derivative some force asks for, each with the forces whose share OpenMM leaves out.
  std::map<std::string, std::vector<std::string>> derivatives;
  /// Says which force asks for one twice, which OpenMM then counts twice; or empty.
  std::string repeated_derivative;
};

/// Throws on a conflict that `choice` leaves open, and on a section that OpenMM would skip.
Review review_inputs(const Inputs& inputs, SavedValues choice);

/// Throws if core.xml has anything that would be skipped.
void refuse_skipped_options(const Settings& settings);

/// Writes only the elements, as plain text. `kind` is System, Integrator or State.
void copy_elements(const fs::path& file, std::string_view kind, const Omissions& omissions, Sink& output);

}  // namespace pleat::unitfile

// The custom forces' formulas as kernel source, and the Context's parameters that any force reads.
#pragma once

#include <map>
#include <string>
#include <vector>

#include <lepton/ParsedExpression.h>

#include "model/code_writer.h"
#include "support.h"

namespace pleat::fast {

/// What a force's formula may name, and the parameters by which the force wants its derivatives.
struct FormulaScope {
  std::map<std::string, CodeWriter::Operand> variables;
  std::vector<std::string> derivatives;

  void define(const std::string& name, const std::string& code);
};

class ForceFormulas {
 public:
  /// A parameter's place in the kernels' `Values`.
  int number_of(const std::string& global);

  /// Holds the force's global parameters.
  template <typename Force>
  FormulaScope scope_of(const Force& force) {
    FormulaScope scope;
    if constexpr (requires { force.getNumEnergyParameterDerivatives(); }) {
      for (int i = 0; i < force.getNumEnergyParameterDerivatives(); ++i) {
        scope.derivatives.push_back(force.getEnergyParameterDerivativeName(i));
      }
    }
    if constexpr (requires { force.getNumTabulatedFunctions(); }) {
      if (force.getNumTabulatedFunctions() > 0) {
        lack("tabulated functions in a bonded force or with interaction groups");
      }
    }
    for (int i = 0; i < force.getNumGlobalParameters(); ++i) {
      const std::string& name = force.getGlobalParameterName(i);
      scope.variables[name] = {fmt::format("globals.at[{}]", number_of(name))};
    }
    return scope;
  }

  // Each returns the name of a new type in the source.

  /// For a formula of the one distance, angle or dihedral that it calls `measure`.
  std::string add_internal(const std::string& energy, const std::string& measure, FormulaScope scope);
  /// For a formula of coordinates. `suffixes` follow x, y and z in the names of each point's.
  std::string add_cartesian(const Lepton::ParsedExpression& energy, const std::vector<std::string>& suffixes,
                            bool periodic, FormulaScope scope);

  const std::string& source() const { return source_; }
  const std::vector<std::string>& globals() const { return globals_; }
  /// The numbers of the parameters by which any force wants a derivative.
  const std::map<std::string, int>& derivatives() const { return derivatives_; }

 private:
  /// `results` are the statements that hand over the gradient.
  std::string add(std::string_view signature, const Lepton::ParsedExpression& energy,
                  const FormulaScope& scope, CodeWriter& writer, const std::string& results);

  std::string source_;
  int count_ = 0;
  std::vector<std::string> globals_;
  std::map<std::string, int> derivatives_;
};

}  // namespace pleat::fast

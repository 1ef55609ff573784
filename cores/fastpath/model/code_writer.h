// Turns OpenMM's expressions into a kernel's statements.
#pragma once

#include <map>
#include <string>
#include <utility>

#include <lepton/ExpressionTreeNode.h>

namespace pleat::fast {

/// A number as a kernel's source has it, to the last bit.
std::string literal(double value);

/// An operation is done in double precision if an operand is, and otherwise in the writer's narrow type.
class CodeWriter {
 public:
  struct Operand {
    std::string code;
    bool is_double = false;
  };

  /// `periodic` is for the functions of points.
  CodeWriter(std::string narrow_type, std::map<std::string, Operand> variables, bool periodic = false)
      : narrow_type_(std::move(narrow_type)), variables_(std::move(variables)), periodic_(periodic) {}

  /// Returns what holds the value once the statements have run. Throws Unsupported for an unknown variable or
  /// function.
  Operand write(const Lepton::ExpressionTreeNode& node);
  /// Those that have been written since the last call.
  std::string take_statements() { return std::exchange(statements_, {}); }

 private:
  /// Equal code is worked out once.
  std::string define(const std::string& code);
  Operand write_point_function(const Lepton::ExpressionTreeNode& node);

  std::string narrow_type_;
  std::map<std::string, Operand> variables_;
  bool periodic_;
  std::map<std::string, std::string> defined_;
  std::string statements_;
};

}  // namespace pleat::fast

#include "model/code_writer.h"

#include <algorithm>
#include <cmath>

#include <lepton/Operation.h>

#include "support.h"

namespace pleat::fast {
namespace {

using Lepton::Operation;

/// {0}, {1} and {2} are the operands, and {3} is their type.
std::string pattern_of(const Operation& operation) {
  switch (operation.getId()) {
    case Operation::ADD:
    case Operation::SUBTRACT:
    case Operation::MULTIPLY:
    case Operation::DIVIDE:
      return "{0} " + operation.getName() + " {1}";
    case Operation::POWER:
      return "pow({0}, {1})";
    case Operation::NEGATE:
      return "-{0}";
    case Operation::SEC:
      return "1 / cos({0})";
    case Operation::CSC:
      return "1 / sin({0})";
    case Operation::COT:
      return "1 / tan({0})";
    case Operation::ATAN2:
      return "atan2({0}, {1})";
    case Operation::STEP:
      return "{3}({0} >= 0 ? 1 : 0)";
    case Operation::DELTA:
      return "{3}({0} == 0 ? 1 : 0)";
    case Operation::SQUARE:
      return "power<2>({0})";
    case Operation::CUBE:
      return "power<3>({0})";
    case Operation::RECIPROCAL:
      return "1 / {0}";
    case Operation::ADD_CONSTANT:
      return "{0} + {3}(" + literal(static_cast<const Operation::AddConstant&>(operation).getValue()) + ")";
    case Operation::MULTIPLY_CONSTANT:
      return "{0} * {3}(" + literal(static_cast<const Operation::MultiplyConstant&>(operation).getValue()) +
             ")";
    case Operation::POWER_CONSTANT: {
      const double exponent = static_cast<const Operation::PowerConstant&>(operation).getValue();
      return exponent == std::round(exponent) && std::abs(exponent) <= 64
                 ? "power<" + std::to_string(std::lround(exponent)) + ">({0})"
                 : "pow({0}, {3}(" + literal(exponent) + "))";
    }
    case Operation::MIN:
    case Operation::MAX:
      return "f" + operation.getName() + "({0}, {1})";
    case Operation::ABS:
      return "fabs({0})";
    case Operation::SELECT:
      return "{0} != 0 ? {1} : {2}";
    default:
      // The rest have the names of C's functions.
      return operation.getName() + "({0})";
  }
}

}  // namespace

std::string literal(double value) {
  if (!std::isfinite(value)) {
    lack("expressions with a constant that is not finite");
  }
  return fmt::format("{:.17e}", value);
}

CodeWriter::Operand CodeWriter::write(const Lepton::ExpressionTreeNode& node) {
  const Operation& operation = node.getOperation();
  if (operation.getId() == Operation::CONSTANT) {
    return {literal(static_cast<const Operation::Constant&>(operation).getValue())};
  }
  if (operation.getId() == Operation::VARIABLE) {
    const auto found = variables_.find(operation.getName());
    if (found == variables_.end()) {
      lack("the variable '{}' in an expression", operation.getName());
    }
    return found->second;
  }
  if (operation.getId() == Operation::CUSTOM) {
    return write_point_function(node);
  }
  std::vector<Operand> operands;
  for (const Lepton::ExpressionTreeNode& child : node.getChildren()) {
    operands.push_back(write(child));
  }
  const bool is_double = std::ranges::any_of(operands, &Operand::is_double);
  const std::string type = is_double ? "double" : narrow_type_;
  operands.resize(3);
  const auto cast = [&](int index) { return fmt::format("{}({})", type, operands[index].code); };
  return {define(fmt::format(fmt::runtime(pattern_of(operation)), cast(0), cast(1), cast(2), type)),
          is_double};
}

CodeWriter::Operand CodeWriter::write_point_function(const Lepton::ExpressionTreeNode& node) {
  const auto& function = static_cast<const Operation::Custom&>(node.getOperation());
  const std::string name = function.getName();
  if (name != "periodicdistance" && name != "pointdistance" && name != "pointangle" &&
      name != "pointdihedral") {
    lack("the function '{}' in an expression", name);
  }
  std::string points;
  const std::vector<Lepton::ExpressionTreeNode>& coordinates = node.getChildren();
  for (std::size_t first = 0; first < coordinates.size(); first += 3) {
    const auto coordinate = [&](int axis) { return "double(" + write(coordinates[first + axis]).code + ")"; };
    const std::vector<std::string> point{coordinate(0), coordinate(1), coordinate(2)};
    points += fmt::format("Double3{{{}, {}, {}}}, ", point[0], point[1], point[2]);
  }
  const std::string measure =
      define(fmt::format("measure_points<{}, {}>(term.box(), {{{}}})",
                         periodic_ || name == "periodicdistance", coordinates.size() / 3, points));
  const std::vector<int>& orders = function.getDerivOrder();
  const auto by = std::ranges::find(orders, 1) - orders.begin();
  return {by == std::ssize(orders) ? measure + ".value"
                                   : fmt::format("{}.gradients[{}].{}", measure, by / 3, "xyz"[by % 3]),
          true};
}

std::string CodeWriter::define(const std::string& code) {
  const auto [entry, is_new] = defined_.try_emplace(code, fmt::format("t{}", defined_.size()));
  if (is_new) {
    statements_ += fmt::format("    const auto {} = {};\n", entry->second, code);
  }
  return entry->second;
}

}  // namespace pleat::fast

#include "model/force_formulas.h"

#include <algorithm>

#include <lepton/Parser.h>

#include "kernels/layout.h"

namespace pleat::fast {
namespace {

constexpr int kMostPoints = 16;

std::string write_derivative(CodeWriter& writer, const Lepton::ParsedExpression& energy,
                             const std::string& by) {
  return writer.write(energy.differentiate(by).optimize().getRootNode()).code;
}

}  // namespace

void FormulaScope::define(const std::string& name, const std::string& code) {
  if (!variables.try_emplace(name, CodeWriter::Operand{code}).second) {
    lack("a force with two parameters called '{}'", name);
  }
}

int ForceFormulas::number_of(const std::string& global) {
  const auto number = static_cast<int>(std::ranges::find(globals_, global) - globals_.begin());
  if (number == kMaxValues) {
    lack("forces with more than {} global parameters", kMaxValues);
  }
  if (number == std::ssize(globals_)) {
    globals_.push_back(global);
  }
  return number;
}

std::string ForceFormulas::add_internal(const std::string& energy, const std::string& measure,
                                        FormulaScope scope) {
  scope.variables[measure] = {"value"};
  const Lepton::ParsedExpression parsed = Lepton::Parser::parse(energy).optimize();
  CodeWriter writer("float", scope.variables);
  const std::string results = fmt::format("    slope = {};\n", write_derivative(writer, parsed, measure));
  return add("float energy(float value, const Source& term, const Values& globals, float& slope)", parsed,
             scope, writer, results);
}

std::string ForceFormulas::add_cartesian(const Lepton::ParsedExpression& energy,
                                         const std::vector<std::string>& suffixes, bool periodic,
                                         FormulaScope scope) {
  if (suffixes.size() > kMostPoints) {
    lack("bonds among more than {} particles", kMostPoints);
  }
  const auto each_coordinate = [&](const auto& visit) {
    for (std::size_t point = 0; point < suffixes.size(); ++point) {
      for (const char axis : {'x', 'y', 'z'}) {
        visit(axis + suffixes[point], fmt::format("[{}].{}", point, axis));
      }
    }
  };
  each_coordinate([&](const std::string& name, const std::string& place) {
    scope.variables[name] = {"points" + place, true};
  });
  CodeWriter writer("double", scope.variables, periodic);
  std::string results;
  each_coordinate([&](const std::string& name, const std::string& place) {
    results += fmt::format("    gradients{} = {};\n", place, write_derivative(writer, energy, name));
  });
  return add(
      "double energy(const Double3* points, const Source& term, const Values& globals, Double3* gradients)",
      energy, scope, writer, results);
}

std::string ForceFormulas::add(std::string_view signature, const Lepton::ParsedExpression& energy,
                               const FormulaScope& scope, CodeWriter& writer, const std::string& results) {
  const std::string value = writer.write(energy.getRootNode()).code;
  std::string body = writer.take_statements() + results;
  std::string sums;
  for (const std::string& global : scope.derivatives) {
    derivatives_[global] = number_of(global);
    sums += fmt::format("    term.derivatives().add({}, {});\n", derivatives_[global],
                        write_derivative(writer, energy, global));
  }
  if (!sums.empty()) {
    body += fmt::format("    if (term.derivatives().sums != nullptr) {{\n{}{}    }}\n",
                        writer.take_statements(), sums);
  }
  std::string name = fmt::format("Formula{}", count_++);
  source_ += fmt::format(
      "struct {} {{\n  template <typename Source>\n  static __forceinline__ {} {{\n{}    return {};\n  "
      "}}\n}};\n",
      name, signature, body, value);
  return name;
}

}  // namespace pleat::fast

#include "model/program.h"

#include <algorithm>
#include <set>

#include <OpenMM.h>
#include <lepton/Exception.h>
#include <lepton/Operation.h>
#include <lepton/ParsedExpression.h>
#include <lepton/Parser.h>
#include <openmm/internal/CustomIntegratorUtilities.h>

#include "model/code_writer.h"
#include "support.h"

namespace pleat::fast {
namespace {

using Node = Lepton::ExpressionTreeNode;
using OpenMM::CustomIntegrator;
using Kind = Computation::Kind;

constexpr int kMostVariables = 6;
constexpr std::size_t kMostFormulas = 200;
constexpr const char* kUsualKineticEnergy = "m*v*v/2";
/// No expression can hold such a name.
constexpr const char* kInverseMass = "1/m";

void collect_variables(const Node& node, std::set<std::string>& names) {
  if (node.getOperation().getId() == Lepton::Operation::VARIABLE) {
    names.insert(node.getOperation().getName());
  }
  for (const Node& child : node.getChildren()) {
    collect_variables(child, names);
  }
}

std::set<std::string> variables_in(const Node& node) {
  std::set<std::string> names;
  collect_variables(node, names);
  return names;
}

Node parse(const std::string& text) {
  try {
    return Lepton::Parser::parse(text).optimize().getRootNode();
  } catch (const Lepton::Exception&) {
    lack("tabulated, vector and derivative functions in an integrator, as in '{}'", text);
  }
}

class ProgramWriter {
 public:
  /// `late` are the energy and the globals that follow from it, which are not among `globals`.
  ProgramWriter(std::set<std::string> globals, const std::vector<std::string>& variables,
                std::set<std::string> late = {})
      : globals_(std::move(globals)),
        late_(std::move(late)),
        operands_{{"x", {"own.x", true}},
                  {"v", {"own.v"}},
                  {"f", {"own.f"}},
                  {"m", {"1 / own.inverse_mass"}},
                  {kInverseMass, {"own.inverse_mass"}},
                  {"gaussian", {"own.gaussian"}},
                  {"uniform", {"own.uniform"}}} {
    if (variables.size() > kMostVariables) {
      lack("integrators with more than {} variables for each degree of freedom", kMostVariables);
    }
    for (const std::string& name : variables) {
      operands_[name] = {fmt::format("own.variables[{}]", program_.variables++), true};
    }
    // A name that means two things is not worth guessing about.
    for (const auto& [name, operand] : operands_) {
      if (globals_.contains(name) || late_.contains(name)) {
        lack("a global variable or parameter called '{}'", name);
      }
    }
    hoist(parse("1/dt"));
  }

  Action formula(const std::string& variable, const std::string& text) {
    const Node expression = parse(text);
    const std::set<std::string> names = variables_in(expression);
    const auto target = operands_.find(variable);
    if (target == operands_.end() || (variable != "v" && !target->second.is_double)) {
      lack("an integrator that sets '{}' for each degree of freedom", variable);
    }
    const std::string members = fmt::format(
        "  static constexpr bool kDrawsGaussian = {}, kDrawsUniform = {};\n"
        "  static __forceinline__ void apply(Freedom& own, const Values& values) {{\n{};\n  }}\n",
        names.contains("gaussian"), names.contains("uniform"),
        statements(expression, target->second.code + " ="));
    const auto number = std::ranges::find(formulas_, members) - formulas_.begin();
    if (number == std::ssize(formulas_)) {
      formulas_.push_back(members);
    }
    if (formulas_.size() > kMostFormulas) {
      lack("integrators with more than {} formulas", kMostFormulas);
    }
    return {.operation = static_cast<unsigned char>(kFirstFormula + number),
            .reads_forces = names.contains("f"),
            .moves = variable == "x",
            .accelerates = variable == "v",
            .sets_variable = variable != "x" && variable != "v",
            .draws = names.contains("gaussian") || names.contains("uniform")};
  }

  void add(Computation computation) { program_.computations.push_back(std::move(computation)); }
  void act(const Action& action) { add({.action = action}); }
  std::vector<Computation>& computations() { return program_.computations; }

  /// For what the host evaluates.
  Lepton::ExpressionProgram global_expression(const Node& expression) const {
    refuse_late(expression);
    for (const std::string& name : variables_in(expression)) {
      if (!globals_.contains(name)) {
        lack("'{}' in an integrator's conditions and global computations", name);
      }
    }
    return Lepton::ParsedExpression(expression).createProgram();
  }

  void set_global(const std::string& variable, const Node& expression) {
    if (!late_.contains(variable)) {
      global_expression(parse(variable));
      add({.kind = Kind::kSetGlobal, .global = variable, .expression = global_expression(expression)});
      return;
    }
    Computation computation{.kind = Kind::kSetLater,
                            .global = variable,
                            .expression = Lepton::ParsedExpression(expression).createProgram()};
    for (const std::string& name : variables_in(expression)) {
      computation.reads_energy |= name == kEnergy;
      if (!late_.contains(name)) {
        global_expression(parse(name));
        computation.known.push_back(name);
      }
    }
    add(std::move(computation));
  }

  Program finish(const std::string& kinetic_energy, std::vector<Action> before = {}) {
    const Node expression = parse(kinetic_energy);
    const std::set<std::string> names = variables_in(expression);
    if (names.contains("gaussian") || names.contains("uniform")) {
      lack("a random kinetic energy");
    }
    program_.kinetic_energy_reads_forces =
        names.contains("f") || std::ranges::any_of(before, &Action::reads_forces);
    program_.before_kinetic_energy = std::move(before);
    program_.source = fmt::format(
        "struct KineticEnergy {{\n  static __forceinline__ double value(const Freedom& own, const Values& "
        "values) {{\n"
        "{};\n  }}\n}};\n",
        statements(expression, "return"));
    std::string list;
    for (std::size_t number = 0; number < formulas_.size(); ++number) {
      program_.source += fmt::format("struct Formula{} {{\n{}}};\n", number, formulas_[number]);
      list += fmt::format("{}Formula{}", number == 0 ? "" : ", ", number);
    }
    program_.source += fmt::format("using Formulas = Kinds<{}>;\n", list);
    mark_updates();
    return std::move(program_);
  }

 private:
  void refuse_late(const Node& expression) const {
    for (const std::string& name : variables_in(expression)) {
      if (late_.contains(name)) {
        lack("integrators that steer by the energy, as this one does through '{}'", name);
      }
    }
  }

  bool is_uniform(const Node& node) const {
    return std::ranges::all_of(variables_in(node),
                               [&](const std::string& name) { return globals_.contains(name); });
  }

  /// Leaves the expression to the host, and returns a variable that stands for it.
  Node hoist(const Node& node) {
    const auto number = std::ranges::find(hoisted_, node) - hoisted_.begin();
    const std::string name = fmt::format("values.at[{}]", number);
    if (number == kMaxValues) {
      lack("integrators whose formulas hold more than {} global terms", kMaxValues);
    }
    if (number == std::ssize(hoisted_)) {
      hoisted_.push_back(node);
      program_.values.push_back(Lepton::ParsedExpression(node).createProgram());
      operands_[name] = {name};
    }
    return {new Lepton::Operation::Variable(name)};
  }

  /// Hoists what is the same for all atoms, and spares the card every division that it can.
  Node simplify(const Node& node) {
    using Lepton::Operation;
    const Operation::Id id = node.getOperation().getId();
    const std::vector<Node>& children = node.getChildren();
    if (is_uniform(node)) {
      return id == Operation::CONSTANT ? node : hoist(node);
    }
    const Node mass(new Operation::Variable("m"));
    if (id == Operation::RECIPROCAL && children[0] == mass) {
      return {new Operation::Variable(kInverseMass)};
    }
    if (id == Operation::DIVIDE && (children[1] == mass || is_uniform(children[1]))) {
      const Node numerator = simplify(children[0]);
      return {new Operation::Multiply(), numerator, simplify({new Operation::Reciprocal(), children[1]})};
    }
    std::vector<Node> simpler;
    simpler.reserve(children.size());
    for (const Node& child : children) {
      simpler.push_back(simplify(child));
    }
    return {node.getOperation().clone(), simpler};
  }

  std::string statements(const Node& expression, const std::string& use) {
    refuse_late(expression);
    const Node simple = simplify(expression);
    CodeWriter writer("Mixed", operands_);
    const std::string result = writer.write(simple).code;
    return fmt::format("{}    {} {}", writer.take_statements(), use, result);
  }

  /// Branches are not followed: a wrong guess costs only time.
  void mark_updates() {
    std::vector<Computation>& all = program_.computations;
    bool ahead = false;
    bool energy_ahead = false;
    for (std::size_t index = 2 * all.size(); index-- > 0;) {
      Computation& computation = all[index % all.size()];
      ahead = computation.kind == Kind::kUpdateContext || (ahead && !computation.action.moves);
      computation.precedes_update = ahead;
      energy_ahead = computation.reads_energy || (energy_ahead && !computation.action.moves);
      computation.precedes_energy = energy_ahead;
    }
  }

  std::set<std::string> globals_;
  std::set<std::string> late_;
  std::map<std::string, CodeWriter::Operand> operands_;
  std::vector<Node> hoisted_;
  std::vector<std::string> formulas_;
  Program program_;
};

constexpr Action kConstrainVelocitiesAction{.operation = kConstrainVelocities, .accelerates = true};
constexpr Action kConstrainPositionsAction{.operation = kConstrainPositions, .moves = true};
constexpr Action kConstrainMotionAction{.operation = kConstrainMotion, .moves = true, .accelerates = true};

Program verlet_program() {
  ProgramWriter writer({"dt"}, {});
  writer.add({.kind = Kind::kUpdateContext});
  writer.act(writer.formula("v", "v+dt*f/m"));
  writer.act(writer.formula("x", "x+dt*v"));
  writer.act(kConstrainMotionAction);
  // Its velocities are half a step behind its positions.
  return writer.finish(kUsualKineticEnergy,
                       {writer.formula("v", "v+(dt/2)*f/m"), kConstrainVelocitiesAction});
}

Program langevin_program() {
  ProgramWriter writer({"dt", "kT", "friction"}, {});
  writer.add({.kind = Kind::kUpdateContext});
  writer.act(writer.formula("v", "v+dt*f/m"));
  writer.act(kConstrainVelocitiesAction);
  writer.act(writer.formula("x", "x+(dt/2)*v"));
  writer.act(writer.formula("v", "kept*v+sqrt(kT*(1-kept^2))*sqrt(1/m)*gaussian; kept=exp(-dt*friction)"));
  writer.act(writer.formula("x", "x+(dt/2)*v"));
  writer.act(kConstrainMotionAction);
  return writer.finish(kUsualKineticEnergy);
}

/// An expression that is 1 when the condition holds, and 0 otherwise.
Node parse_condition(const std::string& condition) {
  using Utilities = OpenMM::CustomIntegratorUtilities;
  using Lepton::Operation;
  std::string left;
  std::string right;
  Utilities::Comparison comparison{};
  Utilities::parseCondition(condition, left, right, comparison);
  const bool is_reversed =
      comparison == Utilities::LESS_THAN_OR_EQUAL || comparison == Utilities::GREATER_THAN;
  const bool is_equality = comparison == Utilities::EQUAL || comparison == Utilities::NOT_EQUAL;
  const bool is_negated = comparison == Utilities::NOT_EQUAL || comparison == Utilities::LESS_THAN ||
                          comparison == Utilities::GREATER_THAN;
  const Node first = parse(is_reversed ? right : left);
  const Node second = parse(is_reversed ? left : right);
  const Node difference(new Operation::Subtract(), first, second);
  const Node test =
      is_equality ? Node(new Operation::Delta(), difference) : Node(new Operation::Step(), difference);
  return is_negated ? Node(new Operation::Delta(), test) : test;
}

/// The energy, and every variable that is ever computed from it or from another of these.
std::set<std::string> find_late_globals(const CustomIntegrator& integrator) {
  std::multimap<std::string, std::string> readers;
  for (int i = 0; i < integrator.getNumComputations(); ++i) {
    CustomIntegrator::ComputationType type{};
    std::string variable;
    std::string text;
    integrator.getComputationStep(i, type, variable, text);
    if (type == CustomIntegrator::ComputeGlobal) {
      for (const std::string& name : variables_in(parse(text))) {
        readers.emplace(name, variable);
      }
    }
  }
  std::set<std::string> late{kEnergy};
  for (std::size_t before = 0; std::exchange(before, late.size()) != late.size();) {
    for (const auto& [name, reader] : readers) {
      if (late.contains(name)) {
        late.insert(reader);
      }
    }
  }
  return late;
}

ProgramWriter writer_for(const CustomIntegrator& integrator, const Globals& parameters) {
  std::set<std::string> globals{"dt"};
  for (int i = 0; i < integrator.getNumGlobalVariables(); ++i) {
    globals.insert(integrator.getGlobalVariableName(i));
  }
  for (const auto& [name, value] : parameters) {
    if (!globals.insert(name).second) {
      lack("an integrator's variable with the name of the parameter '{}'", name);
    }
  }
  std::set<std::string> late = find_late_globals(integrator);
  for (const std::string& name : late) {
    if (name == "dt" || parameters.contains(name) || globals.erase(name) != (name == kEnergy ? 0 : 1)) {
      lack("integrators that set '{}' from the energy", name);
    }
  }
  std::vector<std::string> variables;
  variables.reserve(integrator.getNumPerDofVariables());
  for (int i = 0; i < integrator.getNumPerDofVariables(); ++i) {
    variables.push_back(integrator.getPerDofVariableName(i));
  }
  return {std::move(globals), variables, std::move(late)};
}

Program custom_program(const CustomIntegrator& integrator, const Globals& parameters) {
  ProgramWriter writer = writer_for(integrator, parameters);
  // Where each open block began, and whether it is a loop.
  std::vector<std::pair<std::size_t, bool>> blocks;
  for (int i = 0; i < integrator.getNumComputations(); ++i) {
    CustomIntegrator::ComputationType type{};
    std::string variable;
    std::string text;
    integrator.getComputationStep(i, type, variable, text);
    if (type == CustomIntegrator::ComputePerDof) {
      writer.act(writer.formula(variable, text));
    } else if (type == CustomIntegrator::ConstrainPositions) {
      writer.act(kConstrainPositionsAction);
    } else if (type == CustomIntegrator::ConstrainVelocities) {
      writer.act(kConstrainVelocitiesAction);
    } else if (type == CustomIntegrator::UpdateContextState) {
      writer.add({.kind = Kind::kUpdateContext});
    } else if (type == CustomIntegrator::ComputeGlobal && variable != "dt") {
      writer.set_global(variable, parse(text));
    } else if (type == CustomIntegrator::IfBlockStart || type == CustomIntegrator::WhileBlockStart) {
      blocks.emplace_back(writer.computations().size(), type == CustomIntegrator::WhileBlockStart);
      writer.add({.kind = Kind::kBranch, .expression = writer.global_expression(parse_condition(text))});
    } else if (type == CustomIntegrator::BlockEnd && !blocks.empty()) {
      if (blocks.back().second) {
        writer.add({.kind = Kind::kJump, .target = blocks.back().first});
      }
      writer.computations()[blocks.back().first].target = writer.computations().size();
      blocks.pop_back();
    } else {
      lack("integrators that {}", type == CustomIntegrator::ComputeSum ? "sum over the degrees of freedom"
                                  : type == CustomIntegrator::BlockEnd ? "end a block that they did not begin"
                                                                       : "change their own step size");
    }
  }
  if (!blocks.empty()) {
    lack("integrators that leave a block open");
  }
  return writer.finish(integrator.getKineticEnergyExpression());
}

}  // namespace

Values Program::evaluate(const Globals& globals) const {
  Values result{};
  std::ranges::transform(values, result.at,
                         [&](const Lepton::ExpressionProgram& value) { return value.evaluate(globals); });
  return result;
}

Program read_program(const OpenMM::Integrator& integrator, const Globals& parameters) {
  if (const auto* custom = dynamic_cast<const CustomIntegrator*>(&integrator)) {
    return custom_program(*custom, parameters);
  }
  return dynamic_cast<const OpenMM::VerletIntegrator*>(&integrator) != nullptr ? verlet_program()
                                                                               : langevin_program();
}

}  // namespace pleat::fast

// A State in either of its forms: OpenMM's XML, or the binary form, which needs no parsing.
// docs/core.md gives the layout of that.
#pragma once

#include <array>
#include <functional>
#include <span>
#include <string_view>

#include "pleat/base/archive/tar.h"
#include "pleat/contracts/unitfile/review.h"
#include "pleat/contracts/unitfile/xml.h"

namespace pleat::unitfile {

/// In a result, in the place of kFinalStateFile. It serves unchanged as the next generation's.
inline constexpr const char* kBinaryFinalStateFile = "checkpointState.bin";
/// In a unit, in the place of state.xml.
inline constexpr const char* kBinaryStateFile = "state.bin";

inline bool is_binary_state(std::string_view name) {
  return name.ends_with(".bin");
}

/// `xml` is the State with empty <Positions> and <Velocities>. The others have three numbers for each atom.
void write_binary_state(Sink& output, std::string_view xml, std::span<const double> positions,
                        std::span<const double> velocities);

enum class StateList { kPositions, kVelocities };
using VectorVisitor = std::function<void(StateList, const std::array<double, 3>&)>;

/// As read_xml(), in the form that the file's name says. Positions and velocities go to `visit_vector` only.
void read_state(const archive::Member& file, const XmlSource& source, const XmlVisitor& visit,
                const VectorVisitor& visit_vector);

/// Writes it as plain XML, without the sections that `omissions` names.
void write_state_xml(const archive::Member& file, const Omissions& omissions, Sink& output);
/// The same in the binary form. It must have a velocity for each position.
void write_state_binary(const archive::Member& file, const Omissions& omissions, Sink& output);
/// Writes one position or velocity of a State.
void write_vector(XmlWriter& writer, std::string_view name, const std::array<double, 3>& vector);

}  // namespace pleat::unitfile

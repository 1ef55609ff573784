// wudata_01.dat: a 512-byte header, then a tar of the signed description and the files that it lists.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pleat/base/archive/tar.h"
#include "pleat/base/clock.h"
#include "pleat/base/crypto/certificate.h"
#include "pleat/base/files.h"
#include "pleat/contracts/unitfile/inputs.h"

namespace pleat::unitfile {

/// In a hand-back and in the unit that continues it: the folder of the state and the outputs so far.
inline constexpr const char* kResumeFolder = "resume";
/// OpenMM's State XML, whose stepCount is the step to go on from.
inline constexpr const char* kResumeStateFile = "resume/state.xml.bz2";

struct Coordinates {
  std::uint32_t project = 0;
  std::uint32_t run = 0;
  std::uint32_t clone = 0;
  std::uint32_t gen = 0;

  bool operator==(const Coordinates&) const = default;
};

struct UnitDescription {
  Coordinates coordinates;
  /// The signer's certificate must be valid at this time, so a unit outlives the certificate.
  WallTime issued;
  /// Every random stream of the unit is derived from it.
  std::uint64_t seed = 0;
  /// In kelvin. If given, the core draws fresh velocities instead of using the state's.
  std::optional<double> velocity_temperature;
  /// Of CUDA, HIP, OpenCL and CPU: the only ones that the core may make steps on. Empty for any.
  std::vector<std::string> platforms;
  /// The server wants the final state in the binary form.
  bool binary_state = false;

  bool operator==(const UnitDescription&) const = default;
};

struct Signer {
  crypto::PrivateKey key;
  /// Needs the usage WS.
  crypto::Certificate certificate;
  std::optional<crypto::Certificate> intermediate;
};

/// The inputs take their standard names, whatever they are called on disk; only the compression suffix is
/// kept. `resume`, unless empty, is the resume folder of an unpacked hand-back. The same arguments give the
/// same bytes.
void write_unit(Sink& output, const UnitDescription& description, const Inputs& inputs, const Signer& signer,
                const fs::path& resume = {});

/// All that a unit takes from its signer, so that it can be written again without the key.
struct Seal {
  std::string signature;
  /// PEM. `intermediate` is empty when the root issued the certificate.
  std::string certificate;
  std::string intermediate;
};

void write_unit(Sink& output, const UnitDescription& description, const Inputs& inputs,
                const std::function<Seal(std::string_view digest)>& sign, const fs::path& resume = {});

/// What write_unit() packs. `state`, if given, replaces the inputs' state, and has its name in the unit.
std::vector<archive::Member> unit_files(const Inputs& inputs, const std::optional<archive::Member>& state,
                                        const fs::path& resume);
void write_unit(Sink& output, const UnitDescription& description, const std::vector<archive::Member>& files,
                const std::function<Seal(std::string_view digest)>& sign);

/// Checks chain and signature before it writes anything, then each file's hash. `destination` should be new,
/// and is not to be used if this throws. A SystemError is the machine's fault; any other Error is the unit's.
UnitDescription unpack_unit(Source& input, const crypto::TrustRoot& root, const fs::path& destination);

}  // namespace pleat::unitfile

// core.json, beside a core's executable: what the core is and what it needs. Folding@home's own cores have
// none.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace pleat::coreapi {

inline constexpr const char* kManifestFile = "core.json";
/// The lab's root certificate, which the server places beside the executable.
inline constexpr const char* kRootFile = "root.pem";

/// It takes energyFreq in core.xml.
inline constexpr const char* kEnergiesFeature = "energies";
/// It reads a binary state, and writes one when its unit asks.
inline constexpr const char* kBinaryStateFeature = "binary-state";

/// Operating systems, as a request names them.
inline constexpr const char* kLinux = "linux";
inline constexpr const char* kWindows = "win32";

/// For people.
std::string os_name(std::string_view os);

/// How much of one of OpenMM's XML types a core reads.
struct XmlType {
  std::vector<int> versions;
  /// Of the elements and attributes inside it, less any digits at the end. Nothing if it does not say.
  std::optional<std::set<std::string, std::less<>>> names;
};
using XmlTypes = std::map<std::string, XmlType, std::less<>>;

struct CudaSupport {
  /// Compute capabilities, such as "7.5".
  std::string min_compute;
  std::string max_compute;
  /// The CUDA version that the driver must offer, such as "13.0".
  std::string min_driver;
  /// The first NVIDIA driver release that offers it, such as "580".
  std::string min_driver_release;
  /// Whether the archive carries NVRTC and a library for cuFFT's calls. If not, the host's CUDA Toolkit is
  /// used.
  bool bundled = false;
};

struct Manifest {
  int type = 0;
  std::string version;
  /// slim, cuda12 or cuda13
  std::string variant;
  std::string openmm;
  /// Empty but for Linux.
  std::string min_glibc;
  /// OpenMM's names: CUDA, HIP, OpenCL, CPU, Reference.
  std::vector<std::string> platforms;
  std::optional<CudaSupport> cuda;
  /// The one major version of ROCm that its HIP plugin loads with. Version 0.1.0 did not say.
  std::optional<int> hip_major;
  /// What it can do that version 0.1.0 could not.
  std::vector<std::string> features;
  /// Version 0.1.0 said neither of these.
  std::string os = kLinux;
  std::optional<XmlTypes> xml;
};

Manifest decode_manifest(std::string_view text, std::string_view what);

struct Misfit {
  std::string reason;
  std::string remedy;
};

/// Why a card of that compute capability, on a driver of that CUDA version, cannot run this CUDA build.
std::optional<Misfit> cuda_misfit(const CudaSupport& support, std::string_view compute,
                                  std::string_view driver);

/// Why a driver of that version cannot run the core's HIP.
std::optional<Misfit> hip_misfit(const Manifest& core, std::string_view driver);

}  // namespace pleat::coreapi

// Publishes cores, and picks one for a client.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "pleat/contracts/coreapi/manifest.h"
#include "pleat/contracts/protocol/messages.h"
#include "pleat/server/storage/site.h"

namespace pleat::server {

/// Checks the archive, repacks it with the lab's root beside the executable, and signs it. Without the
/// core's key, an archive from sign_core() is verified instead. One that is released already stays so.
CoreRecord publish_core(Site& site, const fs::path& archive, CoreState state, const Report& report);
/// The same but for publishing: writes the archive, its .crt and its .sig in `out`, and returns the first.
/// After a new root, a .former file vouches for the archive as it was under the former one.
fs::path sign_core(const Keyring& keyring, const fs::path& archive, const fs::path& out);
/// Changes that version's archives, and returns them as they are then. Withdrawn ones come back only if the
/// version has no others.
std::vector<CoreRecord> set_core_state(Site& site, const std::string& version, CoreState state);

/// It must have one. Each is decoded once, since every request looks at them all. Safe from any thread.
const coreapi::Manifest& manifest_of(const CoreRecord& core);
/// `os` is as a request names it. A core without a manifest is for any but Windows, whose programs end in
/// .exe.
bool runs_on(const CoreRecord& core, std::string_view os);

/// What the core cannot read of a project's XML, in words; empty if it reads it all. Only a Linux core is
/// trusted with a project that has not been surveyed.
std::string unread_by(const CoreRecord& core, const Requirements& needs);
/// One for each operating system that has cores, of which none reads the project.
std::vector<std::string> reading_warnings(const std::vector<CoreRecord>& cores, const Project& project);
/// Reads the inputs of the projects whose terms are not known, and records those.
void survey_projects(Site& site, const Report& report);

/// Those that its manifest lists.
std::vector<std::string> features_of(const CoreRecord& core);
/// The cores that have all of those features.
std::vector<CoreRecord> cores_with(const std::vector<std::string>& features, std::vector<CoreRecord> cores);

/// Whether the key that signed it has been revoked since.
bool is_revoked(const CoreRecord& core, const ServerKeys& keys);
/// Whether any core is neither withdrawn nor revoked.
bool has_usable_core(const Catalog& catalog, const ServerKeys& keys);

/// Remembers which cores are revoked, since finding out takes a while. Safe from any thread.
class OfferedCatalog {
 public:
  /// The catalog, with each revoked core as if it had been withdrawn.
  std::shared_ptr<const Catalog> of(const std::shared_ptr<const Catalog>& catalog, const ServerKeys& keys);

 private:
  std::mutex mutex_;
  std::shared_ptr<const Catalog> source_;
  std::string statement_;
  std::shared_ptr<const Catalog> offered_;
};

struct CoreChoice {
  CoreRecord core;
  /// The GPU's id; nothing for CPU work.
  std::optional<std::string> gpu;
};

/// Of the cores for the request's operating system.
/// Serves the first GPU that a core fits, else the CPUs. Takes the newest version that fits, and of its
/// variants one that bundles a fitting CUDA, else one that fits the host's CUDA, else one with HIP or OpenCL.
/// `cores` has the latest published first. Only a beta client gets a beta core, and nobody a withdrawn one.
std::variant<CoreChoice, coreapi::Misfit> choose_core(const std::vector<CoreRecord>& cores,
                                                      const protocol::Request& request);

/// Says so, with the remedy, if NVIDIA cards that have only a driver would get a core without CUDA's
/// libraries.
std::optional<std::string> cuda_warning(const std::vector<CoreRecord>& cores);
/// That, and the reading_warnings() of each active project.
std::vector<std::string> core_warnings(const Catalog& catalog);

}  // namespace pleat::server

#include "pleat/client/runner/lab.h"

#include <mutex>

#include "pleat/base/error.h"
#include "pleat/base/files.h"
#include "pleat/client/runner/failure.h"

namespace pleat::runner {

std::optional<Lab> load_lab(const config::Settings& settings) {
  const fs::path& file = settings.lab.trust_root;
  if (file.empty()) {
    if (!settings.lab.assignment_servers.empty()) {
      throw Error(
          "assignment-servers is set but trust-root is not. Set it to the root.pem that the lab "
          "publishes");
    }
    return std::nullopt;
  }
  try {
    return Lab{settings.lab, crypto::TrustRoot(crypto::Certificate::from_pem(read_file(file), file.string())),
               DataDirectory{settings.data_directory}.key()};
  } catch (const Error& error) {
    throw Error("{}. Set trust-root to the root.pem that the lab publishes", error.what());
  }
}

Lab require_lab(const std::optional<Lab>& joined) {
  if (!joined) {
    throw FailureError({engine::Fault::kHost, {"trust-root is not set", "Set it to the lab's root.pem"}});
  }
  return *joined;
}

void keep_root(const DataDirectory& data, const Lab& lab) {
  // Slots ask for work at the same time, and a file has one writer.
  static std::mutex writing;
  const std::lock_guard lock(writing);
  const fs::path file = data.lab_root(lab.id());
  if (const std::string pem = lab.root.certificate().pem(); !fs::exists(file) || read_file(file) != pem) {
    make_directories(file.parent_path());
    write_file_atomically(file, pem);
  }
}

Lab find_lab(const DataDirectory& data, const engine::LabId& id, const std::optional<Lab>& joined) {
  if (id.empty() || (joined && joined->id() == id)) {
    return require_lab(joined);
  }
  const fs::path file = data.lab_root(id);
  try {
    return Lab{
        {}, crypto::TrustRoot(crypto::Certificate::from_pem(read_file(file), file.string())), data.key()};
  } catch (const Error& error) {
    throw FailureError({engine::Fault::kHost,
                        {fmt::format("the unit is from a lab that was joined before: {}", error.what()),
                         "Put that lab's root.pem there, or dump the unit"}});
  }
}

}  // namespace pleat::runner

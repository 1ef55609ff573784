#include "pleat/client/runner/lab.h"

#include "pleat/base/error.h"
#include "pleat/base/files.h"
#include "pleat/client/runner/data_directory.h"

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

}  // namespace pleat::runner

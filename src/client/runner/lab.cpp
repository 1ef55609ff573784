#include "pleat/client/runner/lab.h"

#include <algorithm>
#include <mutex>

#include "pleat/base/error.h"
#include "pleat/base/files.h"
#include "pleat/client/runner/failure.h"

namespace pleat::runner {

namespace {

/// Any other certificate after the first is ignored.
constexpr std::string_view kLatestRootHeading = "The lab's later root, for Pleat (format 1):\n";

/// A lab that has a folder keeps it, wherever its options stand later.
DataDirectory home_of(const DataDirectory& data, const engine::LabId& id, bool is_main) {
  std::error_code barred;
  return !is_main || fs::exists(data.lab_home(id).root, barred) ? data.lab_home(id) : data;
}

Lab load_lab(const DataDirectory& data, const config::LabSettings& lab) {
  const fs::path& file = lab.trust_root;
  if (!lab.is_main && (file.empty() || lab.assignment_servers.empty())) {
    throw Error(
        "the lab {} needs assignment-servers and trust-root. Set both inside its <lab>, or remove that",
        lab.name);
  }
  if (file.empty()) {
    throw Error(
        "assignment-servers is set but trust-root is not. Set it to the root.pem that the lab "
        "publishes");
  }
  try {
    const auto [first, latest] = JoinedRoots::read(file);
    return Lab{lab, crypto::TrustRoot(first), home_of(data, first.fingerprint(), lab.is_main), latest};
  } catch (const Error& error) {
    throw Error("{}. Set trust-root to the root.pem that the lab publishes", error.what());
  }
}

}  // namespace

JoinedRoots JoinedRoots::read(const fs::path& file) {
  const std::string text = read_file(file);
  const auto first = crypto::Certificate::from_pem(text, file.string());
  const std::size_t heading = text.find(kLatestRootHeading);
  return {first, heading == std::string::npos
                     ? first
                     : crypto::Certificate::from_pem(text.substr(heading), file.string())};
}

std::string JoinedRoots::text() const {
  return first.fingerprint() == latest.fingerprint()
             ? first.pem()
             : fmt::format("{}{}{}", first.pem(), kLatestRootHeading, latest.pem());
}

Labs load_labs(const config::Settings& settings) {
  Labs labs;
  for (const config::LabSettings& each : settings.labs) {
    Lab lab = load_lab({settings.data_directory}, each);
    if (const auto twin = std::ranges::find(labs, lab.id(), &Lab::id); twin != labs.end()) {
      throw Error(
          "{} and {} have the same trust-root, so they are one lab. Remove one, and list its servers in the "
          "other's assignment-servers",
          twin->name, lab.name);
    }
    if (std::ranges::count(labs, lab.name, &Lab::name) > 0) {
      throw Error("the main lab and a <lab> are both called {}. Rename the <lab>, or set lab-name", lab.name);
    }
    labs.push_back(std::move(lab));
  }
  return labs;
}

std::vector<engine::LabId> ids_of(const Labs& labs) {
  std::vector<engine::LabId> ids;
  std::ranges::transform(labs, std::back_inserter(ids), &Lab::id);
  return ids;
}

void keep_root(const DataDirectory& data, const Lab& lab) {
  // Slots ask for work at the same time, and a file has one writer.
  static std::mutex writing;
  const std::lock_guard lock(writing);
  const fs::path file = data.lab_root(lab.id());
  if (const std::string pem = JoinedRoots{lab.root.certificate(), lab.anchor}.text();
      !fs::exists(file) || read_file(file) != pem) {
    make_directories(file.parent_path());
    write_file_atomically(file, pem);
  }
}

Lab find_lab(const DataDirectory& data, const engine::LabId& id, const Labs& joined) {
  if (const auto found = id.empty() ? joined.begin() : std::ranges::find(joined, id, &Lab::id);
      found != joined.end()) {
    return *found;
  }
  if (id.empty()) {
    throw FailureError({engine::Fault::kHost, {"trust-root is not set", "Set it to the lab's root.pem"}});
  }
  const fs::path file = data.lab_root(id);
  try {
    const auto [first, latest] = JoinedRoots::read(file);
    return Lab{{}, crypto::TrustRoot(first), home_of(data, id, true), latest};
  } catch (const Error& error) {
    throw FailureError({engine::Fault::kHost,
                        {fmt::format("the unit is from a lab that was joined before: {}", error.what()),
                         "Put that lab's root.pem there, or dump the unit"}});
  }
}

}  // namespace pleat::runner

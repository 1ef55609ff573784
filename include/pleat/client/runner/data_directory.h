// Where everything lies in the data directory. A core can write only to its unit's folder, its cache and its
// scratch folder, so whatever the daemon must be able to trust lies outside those.
#pragma once

#include <filesystem>
#include <string>

namespace pleat::runner {

struct DataDirectory {
  std::filesystem::path root;

  std::filesystem::path lock() const { return root / "pleatd.lock"; }
  std::filesystem::path database() const { return root / "pleat.db"; }
  std::filesystem::path key() const { return root / "client-key.pem"; }
  std::filesystem::path gpu_list() const { return root / "GPUs.txt"; }
  /// The alerts that the webhook has yet to take.
  std::filesystem::path webhook_queue() const { return root / "webhook-queue.json"; }
  std::filesystem::path labs() const { return root / "labs"; }
  /// The root certificate of each lab that has offered a unit.
  std::filesystem::path lab_root(const std::string& id) const { return labs() / (id + ".pem"); }
  /// Its latest signed statements.
  std::filesystem::path lab_keys(const std::string& id) const { return labs() / (id + ".keys.json"); }
  std::filesystem::path lab_address(const std::string& id) const { return labs() / (id + ".address.json"); }
  /// One that had to give way to an earlier address, since its signer was revoked.
  std::filesystem::path lab_other_address(const std::string& id) const {
    return labs() / (id + ".other-address.json");
  }
  /// Where a lab other than the main one has its own key, cores and caches.
  DataDirectory lab_home(const std::string& id) const { return {labs() / id}; }
  std::filesystem::path cores() const { return root / "cores"; }
  /// Compiled kernels, a folder for each core.
  std::filesystem::path caches() const { return root / "cache"; }
  /// A folder for each running core; emptied at start-up.
  std::filesystem::path scratch() const { return root / ".pleat-scratch"; }
  /// The logs of units that failed.
  std::filesystem::path evidence() const { return root / "failed"; }

  std::filesystem::path work() const { return root / "work"; }
  std::filesystem::path unit(const std::string& id) const { return work() / id; }
  std::filesystem::path ticket(const std::string& id) const { return work() / (id + ".ticket"); }
  std::filesystem::path spare_ticket(const std::string& id) const { return work() / (id + ".spare"); }
  /// What a ticket is called while its unit is being removed.
  std::filesystem::path spent_ticket(const std::string& id) const { return work() / (id + ".spent"); }
  std::filesystem::path partial_unit(const std::string& id) const { return work() / (id + ".part"); }
};

}  // namespace pleat::runner

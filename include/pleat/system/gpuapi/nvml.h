// NVIDIA's management library. Only its queries are used: nothing here changes a card. Opening it loads the
// driver into this process.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

namespace pleat::gpuapi {

class NvmlCard {
 public:
  /// Finds the card by UUID, else by PCI address. Throws an Error that says why it cannot.
  NvmlCard(const std::string& uuid, const std::string& pci);
  ~NvmlCard();

  std::optional<double> temperature_c() const;
  std::optional<double> power_w() const;
  /// The percentage of the card's time that each process has taken since the last call, by process id.
  /// Nothing if the card does not say.
  std::optional<std::map<int, double>> load_by_process();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pleat::gpuapi

// Prometheus's text format.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pleat::prometheus {

/// `name="value"`, safe whatever the value holds.
std::string label(std::string_view name, std::string_view value);

/// Writes each family's heading, then its samples.
class Exposition {
 public:
  /// The name gets "pleat_" in front. With no `type`, one that ends in _total is a counter, and any other a
  /// gauge.
  void begin(std::string_view name, std::string_view help, std::string_view type = "");
  /// Adds nothing without a value. `suffix` is for the parts of a histogram.
  void add(const std::vector<std::string>& labels, std::optional<double> value, std::string_view suffix = "");

  const std::string& text() const { return text_; }

 private:
  std::string name_;
  std::string text_;
};

}  // namespace pleat::prometheus

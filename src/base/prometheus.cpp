#include "pleat/base/prometheus.h"

#include <fmt/core.h>

#include "pleat/base/text.h"

namespace pleat::prometheus {

std::string label(std::string_view name, std::string_view value) {
  std::string text = fmt::format("{}=\"", name);
  for (const char letter : printable(value, 200)) {
    text += letter == '"' || letter == '\\' ? std::string{'\\', letter} : std::string{letter};
  }
  return text + '"';
}

void Exposition::begin(std::string_view name, std::string_view help, std::string_view type) {
  name_ = fmt::format("pleat_{}", name);
  const std::string_view usual = name.ends_with("_total") ? "counter" : "gauge";
  text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help, type.empty() ? usual : type);
}

void Exposition::add(const std::vector<std::string>& labels, std::optional<double> value,
                     std::string_view suffix) {
  if (value) {
    text_ += fmt::format("{}{}{} {}\n", name_, suffix, labels.empty() ? "" : "{" + join(labels, ",") + "}",
                         *value);
  }
}

}  // namespace pleat::prometheus

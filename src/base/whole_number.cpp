// Apart from CLI11, since files of options need it too.
#include "pleat/base/command_line.h"

namespace pleat {

std::int64_t whole_number(std::string_view name, std::string_view text, std::int64_t least,
                          std::int64_t most) {
  const auto value = parse_number<std::int64_t>(text);
  if (!value || *value < least || *value > most) {
    throw UsageError("{} must be a whole number from {} to {}, not '{}'", name, least, most, printable(text));
  }
  return *value;
}

}  // namespace pleat

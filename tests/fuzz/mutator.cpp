// Changing bytes at random mostly breaks the syntax of JSON and XML, so every other mutation keeps the syntax
// and replaces one value with an awkward one.
#include <algorithm>
#include <array>
#include <cstdint>
#include <random>
#include <string>
#include <string_view>
#include <vector>

namespace pleat::fuzz {
namespace {

constexpr auto kAwkwardValues = std::to_array<std::string_view>({"",
                                                                 "0",
                                                                 "-1",
                                                                 "0.5",
                                                                 "1e300",
                                                                 "-1e300",
                                                                 "1e-300",
                                                                 "2147483647",
                                                                 "4294967296",
                                                                 "9223372036854775807",
                                                                 "18446744073709551616",
                                                                 "nan",
                                                                 "inf",
                                                                 "null",
                                                                 "true",
                                                                 "[]",
                                                                 "{}",
                                                                 "\\n",
                                                                 "\\u001b",
                                                                 "&#10;",
                                                                 "\u2028",
                                                                 "../a"});

/// Where each JSON member's, XML attribute's or flag's value starts.
std::vector<std::size_t> value_starts(std::string_view text) {
  std::vector<std::size_t> starts;
  for (std::size_t at = 0; (at = text.find_first_of(":=", at)) != std::string_view::npos;) {
    at = std::min(text.find_first_not_of(" [", at + 1), text.size());
    starts.push_back(at + (text.substr(at, 1).find_first_of("\"'") == 0 ? 1 : 0));
  }
  return starts;
}

std::string with_awkward_value(std::string text, std::minstd_rand& random) {
  if (const std::vector<std::size_t> starts = value_starts(text); !starts.empty()) {
    const std::size_t start = starts[random() % starts.size()];
    const std::size_t end = text.find_first_of(std::string_view("\"',]}\n\0", 7), start);
    text.replace(start, end - start, kAwkwardValues.at(random() % kAwkwardValues.size()));
  }
  return text;
}

}  // namespace
}  // namespace pleat::fuzz

// NOLINTBEGIN(readability-identifier-naming): libFuzzer names these.
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t max_size);

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t max_size,
                                               unsigned seed) {
  std::minstd_rand random(seed);
  if (random() % 2 == 0) {
    const std::string before(data, data + size);
    const std::string after = pleat::fuzz::with_awkward_value(before, random);
    if (after != before && !after.empty() && after.size() <= max_size) {
      std::ranges::copy(after, data);
      return after.size();
    }
  }
  return LLVMFuzzerMutate(data, size, max_size);
}
// NOLINTEND(readability-identifier-naming)

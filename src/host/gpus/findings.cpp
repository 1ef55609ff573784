#include "findings.h"

#include <algorithm>
#include <array>

#include "pleat/base/error.h"
#include "pleat/base/text.h"

namespace pleat::host {
namespace {

/// A line of GPUs.txt is 0xVENDOR:0xDEVICE:TYPE:SPECIES:DESCRIPTION.
void name_card(Gpu& gpu, std::string_view line) {
  std::array<std::string_view, 4> fields;
  for (std::string_view& field : fields) {
    const std::size_t colon = line.find(':');
    if (colon == std::string_view::npos) {
      return;
    }
    field = line.substr(0, colon);
    line.remove_prefix(colon + 1);
  }
  gpu.species = parse_number<int>(fields[3]).value_or(0);
  if (!trim(line).empty()) {
    gpu.name = printable(trim(line), 200);
  }
}

}  // namespace

std::set<std::string> names_in(const fs::path& folder) {
  std::set<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    names.insert(entry->path().filename().string());
  }
  return names;
}

std::string read_attribute(const fs::path& file) {
  try {
    return std::string(trim(read_file(file)));
  } catch (const Error&) {
    return "";
  }
}

const PciCard* Hardware::card_at(const std::string& address) const {
  const auto found = std::ranges::find(cards, address, &PciCard::address);
  return found != cards.end() ? &*found : nullptr;
}

void name_cards(std::vector<Gpu>& gpus, const fs::path& gpu_list) {
  for (const std::string& line : split(read_attribute(gpu_list), "\r\n")) {
    for (Gpu& gpu : gpus) {
      if (gpu.device_id != 0 &&
          to_lower(line).starts_with(fmt::format("0x{:04x}:0x{:04x}:", gpu.vendor_id, gpu.device_id))) {
        name_card(gpu, line);
      }
    }
  }
}

std::string file_stamp(const Driver& driver) {
  std::error_code error;
  const fs::path file = fs::canonical(driver.file, error);
  return error ? driver.library
               : fmt::format("{}@{}", file.filename().string(),
                             fs::last_write_time(file, error).time_since_epoch().count());
}

}  // namespace pleat::host

// The CSV tables in a result. A volunteer's machine wrote them.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "pleat/base/archive/tar.h"

namespace pleat::server {

using Cells = std::vector<std::string_view>;

/// Shows each line that is not empty, cut at its commas.
void read_rows(const Content& table, const std::function<void(const Cells&)>& visit);

/// As the core writes one: also "nan" and "inf".
bool is_number(std::string_view cell);
/// It can go into a table as it is: neither a terminal nor a spreadsheet will act on it.
bool is_plain_text(std::string_view cell);
/// Quoted, printable, and kept from being taken for a formula.
std::string csv_text(std::string_view text);

/// The steps that were made in one way.
struct Stretch {
  std::int64_t after_step = 0;
  std::int64_t last_step = 0;
  std::string kernels;
  std::string platform;
  std::string precision;
};

/// Leaves out those without steps. The first begins after step 0 if an older core made the steps before it.
/// Throws if the table is garbled.
std::vector<Stretch> read_stretches(const archive::Member& file, std::int64_t last_step);

}  // namespace pleat::server

#include "export_pieces.h"

#include "pleat/base/text.h"

#include "formats/result_tables.h"

namespace pleat::server {
namespace {

/// Version 0.1.0 stored tables unchecked, so any cell may hold anything.
std::string as_safe_cells(std::span<const std::string_view> cells) {
  std::vector<std::string> safe;
  for (const std::string_view cell : cells) {
    safe.push_back(is_number(cell) || is_plain_text(cell) ? std::string(cell) : csv_text(cell));
  }
  return join(safe, ",") + '\n';
}

}  // namespace

std::string checked_table_header(const archive::Member& file, const TableSteps& steps) {
  std::string header;
  std::size_t columns = 0;
  std::int64_t rows = 0;
  read_rows(file.content, [&](const Cells& cells) {
    if (header.empty()) {
      header = as_safe_cells(cells);
      columns = cells.size();
    } else if (parse_number<std::int64_t>(cells[0]) != steps.first + rows++ * steps.interval ||
               cells.size() != columns || columns < 2) {
      throw Error("row {} of {} is garbled", rows, file.path);
    }
  });
  if (const std::int64_t due = (steps.unit_steps - steps.first) / steps.interval + 1; rows != due) {
    throw Error("{} has {} rows instead of {}", file.path, rows, due);
  }
  return header;
}

void write_table(const Content& table, const TableSteps& steps, int gen, Sink& output) {
  const bool repeats = gen > 0 && steps.first == 0 && steps.unit_steps % steps.interval == 0;
  std::int64_t row = -1;
  read_rows(table, [&](const Cells& cells) {
    if (row > 0 || (row == 0 && !repeats)) {
      output.write(fmt::format("{},{}", gen * steps.unit_steps + steps.first + row * steps.interval,
                               as_safe_cells(std::span(cells).subspan(1))));
    }
    ++row;
  });
}

std::string stretch_rows(const archive::Member& file, int gen, std::int64_t unit_steps) {
  const std::int64_t start = gen * unit_steps;
  std::string rows;
  for (const Stretch& stretch : read_stretches(file, unit_steps)) {
    rows += fmt::format("{},{},{},{},{},{}\n", gen, start + stretch.after_step, start + stretch.last_step,
                        csv_text(stretch.kernels), csv_text(stretch.platform), csv_text(stretch.precision));
  }
  return rows;
}

}  // namespace pleat::server

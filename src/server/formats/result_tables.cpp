#include "result_tables.h"

#include <algorithm>
#include <ranges>

#include "pleat/base/error.h"
#include "pleat/base/limits.h"
#include "pleat/base/lines.h"
#include "pleat/base/text.h"

namespace pleat::server {
namespace {

constexpr std::string_view kFormulaStarts = "=+-@";

}  // namespace

void read_rows(const Content& table, const std::function<void(const Cells&)>& visit) {
  Cells cells;
  LineSplitter lines(limits::kMiB, [&](std::string_view line) {
    cells.clear();
    for (const auto cell : std::views::split(line, ',')) {
      cells.emplace_back(cell.begin(), cell.end());
    }
    visit(cells);
  });
  ContentReader input(table);
  copy_stream(input, lines);
  lines.flush();
}

bool is_number(std::string_view cell) {
  double value = 0;
  const char* end = cell.data() + cell.size();
  // One that is out of range is a number too: the largest, once rounded.
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the end is passed too.
  return !cell.empty() && std::from_chars(cell.data(), end, value).ptr == end && !cell.ends_with(')');
}

bool is_plain_text(std::string_view cell) {
  return csv_text(cell) == fmt::format("\"{}\"", cell);
}

std::string csv_text(std::string_view text) {
  std::string field = "\"";
  // Spreadsheets skip spaces, and many cut a line at its tabs or semicolons without regard to these quotes.
  bool at_start = true;
  for (const char letter : printable(text)) {
    if (at_start && kFormulaStarts.find(letter) != std::string_view::npos) {
      field += '\'';
    }
    field += letter == '"' ? "\"\"" : letter == '\t' ? "\\x09" : std::string(1, letter);
    at_start = letter == ';' || (at_start && (letter == ' ' || letter == '"'));
  }
  return field + '"';
}

std::vector<Stretch> read_stretches(const archive::Member& file, std::int64_t last_step) {
  constexpr std::size_t kLongestWord = 20;
  constexpr std::size_t kColumns = 4;
  if (file.content.size() > limits::kMiB) {
    throw Error("{} is larger than the limit of {}", file.path, format_size(limits::kMiB));
  }
  std::vector<Stretch> stretches;
  int line = 0;
  read_rows(file.content, [&](const Cells& cells) {
    if (++line == 1 && cells.front() == "after_step") {
      return;
    }
    const std::int64_t after = parse_number<std::int64_t>(cells.front()).value_or(-1);
    if (line == 1 || cells.size() < kColumns || after > last_step ||
        after < (stretches.empty() ? 0 : stretches.back().after_step)) {
      throw Error("{}:{}: this is not a row of that table", file.path, line);
    }
    if (!stretches.empty()) {
      stretches.back().last_step = after;
    }
    stretches.push_back({after, last_step, printable(cells[1], kLongestWord),
                         printable(cells[2], kLongestWord), printable(cells[3], kLongestWord)});
  });
  if (stretches.empty()) {
    throw Error("{} has no rows", file.path);
  }
  std::erase_if(stretches, [](const Stretch& stretch) { return stretch.after_step == stretch.last_step; });
  return stretches;
}

}  // namespace pleat::server

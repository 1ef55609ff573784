#include "pleat/contracts/coreapi/viewer.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <iterator>

#include "pleat/base/error.h"
#include "pleat/base/files.h"
#include "pleat/base/json.h"

namespace pleat::coreapi {
namespace {

constexpr double kLargestNumber = 1e7;
constexpr std::size_t kSymbolBytes = 8;

/// One innermost array. Its first text is the symbol, and counts as the number 0.
struct Row {
  std::string symbol;
  std::array<double, 5> numbers{};
  std::size_t size = 0;
};

/// Hands over the arrays at one depth, with the top-level member that holds them. A tree of the whole file
/// would take twenty times its size.
class RowReader : public Json::json_sax_t {
 public:
  /// Returns whether the row is acceptable.
  using OnRow = std::function<bool(const std::string& member, const Row& row)>;

  RowReader(int row_depth, OnRow on_row) : row_depth_(row_depth), on_row_(std::move(on_row)) {}

  bool null() override { return add(0); }
  bool boolean(bool /*value*/) override { return add(0); }
  bool number_integer(number_integer_t value) override { return add(static_cast<double>(value)); }
  bool number_unsigned(number_unsigned_t value) override { return add(static_cast<double>(value)); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return ++depth_ < row_depth_; }
  bool end_object() override { return --depth_ >= 0; }
  bool end_array() override { return depth_-- != row_depth_ || on_row_(member_, row_); }

  bool string(string_t& value) override {
    if (row_.size == 0) {
      row_.symbol = value.substr(0, kSymbolBytes);
    }
    return add(0);
  }

  bool key(string_t& name) override {
    member_ = name;
    return true;
  }

  bool start_array(std::size_t /*size*/) override {
    row_ = {};
    return ++depth_ <= row_depth_;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return false;
  }

 private:
  bool add(double value) {
    if (depth_ != row_depth_) {
      return true;
    }
    if (row_.size < row_.numbers.size()) {
      row_.numbers.at(row_.size++) = value;
    }
    return std::abs(value) <= kLargestNumber;
  }

  int row_depth_;
  OnRow on_row_;
  int depth_ = 0;
  std::string member_;
  Row row_;
};

bool is_there(const fs::path& file) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(file, ignored));
}

fs::path frame_file(const fs::path& folder, int number) {
  return folder / fmt::format("viewerFrame{}.json", number);
}

bool read_rows(const fs::path& file, int depth, RowReader::OnRow on_row) {
  RowReader reader(depth, std::move(on_row));
  return Json::sax_parse(read_file(file, kViewerBytes, Links::kRefuse), &reader);
}

ViewerAtom to_atom(const Row& row) {
  std::string symbol = row.symbol;
  std::ranges::replace_if(
      symbol, [](char c) { return c < ' ' || c > '~' || c == '"' || c == '\\'; }, '?');
  return {symbol, static_cast<float>(row.numbers[1]), static_cast<float>(row.numbers[2]),
          static_cast<float>(row.numbers[3]), static_cast<int>(row.numbers[4])};
}

std::string close_list(std::string items) {
  if (items.ends_with(',')) {
    items.pop_back();
  }
  return items += ']';
}

}  // namespace

std::optional<ViewerTopology> read_viewer_topology(const fs::path& unit_folder) {
  const fs::path file = unit_folder / "viewerTop.json";
  if (!is_there(file)) {
    return std::nullopt;
  }
  ViewerTopology topology;
  const bool read = read_rows(file, 3, [&](const std::string& member, const Row& row) {
    if (member == "atoms") {
      topology.atoms.push_back(to_atom(row));
      return row.size == 5 && topology.atoms.size() <= kViewerAtoms;
    }
    if (member == "bonds") {
      topology.bonds.push_back({static_cast<int>(row.numbers[0]), static_cast<int>(row.numbers[1])});
      return row.size >= 2 && topology.bonds.size() <= 4 * kViewerAtoms;
    }
    return true;
  });
  const auto dangles = [&](const std::array<int, 2>& bond) {
    return std::min(bond[0], bond[1]) < 0 || std::max(bond[0], bond[1]) >= std::ssize(topology.atoms);
  };
  if (!read || topology.atoms.empty() || std::ranges::any_of(topology.bonds, dangles)) {
    throw Error("{} is not a list of 1 to {} atoms and the bonds between them", file.string(), kViewerAtoms);
  }
  return topology;
}

std::optional<ViewerFrame> read_viewer_frame(const fs::path& unit_folder, int number, std::size_t atoms) {
  const fs::path file = frame_file(unit_folder, number);
  if (number >= kViewerFrames || !is_there(file)) {
    return std::nullopt;
  }
  ViewerFrame frame;
  const bool read = read_rows(file, 2, [&](const std::string& /*member*/, const Row& row) {
    frame.push_back({static_cast<float>(row.numbers[0]), static_cast<float>(row.numbers[1]),
                     static_cast<float>(row.numbers[2])});
    return row.size == 3 && frame.size() <= atoms;
  });
  if (!read || frame.size() != atoms) {
    throw Error("{} is not a list of {} positions", file.string(), atoms);
  }
  return frame;
}

int count_viewer_frames(const fs::path& unit_folder) {
  // Frames have no gaps, so the first missing one is found by halving.
  int low = 0;
  for (int high = kViewerFrames; low < high;) {
    const int middle = (low + high) / 2;
    if (is_there(frame_file(unit_folder, middle))) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

std::string to_json(const ViewerTopology& topology) {
  std::string text = "{\"atoms\":[";
  for (const ViewerAtom& atom : topology.atoms) {
    fmt::format_to(std::back_inserter(text), "[\"{}\",{},{},{},{}],", atom.symbol, atom.charge, atom.radius,
                   atom.mass, atom.number);
  }
  text = close_list(std::move(text)) + ",\"bonds\":[";
  for (const auto& [first, second] : topology.bonds) {
    fmt::format_to(std::back_inserter(text), "[{},{}],", first, second);
  }
  return close_list(std::move(text)) + "}";
}

std::string to_json(const ViewerFrame& frame) {
  std::string text = "[";
  for (const auto& [x, y, z] : frame) {
    fmt::format_to(std::back_inserter(text), "[{},{},{}],", x, y, z);
  }
  return close_list(std::move(text));
}

}  // namespace pleat::coreapi

#include "pdb.h"

#include <algorithm>
#include <set>
#include <utility>

#include <boost/algorithm/string/replace.hpp>

#include "pleat/base/text.h"

namespace pleat::server {
namespace {

constexpr std::size_t kRecordNameWidth = 6;
constexpr std::size_t kSerialWidth = 5;

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

bool is_atom(std::string_view line) {
  return line.size() > kRecordNameWidth && (line.starts_with("ATOM") || line.starts_with("HETATM"));
}

/// A CONECT line with only the kept atoms; empty if that leaves no bond.
std::string select_bonds(std::string_view line, const std::set<std::string_view>& kept) {
  std::string result(line.substr(0, kRecordNameWidth));
  for (std::size_t column = kRecordNameWidth; column < line.size(); column += kSerialWidth) {
    const std::string_view serial = line.substr(column, kSerialWidth);
    if (kept.contains(trim(serial))) {
      result += serial;
    } else if (column == kRecordNameWidth) {
      return "";
    }
  }
  return result.size() > kRecordNameWidth + kSerialWidth ? result + '\n' : "";
}

}  // namespace

std::string plain_pdb(std::string pdb) {
  pdb.erase(0, pdb.starts_with("\xef\xbb\xbf") ? 3 : 0);
  boost::replace_all(pdb, "\r\n", "\n");
  std::ranges::replace(pdb, '\r', '\n');
  return pdb;
}

std::int64_t count_pdb_atoms(std::string_view pdb) {
  std::int64_t atoms = 0;
  while (!pdb.empty() && !pdb.starts_with("ENDMDL")) {
    atoms += is_atom(take_line(pdb)) ? 1 : 0;
  }
  return atoms;
}

std::string select_pdb_atoms(std::string_view pdb, const std::vector<std::int64_t>& indices) {
  std::string result;
  std::set<std::string_view> serials;
  std::int64_t atom = 0;
  bool first_model = true;
  bool chain_open = false;
  while (!pdb.empty()) {
    const std::string_view line = take_line(pdb);
    first_model = first_model && !line.starts_with("ENDMDL");
    if (line.starts_with("CONECT")) {
      result += select_bonds(line, serials);
    } else if (first_model && is_atom(line) && std::ranges::binary_search(indices, atom++)) {
      result.append(line) += '\n';
      serials.insert(trim(line.substr(kRecordNameWidth, kSerialWidth)));
      chain_open = true;
    } else if (line.starts_with("TER") && std::exchange(chain_open, false)) {
      result += "TER\n";
    } else if (first_model && line.starts_with("CRYST1")) {
      result.append(line) += '\n';
    }
  }
  return result + "END\n";
}

}  // namespace pleat::server

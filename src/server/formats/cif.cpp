#include "cif.h"

#include <algorithm>
#include <optional>

#include "pleat/base/text.h"

namespace pleat::server {
namespace {

constexpr std::string_view kCifSpaces = " \t\r\n";

/// Yields each word, quoted string and text field with its delimiters, and then empty ones.
class CifTokens {
 public:
  explicit CifTokens(std::string_view text) : text_(text) {}

  std::string_view next() {
    at_ = std::min(text_.find_first_not_of(kCifSpaces, at_), text_.size());
    while (at_ < text_.size() && text_[at_] == '#') {
      at_ = std::min(text_.find_first_not_of(kCifSpaces, text_.find('\n', at_)), text_.size());
    }
    const std::size_t start = at_;
    at_ = start < text_.size() ? std::min(end_of_token(), text_.size()) : start;
    return text_.substr(start, at_ - start);
  }

 private:
  std::size_t end_of_token() const {
    const char first = text_[at_];
    if (first == ';' && (at_ == 0 || text_[at_ - 1] == '\n')) {
      return std::min(text_.find("\n;", at_), text_.size()) + 2;
    }
    std::size_t end = text_.find_first_of(kCifSpaces, at_);
    // A quote closes a string only before a space, as in "O5'".
    while ((first == '\'' || first == '"') && end < text_.size() &&
           (end == at_ + 1 || text_[end - 1] != first)) {
      end = text_.find_first_of(kCifSpaces, end + 1);
    }
    return end;
  }

  std::string_view text_;
  std::size_t at_ = 0;
};

bool is_cif_value(std::string_view token) {
  const std::string start = to_lower(token.substr(0, 5));
  return !token.empty() && token.front() != '_' && start != "loop_" && start != "data_";
}

struct AtomSites {
  /// The rows of the first model.
  std::vector<std::string_view> rows;
  /// Where the rows of all models end.
  const char* end = nullptr;
};

AtomSites find_atom_sites(std::string_view cif) {
  const auto is_column = [](std::string_view token) {
    return token.starts_with('_') && to_lower(token).starts_with("_atom_site.");
  };
  CifTokens tokens(cif);
  std::string_view token = tokens.next();
  while (!token.empty() && !is_column(token)) {
    token = tokens.next();
  }
  std::size_t columns = 0;
  std::optional<std::size_t> model_column;
  for (; is_column(token); token = tokens.next(), ++columns) {
    model_column = to_lower(token) == "_atom_site.pdbx_pdb_model_num" ? columns : model_column;
  }
  AtomSites sites;
  std::optional<std::string_view> first_model;
  while (columns > 0 && is_cif_value(token)) {
    const char* const start = token.begin();
    std::string_view model;
    for (std::size_t column = 0; column < columns; ++column, token = tokens.next()) {
      if (!is_cif_value(token)) {
        return {};
      }
      model = column == model_column ? token : model;
      sites.end = token.end();
    }
    first_model = first_model.value_or(model);
    if (model == first_model) {
      sites.rows.emplace_back(start, sites.end);
    }
  }
  return sites;
}

}  // namespace

std::int64_t count_cif_atoms(std::string_view cif) {
  return std::ssize(find_atom_sites(cif).rows);
}

std::string select_cif_atoms(std::string_view cif, const std::vector<std::int64_t>& indices) {
  const AtomSites sites = find_atom_sites(cif);
  if (sites.rows.empty()) {
    return std::string(cif);
  }
  std::string result(cif.begin(), sites.rows.front().begin());
  for (const std::int64_t atom : indices) {
    result.append(atom == indices.front() ? "" : "\n").append(sites.rows.at(atom));
  }
  return result.append(sites.end, cif.end());
}

}  // namespace pleat::server

#include "model/patches.h"

#include <algorithm>
#include <span>

namespace pleat::fast {
namespace {

constexpr int kPatchTerms = 512;

template <typename Element>
std::span<const Element> share_of(const std::vector<Element>& all, const TermList& list, std::size_t term) {
  const std::size_t each = all.size() / list.count;
  return std::span(all).subspan(term * each, each);
}

struct TermPlace {
  int lowest_atom;
  int list;
  int term;

  auto operator<=>(const TermPlace&) const = default;
};

class PatchMaker {
 public:
  PatchMaker(const Bonded& bonded, std::size_t atoms, PatchLayout& layout)
      : lists_(bonded.lists), layout_(layout), places_(atoms, -1), terms_(lists_.size()) {}

  void add(const TermPlace& place) {
    const std::span<const int> atoms = share_of(lists_[place.list].atoms, lists_[place.list], place.term);
    if (term_count_ == kPatchTerms || atoms_.size() + atoms.size() > kPatchAtoms) {
      finish_patch();
    }
    for (const int atom : atoms) {
      if (places_.at(atom) < 0) {
        places_[atom] = static_cast<int>(atoms_.size());
        atoms_.push_back(atom);
      }
    }
    terms_[place.list].push_back(place.term);
    ++term_count_;
  }

  void finish_patch() {
    const auto first_row = static_cast<int>(layout_.rows.size());
    for (std::size_t list = 0; list < lists_.size(); ++list) {
      add_rows(list);
      terms_[list].clear();
    }
    layout_.patches.push_back({static_cast<int>(layout_.atoms.size()), static_cast<int>(atoms_.size()),
                               first_row, static_cast<int>(layout_.rows.size()) - first_row});
    for (const int atom : std::exchange(atoms_, {})) {
      layout_.atoms.push_back(atom);
      places_[atom] = -1;
    }
    term_count_ = 0;
  }

 private:
  /// Neighbouring terms share atoms, and lanes that add to one atom take turns. So they are dealt to the rows
  /// like cards.
  void add_rows(std::size_t kind) {
    const TermList& list = lists_[kind];
    const std::vector<int>& terms = terms_[kind];
    const std::size_t rows = (terms.size() + kWarp - 1) / kWarp;
    const std::size_t atom_words = (list.atoms.size() / list.count + 3) / 4;
    for (std::size_t row = 0; row < rows; ++row) {
      const std::size_t first = layout_.words.size();
      layout_.words.resize(first + (atom_words + list.words.size() / list.count) * kWarp);
      int lane = 0;
      for (std::size_t index = row; index < terms.size(); index += rows, ++lane) {
        const auto word = [&](std::size_t number) -> unsigned& {
          return layout_.words[first + number * kWarp + lane];
        };
        for (std::size_t number = 0; const int atom : share_of(list.atoms, list, terms[index])) {
          word(number / 4) |= static_cast<unsigned>(places_[atom]) << (number % 4 * 8);
          ++number;
        }
        for (std::size_t number = atom_words;
             const unsigned parameter : share_of(list.words, list, terms[index])) {
          word(number++) = parameter;
        }
      }
      layout_.rows.push_back({static_cast<int>(kind), lane, static_cast<int>(first), 0});
    }
  }

  const std::vector<TermList>& lists_;
  PatchLayout& layout_;
  /// Each atom's place in the patch that is being filled, or -1.
  std::vector<int> places_;
  std::vector<int> atoms_;
  std::vector<std::vector<int>> terms_;
  int term_count_ = 0;
};

void add_centroid_rows(const CentroidList& list, int kind, const std::vector<int>& kernel_indices,
                       PatchLayout& layout) {
  std::vector<unsigned>& words = layout.words;
  std::vector<unsigned> bounds{static_cast<unsigned>(words.size())};
  for (const std::vector<Member>& group : list.groups) {
    for (const Member& member : group) {
      words.insert(words.end(),
                   {static_cast<unsigned>(kernel_indices.at(member.atom)), to_word(member.weight)});
    }
    bounds.push_back(words.size());
  }
  for (std::size_t bond = 0; bond < list.terms.count; ++bond) {
    Row row{kind, 1, static_cast<int>(words.size()), 0};
    for (const int group : share_of(list.terms.atoms, list.terms, bond)) {
      words.insert(words.end(), {bounds.at(group), bounds.at(group + 1)});
    }
    row.first_parameter = static_cast<int>(words.size());
    std::ranges::copy(share_of(list.terms.words, list.terms, bond), std::back_inserter(words));
    layout.centroid_rows.push_back(row);
  }
}

}  // namespace

PatchLayout make_patches(const Bonded& bonded, const std::vector<int>& kernel_indices) {
  std::vector<TermPlace> order;
  for (int kind = 0; const TermList& list : bonded.lists) {
    for (int term = 0; std::cmp_less(term, list.count); ++term) {
      order.push_back({std::ranges::min(share_of(list.atoms, list, term)), kind, term});
    }
    ++kind;
  }
  std::ranges::sort(order);
  PatchLayout layout;
  PatchMaker maker(bonded, kernel_indices.size(), layout);
  for (const TermPlace& place : order) {
    maker.add(place);
  }
  maker.finish_patch();
  std::ranges::transform(layout.atoms, layout.atoms.begin(), [&](int atom) { return kernel_indices[atom]; });
  for (int kind = 0; const CentroidList& list : bonded.centroids) {
    add_centroid_rows(list, kind++, kernel_indices, layout);
  }
  return layout;
}

}  // namespace pleat::fast

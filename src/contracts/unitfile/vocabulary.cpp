#include "pleat/contracts/unitfile/vocabulary.h"

#include <algorithm>
#include <map>

#include "pleat/base/text.h"
#include "pleat/contracts/unitfile/xml.h"

namespace pleat::unitfile {
namespace {

constexpr std::size_t kLongestTermPart = 80;
constexpr std::size_t kTermsShown = 4;
/// The XML has no name for these, so this one stands in. OpenMM 8.1 reads them, but makes no context.
constexpr const char* kNestedSites = "NestedVirtualSites";

/// Lists are written as param1, param2 and so on.
std::string_view without_index(std::string_view name) {
  return name.substr(0, name.find_last_not_of("0123456789") + 1);
}

std::string term_part(std::string_view text) {
  std::string part = printable(text, kLongestTermPart);
  std::ranges::replace_if(
      part, [](char c) { return c == ' ' || c == ':' || c == '.'; }, '_');
  return part;
}

/// Of an object's own attributes. A barostat that lacks the last behaves as one that has it.
bool needs_no_reader(std::string_view attribute, std::string_view value) {
  return attribute == "type" || attribute == "version" || attribute == "name" ||
         (attribute == "rigidScaling" && value == "1");
}

class TermSurvey {
 public:
  void add(const XmlElement& element) {
    const std::size_t depth = element.path.size();
    while (!objects_.empty() && objects_.back().depth >= depth) {
      objects_.pop_back();
    }
    const bool is_object =
        element.is_root() || (element.find("type") != nullptr && element.find("version") != nullptr);
    if (is_object) {
      const std::string type = term_part(element.type());
      terms_.insert(type + ":" + term_part(element.text("version")));
      objects_.push_back({depth, &names_[type]});
    } else if (element.path[depth - 2] != "PerDofVariables") {
      add_name(element.name());
    }
    // Its attributes, like the children of <PerDofVariables>, are named by the researcher.
    if (element.name() == "GlobalVariables") {
      return;
    }
    for (const char** pair = element.attributes; *pair != nullptr; pair += 2) {
      if (!is_object || !needs_no_reader(pair[0], pair[1])) {
        add_name(pair[0]);
      }
    }
    add_particle(element);
  }

  std::set<std::string> finish() {
    if (std::ranges::any_of(sites_, [&](double site) { return site_parents_.contains(site); })) {
      names_["System"].insert(kNestedSites);
    }
    for (const auto& [type, names] : names_) {
      for (const std::string& name : names) {
        terms_.insert(type + "." + term_part(name));
      }
    }
    return std::move(terms_);
  }

 private:
  using Names = std::set<std::string, std::less<>>;
  struct Object {
    std::size_t depth;
    Names* names;
  };

  void add_name(std::string_view name) {
    if (Names& names = *objects_.back().names; !names.contains(without_index(name))) {
      names.emplace(without_index(name));
    }
  }

  void add_particle(const XmlElement& element) {
    if (element.is_item_of("Particles")) {
      ++particles_;
    } else if (element.path.size() == 4 && element.path[1] == "Particles") {
      sites_.push_back(particles_ - 1);
      for (int i = 1; const std::optional<double> parent = element.maybe_number(fmt::format("p{}", i)); ++i) {
        site_parents_.insert(*parent);
      }
    }
  }

  std::set<std::string> terms_;
  std::map<std::string, Names> names_;
  /// Those that are open, from the outside in.
  std::vector<Object> objects_;
  int particles_ = 0;
  std::vector<double> sites_;
  std::set<double> site_parents_;
};

/// Empty if it is read.
std::string describe_unread(const coreapi::XmlTypes& known, std::string_view term) {
  const std::size_t mark = term.find_first_of(":.");
  const std::string_view type = term.substr(0, mark);
  const std::string_view detail = mark == std::string_view::npos ? "" : term.substr(mark + 1);
  const auto found = known.find(type);
  if (found == known.end()) {
    return std::string(type);
  }
  const auto& [versions, names] = found->second;
  if (detail.empty()) {
    return "";
  }
  if (term[mark] == '.') {
    return !names || names->contains(detail) ? "" : fmt::format("{} in {}", detail, type);
  }
  return std::ranges::count(versions, parse_number<int>(detail)) > 0
             ? ""
             : fmt::format("version {} of {}", detail, type);
}

}  // namespace

std::set<std::string> xml_terms(const Inputs& inputs) {
  TermSurvey survey;
  bool has_enough = false;
  const auto read = [&](const fs::path& file, std::string_view kind) {
    read_xml(file,
             {.name = file.string(),
              .kind = kind,
              .values = Values::kUnchecked,
              .is_enough = [&] { return has_enough; }},
             [&](const XmlElement& element) {
               survey.add(element);
               // What is inside a state is read by Pleat's code or refused by its review, on every system
               // alike.
               has_enough = kind == "State";
             });
  };
  read(inputs.system, "System");
  read(inputs.integrator, "Integrator");
  read(inputs.state, "State");
  return survey.finish();
}

std::string unread_terms(const coreapi::Manifest& core, const std::vector<std::string>& terms) {
  if (!core.xml) {
    return "";
  }
  std::vector<std::string> unread;
  for (const std::string& term : terms) {
    if (std::string words = describe_unread(*core.xml, term);
        !words.empty() && std::ranges::count(unread, words) == 0) {
      unread.push_back(std::move(words));
    }
  }
  // An element's name says more than those of its attributes, and is longer.
  std::ranges::sort(unread, {},
                    [](const std::string& words) { return std::pair(-std::ssize(words), words); });
  unread.resize(std::min(unread.size(), kTermsShown));
  return join(unread, ", ");
}

}  // namespace pleat::unitfile

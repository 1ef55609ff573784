#include "pleat/base/option_xml/option_file.h"

#include <algorithm>

#include "pleat/base/error.h"
#include "pleat/base/option_xml/xml_text.h"
#include "pleat/base/text.h"

namespace pleat::config {
namespace {

constexpr int kMaxIncludes = 64;
constexpr std::size_t kMaxIncludedBytes = 4 << 20;

bool is_text(const pugi::xml_node& node) {
  return node.type() == pugi::node_pcdata || node.type() == pugi::node_cdata;
}

bool is_true(const pugi::xml_attribute& flag) {
  return parse_bool(flag.value()).value_or(false);
}

OptionEntry read_option(const XmlText& xml, const pugi::xml_node& node) {
  OptionEntry entry{.name = node.name(),
                    .line = xml.line_of(node),
                    .file = xml.file_name(),
                    .is_default = is_true(attribute(node, "default"))};
  std::ranges::replace(entry.name, '_', '-');
  const std::string name = printable(entry.name, 80);
  // A comment splits an element's text into several nodes.
  for (const pugi::xml_node& child : node) {
    if (child.type() == pugi::node_element) {
      throw Error("{0}: <{1}> holds another element; only a <slot> can. Write <{1} v='...'/>",
                  xml.place_of(node), name);
    }
    entry.value += is_text(child) ? child.value() : "";
  }
  entry.value = trim_pasted(entry.value);
  if (!entry.value.empty()) {
    return entry;
  }
  const pugi::xml_attribute value = attribute(node, "v") ? attribute(node, "v") : attribute(node, "value");
  if (!value && node.first_attribute() && !attribute(node, "default")) {
    throw Error("{0}: <{1}> has the attribute '{2}' but no value; write <{1} v='...'/>", xml.place_of(node),
                name, printable(node.first_attribute().name(), 80));
  }
  entry.is_bare = !value;
  entry.value = value ? trim_pasted(value.value()) : "true";
  return entry;
}

void refuse_second_root(const XmlText& xml) {
  for (pugi::xml_node after = xml.root().next_sibling(); after; after = after.next_sibling()) {
    if (after.type() == pugi::node_element) {
      throw Error("{}: <{}> comes after the end of <{}>; move it inside", xml.place_of(after),
                  printable(after.name(), 80), printable(xml.root().name(), 80));
    }
  }
}

class EntryReader {
 public:
  EntryReader(const IncludeReader& read_included, const std::vector<SectionKind>& sections)
      : read_included_(read_included), sections_(sections) {}

  OptionFile read(const XmlText& xml) {
    skip_attributes(xml, xml.root(), {});
    read_children(xml, xml.root(), nullptr);
    return std::move(file_);
  }

 private:
  /// The options of the slot or section that is being read, or null outside them.
  using Inside = std::vector<OptionEntry>*;

  const SectionKind* section_kind(const pugi::xml_node& node) const {
    const auto found = std::ranges::find_if(
        sections_, [&](const SectionKind& kind) { return is_named(node, kind.element); });
    return found != sections_.end() ? &*found : nullptr;
  }

  void skip_attributes(const XmlText& xml, const pugi::xml_node& node,
                       const std::vector<const char*>& known) {
    for (const pugi::xml_attribute& given : node.attributes()) {
      if (std::ranges::none_of(known, [&](const char* name) { return given == attribute(node, name); }) &&
          !std::string_view(given.name()).starts_with("xml")) {
        file_.warnings.push_back(fmt::format("{0}: skipping the attribute '{1}'; write <{1} v='...'/> {2}",
                                             xml.place_of(node), printable(given.name(), 80),
                                             is_named(node, "slot") || section_kind(node) != nullptr
                                                 ? "inside the " + to_lower(node.name())
                                                 : "on a line of its own"));
      }
    }
  }

  // NOLINTBEGIN(misc-no-recursion): slots and sections do not nest, and includes are counted.
  void read_children(const XmlText& xml, const pugi::xml_node& parent, Inside inside) {
    for (const pugi::xml_node& node : parent) {
      if (node.type() == pugi::node_element) {
        read_element(xml, node, inside);
      } else if (is_text(node) && !trim_pasted(node.value()).empty()) {
        file_.warnings.push_back(xml.place_of(node) +
                                 ": skipping text that is in no option; write <NAME v='VALUE'/>, or put it "
                                 "between <!-- and -->");
      }
    }
  }

  void read_element(const XmlText& xml, const pugi::xml_node& node, Inside inside) {
    const SectionKind* kind = section_kind(node);
    if (is_named(node, "include")) {
      include(xml, node, inside);
    } else if (!is_named(node, "slot") && kind == nullptr) {
      (inside != nullptr ? *inside : file_.options).push_back(read_option(xml, node));
      skip_attributes(xml, node, {"v", "value", "default"});
    } else if (inside != nullptr) {
      throw Error("{}: this <{}> is inside another; end that one with </{}> first", xml.place_of(node),
                  to_lower(node.name()), open_element_);
    } else {
      open_element_ = to_lower(node.name());
      kind != nullptr ? read_section(xml, node, *kind) : read_slot(xml, node);
    }
  }

  void read_section(const XmlText& xml, const pugi::xml_node& node, const SectionKind& kind) {
    SectionEntry section{.element = kind.element,
                         .key = trim_pasted(attribute(node, kind.key).value()),
                         .line = xml.line_of(node),
                         .file = xml.file_name()};
    skip_attributes(xml, node, {kind.key});
    read_children(xml, node, &section.options);
    file_.sections.push_back(std::move(section));
  }

  void read_slot(const XmlText& xml, const pugi::xml_node& node) {
    SlotEntry slot{.id = trim_pasted(attribute(node, "id").value()),
                   .type = trim_pasted(attribute(node, "type").value()),
                   .line = xml.line_of(node),
                   .file = xml.file_name()};
    skip_attributes(xml, node, {"id", "type"});
    read_children(xml, node, &slot.options);
    file_.slots.push_back(std::move(slot));
  }

  void include(const XmlText& xml, const pugi::xml_node& node, Inside inside) {
    const std::string name = trim_pasted(attribute(node, "file").value());
    const std::filesystem::path path = std::filesystem::path(xml.file_name()).parent_path() / name;
    std::string bytes;
    try {
      if (!read_included_) {
        throw Error("<include> cannot be used here; copy the options in");
      }
      if (name.empty() || printable(name) != name) {
        throw Error("<include> needs a file's name, as in <include file='more.xml' children='true'/>");
      }
      if (++includes_ > kMaxIncludes) {
        throw Error("there are over {} includes; check that no file includes itself", kMaxIncludes);
      }
      bytes = read_included_(path);
      included_bytes_ += bytes.size();
      if (included_bytes_ > kMaxIncludedBytes) {
        throw Error("the included files together are larger than the limit of {}; leave some out",
                    format_size(kMaxIncludedBytes));
      }
    } catch (const Error& error) {
      throw Error("{}: {}", xml.place_of(node), error.what());
    }
    const XmlText included(bytes, path.lexically_normal().string());
    refuse_second_root(included);
    if (is_true(attribute(node, "children")) || is_named(included.root(), "config")) {
      read_children(included, included.root(), inside);
    } else {
      read_element(included, included.root(), inside);
    }
  }
  // NOLINTEND(misc-no-recursion)

  const IncludeReader& read_included_;
  const std::vector<SectionKind>& sections_;
  OptionFile file_;
  std::string open_element_;
  int includes_ = 0;
  std::size_t included_bytes_ = 0;
};

}  // namespace

OptionFile parse_option_file(std::string_view bytes, std::string_view file_name,
                             const IncludeReader& read_included, const std::vector<SectionKind>& sections) {
  const XmlText xml(bytes, file_name);
  if (!is_named(xml.root(), "config")) {
    throw Error("{}: the outermost element is <{}>; it must be <config>", xml.place_of(xml.root()),
                printable(xml.root().name(), 80));
  }
  refuse_second_root(xml);
  return EntryReader(read_included, sections).read(xml);
}

}  // namespace pleat::config

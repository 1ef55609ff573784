// Turns edits into changes to the XML, touching only the elements concerned.
#include <algorithm>
#include <set>

#include "pleat/base/error.h"
#include "pleat/base/limits.h"
#include "pleat/base/option_xml/xml_text.h"
#include "pleat/base/text.h"
#include "pleat/client/config/saving.h"
#include "pleat/client/config/shown.h"

namespace pleat::config {
namespace {

/// What fits in one line of the command socket, and leaves room in every message that carries it.
constexpr std::size_t kLongestValue = 4096;

bool is_blank(const pugi::xml_node& node) {
  return node.type() == pugi::node_pcdata && trim(node.value()).empty();
}

/// The line break and blanks before a node that begins its line.
std::string indent_of(const pugi::xml_node& node) {
  const std::string before = is_blank(node.previous_sibling()) ? node.previous_sibling().value() : "";
  return before.find('\n') == std::string::npos ? "" : before.substr(before.rfind('\n'));
}

/// On a line of its own, after `last` and any comment beside that, or else at the end.
pugi::xml_node add_element(pugi::xml_node parent, const std::string& name, pugi::xml_node last = {}) {
  const std::string outer = indent_of(parent).empty() ? "\n" : indent_of(parent);
  const pugi::xml_node model = parent.find_child([](const auto& node) { return !indent_of(node).empty(); });
  const std::string indent = model ? indent_of(model) : outer + (outer.size() > 1 ? outer.substr(1) : "  ");
  if (!is_blank(parent.last_child())) {
    parent.append_child(pugi::node_pcdata);
  }
  if (std::string_view(parent.last_child().value()).find('\n') == std::string_view::npos) {
    parent.last_child().set_value(outer.c_str());
  }
  pugi::xml_node line_end = last ? last : parent.last_child();
  while (!is_blank(line_end) || std::string_view(line_end.value()).find('\n') == std::string_view::npos) {
    line_end = line_end.next_sibling();
  }
  parent.insert_child_before(pugi::node_pcdata, line_end).set_value(indent.c_str());
  return parent.insert_child_before(name.c_str(), line_end);
}

/// With its line, if it has that to itself.
void remove_element(const pugi::xml_node& node) {
  const std::string indent = indent_of(node);
  if (!indent.empty() && std::string_view(node.next_sibling().value()).starts_with('\n')) {
    const std::string before = node.previous_sibling().value();
    node.previous_sibling().set_value(before.substr(0, before.size() - indent.size()).c_str());
    if (is_blank(node.next_sibling())) {
      node.next_sibling().set_value(
          (std::string(node.previous_sibling().value()) + node.next_sibling().value()).c_str());
      node.parent().remove_child(node.previous_sibling());
    }
  }
  node.parent().remove_child(node);
}

void write_value(pugi::xml_node node, const std::string& value) {
  for (pugi::xml_node child = node.first_child(); child;) {
    const pugi::xml_node next = child.next_sibling();
    if (child.type() != pugi::node_comment) {
      node.remove_child(child);
    }
    child = next;
  }
  pugi::xml_attribute holder = attribute(node, "v") ? attribute(node, "v") : attribute(node, "value");
  (holder ? holder : node.append_attribute("v")) = value.c_str();
}

/// Goes where it wins: in the last element of that name, unless an <include> follows that.
void write_option(const pugi::xml_node& parent, const Option& option,
                  const std::optional<std::string>& value) {
  std::vector<pugi::xml_node> same;
  pugi::xml_node last;
  pugi::xml_node winner;
  for (const pugi::xml_node& node : parent) {
    if (node.type() != pugi::node_element || is_named(node, "slot")) {
      continue;
    }
    last = node;
    if (is_named(node, "include")) {
      winner = {};
    } else if (find_option(node.name()) == &option &&
               !parse_bool(attribute(node, "default").value()).value_or(false)) {
      winner = same.emplace_back(node);
    }
  }
  if (!value) {
    std::ranges::for_each(same, remove_element);
  } else {
    write_value(winner ? winner : add_element(parent, std::string(option.name), last), *value);
  }
}

/// Saved, the mask would replace the login that it stands for.
void refuse_masked_login(const Option& option, const std::string& value) {
  if (masked(option, "a@b", Secrets::kMasked) == std::string(kMask) + "@b" &&
      value.find(std::string(kMask) + "@") != std::string::npos) {
    throw Error("{} has the mask in place of its login; write the login out, or leave it out", option.name);
  }
}

class Rewriter {
 public:
  Rewriter(const Config& config, Reach from, const std::vector<SlotConfig>& automatic)
      : before_(config),
        after_(config),
        from_(from),
        automatic_(config.slots.empty() ? automatic : std::vector<SlotConfig>()),
        xml_(config.text.empty() ? "<config>\n</config>\n" : config.text, config.home.string()),
        unedited_(xml_.to_bytes()) {
    for (const SlotConfig& slot : config.slots.empty() ? automatic : config.slots) {
      ids_.insert(slot.id);
    }
  }

  void operator()(const SetOption& edit) { set(edit.slot, edit); }

  void operator()(const AddSlot& edit) {
    declare_automatic_slots();
    int id = 0;
    while (ids_.contains(id)) {
      ++id;
    }
    if (id > kMaxSlotId) {
      throw Error("there are already {} slots; delete one first", kMaxSlotId + 1);
    }
    ids_.insert(id);
    add_slot(id, edit.type);
    set_all(id, edit.options);
  }

  void operator()(const ModifySlot& edit) {
    pugi::xml_attribute type = attribute(slot_node(edit.id), "type");
    if ((to_lower(trim_pasted(type.value())) == "gpu") != (edit.type == SlotType::kGpu)) {
      type = type_name(edit.type);
    }
    set_all(edit.id, edit.options);
  }

  void operator()(const DeleteSlot& edit) {
    remove_element(slot_node(edit.id));
    ids_.erase(edit.id);
    deleted_ = true;
  }

  Config finish() {
    // With no slot declared, the automatic ones would take the place of the one that was just deleted.
    if (deleted_ && ids_.empty()) {
      for (const char* name : {"gpu", "smp"}) {
        set(std::nullopt, {.name = name, .value = "false"});
      }
    }
    const std::string text = xml_.to_bytes();
    if (text == unedited_ && after_.overrides == before_.overrides) {
      return before_;
    }
    if (text.size() > limits::kMessageBytes) {
      throw Error(
          "that would make {} larger than the {} that can be read; use shorter values, or fewer slots",
          before_.home.string(), format_size(limits::kMessageBytes));
    }
    return with_text(after_, text == unedited_ && !before_.text.empty() ? before_.text : text);
  }

 private:
  static const char* type_name(SlotType type) { return type == SlotType::kGpu ? "GPU" : "CPU"; }

  pugi::xml_node add_slot(int id, SlotType type) {
    pugi::xml_node node = add_element(xml_.root(), "slot");
    node.append_attribute("id") = id;
    node.append_attribute("type") = type_name(type);
    return node;
  }

  void declare_automatic_slots() {
    for (const SlotConfig& slot : std::exchange(automatic_, {})) {
      const pugi::xml_node node = add_slot(slot.id, slot.type);
      for (const auto& [name, value] : slot.values) {
        write_option(node, *find_option(name), value);
      }
    }
  }

  void require_slot(int id) const {
    if (!ids_.contains(id)) {
      throw Error("there is no slot {}; pleatctl status lists the slots", id);
    }
  }

  pugi::xml_node slot_node(int id) {
    require_slot(id);
    declare_automatic_slots();
    const pugi::xml_node found = xml_.root().find_child([&](const pugi::xml_node& node) {
      return is_named(node, "slot") && parse_number<int>(trim_pasted(attribute(node, "id").value())) == id;
    });
    if (!found) {
      throw Error("slot {} is in a file that config.xml includes; edit it there", id);
    }
    return found;
  }

  void set_all(int slot, const std::vector<SetOption>& edits) {
    for (const SetOption& edit : edits) {
      set(slot, edit);
    }
  }

  /// Whether the edit only writes back what a front end was shown.
  bool is_echo(std::optional<int> slot, const Option& option, const std::optional<std::string>& value) const {
    const ShownOption shown = show_option(before_, slot, option, Secrets::kShown);
    const std::string now = shown.value.value_or("");
    const auto is_mask = [&](Secrets secrets) {
      return *value != now && *value == masked(option, now, secrets);
    };
    const bool is_hidden = option.type == Type::kSecret || option.type == Type::kPasskey;
    if (value &&
        ((is_hidden && *value == kMask) || (option.type == Type::kPasskey && *value == kPasskeyMask) ||
         is_mask(Secrets::kMasked) || is_mask(Secrets::kPublic))) {
      return true;
    }
    return option.reach == Reach::kLocal && from_ == Reach::kNetwork &&
           (value ? *value == now : !shown.is_set);
  }

  /// Removing it from config.xml would then not give the default.
  void refuse_if_included(const Option& option) const {
    if (before_.included.empty()) {
      return;
    }
    XmlText rest(before_.text, before_.home.string());
    write_option(rest.root(), option, std::nullopt);
    if (with_text({.home = before_.home}, rest.to_bytes()).values.contains(option.name)) {
      throw Error("{} is set in a file that config.xml includes; remove it there", option.name);
    }
  }

  void set(std::optional<int> slot, const SetOption& edit) {
    const Option* option = find_option(edit.name);
    if (option == nullptr) {
      throw Error("{}", describe_unknown_option(edit.name));
    }
    if (slot) {
      require_slot(*slot);
    }
    if (is_echo(slot, *option, edit.value)) {
      return;
    }
    if (option->reach == Reach::kLocal && from_ == Reach::kNetwork) {
      throw Error(
          "{} chooses code, trust, a path or the sandbox, so it cannot be set over the network. Edit "
          "config.xml, or run pleatctl set on that machine",
          option->name);
    }
    if (slot && option->scope != Scope::kSlot) {
      throw Error("{} applies to the whole client; set it without a slot", option->name);
    }
    const std::optional<std::string> value =
        edit.value ? std::optional(trim_pasted(*edit.value)) : std::nullopt;
    if (value && value->size() > kLongestValue) {
      throw Error("{} is {} bytes long; give at most {}", option->name, value->size(), kLongestValue);
    }
    if (value) {
      refuse_masked_login(*option, *value);
      check_value(*option, *value);
    } else if (slot && !automatic_.empty()) {
      return;
    } else if (!slot) {
      refuse_if_included(*option);
    }
    write_option(slot ? slot_node(*slot) : xml_.root(), *option, value);
    if (!slot) {
      after_.overrides.erase(std::string(option->name));
    }
  }

  const Config& before_;
  Config after_;
  Reach from_;
  /// Emptied once they are declared.
  std::vector<SlotConfig> automatic_;
  XmlText xml_;
  std::string unedited_;
  std::set<int> ids_;
  bool deleted_ = false;
};

}  // namespace

Config apply_edits(const Config& config, const std::vector<Edit>& edits, Reach from,
                   const std::vector<SlotConfig>& automatic) {
  Rewriter rewriter(config, from, automatic);
  for (const Edit& edit : edits) {
    std::visit(rewriter, edit);
  }
  return rewriter.finish();
}

}  // namespace pleat::config

// Turns edits into changes to the XML, touching only the elements concerned.
#include <algorithm>
#include <set>

#include "pleat/base/error.h"
#include "pleat/base/limits.h"
#include "pleat/base/option_xml/xml_text.h"
#include "pleat/base/text.h"
#include "pleat/client/config/labs.h"
#include "pleat/client/config/lookup.h"
#include "pleat/client/config/saving.h"
#include "pleat/client/config/shown.h"

#include "elements.h"

namespace pleat::config {
namespace {

/// What fits in one line of the command socket, and leaves room in every message that carries it.
constexpr std::size_t kLongestValue = 4096;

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
        unedited_(xml_.to_bytes()),
        labs_(all_labs(config)) {
    for (const SlotConfig& slot : config.slots.empty() ? automatic : config.slots) {
      ids_.insert(slot.id);
    }
  }

  void operator()(const SetOption& edit) { edit.lab ? set_in_lab(edit) : set(edit.slot, edit); }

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

  void operator()(const AddLab& edit) {
    require_local("a lab");
    if (std::ranges::count(labs_, edit.name, &LabConfig::name) > 0) {
      throw Error("there is already a lab {}; choose another name", edit.name);
    }
    add_element(xml_.root(), "lab").append_attribute("name") = edit.name.c_str();
    labs_.push_back({edit.name});
  }

  void operator()(const DeleteLab& edit) {
    require_local("a lab");
    const std::optional<std::string> main = main_lab_name(before_.values);
    if (edit.name != main) {
      remove_element(lab_node(edit.name));
    }
    if (edit.name == main || !main) {
      clear_main_lab();
    }
  }

  void operator()(const SetMachine& edit) {
    const std::string address = check_machine_address(edit.machine.address);
    if (!has_machine(address)) {
      add_element(xml_.root(), "machine").append_attribute("address") = address.c_str();
    }
    const Option& password = option_named("password");
    const std::string& given = edit.machine.password;
    write_option(machine_node(address), password,
                 checked_value(password, {.value = given.empty() ? std::nullopt : std::optional(given)}));
  }

  void operator()(const DeleteMachine& edit) {
    const std::string address = check_machine_address(edit.address);
    if (!has_machine(address)) {
      throw Error("there is no machine {}; pleatctl machines lists them", address);
    }
    remove_element(machine_node(address));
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
    Config edited = with_text(after_, text == unedited_ && !before_.text.empty() ? before_.text : text);
    refuse_passkey_for_no_lab(edited);
    return edited;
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

  pugi::xml_node lab_node(const std::string& name) const {
    return find_section(xml_.root(), {"lab", "name"}, check_lab_name, name);
  }

  pugi::xml_node machine_node(const std::string& address) const {
    return find_section(xml_.root(), {"machine", "address"}, check_machine_address, address);
  }

  bool has_machine(const std::string& address) const {
    return std::ranges::count(before_.machines, address, &MachineConfig::address) > 0;
  }

  /// The next lab to be joined may become the main one, and must not get what was meant for this one.
  void clear_main_lab() {
    for (const char* name : {"assignment-servers", "trust-root", "lab-name", "share", "leave", "passkey",
                             "project-key", "exclude-projects"}) {
      set(std::nullopt, {.name = name});
      for (const SlotConfig& slot : before_.slots) {
        if (slot.values.contains(name)) {
          set(slot.id, {.name = name});
        }
      }
    }
    // One that join did not make may be for a proxy.
    if (std::filesystem::path(Lookup(before_.values).text("tls-ca-file"))
            .filename()
            .string()
            .starts_with("tls-ca-")) {
      set(std::nullopt, {.name = "tls-ca-file"});
    }
  }

  void refuse_passkey_for_no_lab(const Config& edited) const {
    const std::string passkey = Lookup(edited.values).text("passkey");
    if (!edited.labs.empty() && !main_lab_name(edited.values) && !passkey.empty() &&
        passkey != Lookup(before_.values).text("passkey")) {
      throw Error(
          "passkey belongs to one lab; set it on the Labs page, or with pleatctl set passkey KEY --lab {}",
          edited.labs.front().name);
    }
  }

  void set_all(int slot, const std::vector<SetOption>& edits) {
    for (const SetOption& edit : edits) {
      set(slot, edit);
    }
  }

  /// Whether the edit only writes back what a front end was shown.
  bool is_echo(const ShownOption& shown, const Option& option,
               const std::optional<std::string>& value) const {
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

  void require_local(std::string_view what) const {
    if (from_ == Reach::kNetwork) {
      throw Error(
          "{} chooses code, trust, a path or the sandbox, so it cannot be set over the network. Edit "
          "config.xml, or run pleatctl set on that machine",
          what);
    }
  }

  /// As it is to be written.
  std::optional<std::string> checked_value(const Option& option, const SetOption& edit) const {
    if (option.reach == Reach::kLocal) {
      require_local(option.name);
    }
    if (!edit.value) {
      return std::nullopt;
    }
    std::string value = trim_pasted(*edit.value);
    if (value.size() > kLongestValue) {
      throw Error("{} is {} bytes long; give at most {}", option.name, value.size(), kLongestValue);
    }
    refuse_masked_login(option, value);
    check_new_value(option, value);
    return value;
  }

  void set(std::optional<int> slot, const SetOption& edit) {
    const Option& option = option_named(edit.name);
    if (slot) {
      require_slot(*slot);
    }
    if (is_echo(show_option(before_, slot, option, Secrets::kShown), option, edit.value)) {
      return;
    }
    if (slot && option.scope != Scope::kSlot) {
      throw Error("{} applies to the whole client; set it without a slot", option.name);
    }
    const std::optional<std::string> value = checked_value(option, edit);
    if (!value && slot && !automatic_.empty()) {
      return;
    }
    if (!value && !slot) {
      refuse_if_included(option);
    }
    write_option(slot ? slot_node(*slot) : xml_.root(), option, value);
    if (!slot) {
      after_.overrides.erase(std::string(option.name));
    }
  }

  void set_in_lab(const SetOption& edit) {
    const Option& option = option_named(edit.name);
    const auto added = std::ranges::find(labs_, *edit.lab, &LabConfig::name);
    const LabConfig lab = added != labs_.end() ? *added : lab_named(before_, *edit.lab);
    if (!is_lab_option(option)) {
      throw Error("{} is the same for every lab; set it without a lab", option.name);
    }
    if (lab.name == main_lab_name(before_.values)) {
      set(std::nullopt, edit);
    } else if (!is_echo(show_option({.values = lab.values}, std::nullopt, option, Secrets::kShown), option,
                        edit.value)) {
      write_option(lab_node(lab.name), option, checked_value(option, edit));
    }
  }

  const Config& before_;
  Config after_;
  Reach from_;
  /// Emptied once they are declared.
  std::vector<SlotConfig> automatic_;
  XmlText xml_;
  std::string unedited_;
  std::vector<LabConfig> labs_;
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

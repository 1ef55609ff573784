// What the daemon reads from its command socket, and pleatctl from the daemon.
#include "pleat/base/text.h"
#include "pleat/client/config/saving.h"
#include "pleat/client/control/pyon.h"
#include "pleat/client/control/session.h"
#include "pleat/client/control/words.h"

#include "fuzz.h"

namespace pleat::fuzz {
namespace {

constexpr std::string_view kPasskey = "0123456789abcdef0123456789abcdef";

/// One slot with one unit, and a config.xml in memory.
class SmallDaemon : public control::Backend, public config::Editor {
 public:
  engine::Status status() const override {
    engine::Status status{.slots = {{}}, .units = {{}}};
    status.units[0].record.terms.id = "unit";
    return status;
  }
  void submit(const engine::Event& /*event*/) override {}
  config::Editor& options() override { return *this; }
  std::vector<engine::ClosedUnit> history(std::size_t /*limit*/) const override { return {{}}; }
  const host::Inventory& inventory() const override { return inventory_; }
  const std::map<engine::SlotId, engine::PlannedSlot>& planned_slots() const override { return slots_; }
  fs::path unit_folder(const engine::UnitId& unit) const override { return scratch_path(unit); }

  const config::Config& config() const override { return config_; }
  void edit(const std::vector<config::Edit>& edits, config::Reach from) override {
    config_ = config::apply_edits(config_, edits, from);
  }
  void save(const std::optional<fs::path>& /*other*/, config::Reach /*from*/) override {}

 private:
  config::Config config_ = config::parse_config(
      fmt::format("<config>\n <passkey v='{}'/> <!-- c -->\n <slot id='0' type='CPU'/>\n</config>", kPasskey),
      "/config.xml");
  host::Inventory inventory_;
  std::map<engine::SlotId, engine::PlannedSlot> slots_;
};

void fuzz_control(std::string_view input) {
  constexpr int kTurns = 16;
  SmallDaemon daemon;
  control::Surroundings surroundings{.backend = daemon};
  surroundings.gate.configure(config::to_settings(daemon.config()).access);
  control::Session session(surroundings, control::Peer{.address = "127.0.0.1", .is_own = true});
  session.receive(input);
  for (int turn = 0; turn < kTurns; ++turn) {
    const std::string output = session.work(MonoTime(std::chrono::seconds(turn))).output;
    require(output.find(kPasskey) == std::string::npos ||
                session.rights() == control::Rights::kAuthenticated ||
                input.find(kPasskey.substr(0, 8)) != std::string_view::npos,
            "only the password reveals a secret");
  }
  require(config::to_settings(daemon.config()).sandbox == config::SandboxMode::kAuto,
          "the network cannot lift the sandbox");
}

Seeds command_seeds() {
  return {
      "status\nstatus-json\nhistory-csv 3\npause-for 1h 0\r\ndump WU00\nhand-back unit\nshutdown\n",
      "auth \"x\"\nupdates add 2 1 $(options user passkey)\nqueue-info\nslot-info\nlog-updates start\n",
      "options user='O\\'x \\xc3\\xa9' team! sandbox=auto\noption allow 10.0.0.0/8,127.0.0.1\n",
      "slot-add gpu cpus=\"2\"\nslot-modify 0 cpu idle!\nslot-delete 1\nsimulation-info 0\ntrajectory 0\n",
      "labs\nmachine-add rig:1 secret\nmachine-list\nmachine-delete rig:1\nlab-options a share=3\nleave a\n",
      "set a $(add 1 2)\neval \"$(if $(less $a 4) $uptime)\\n\" $(date %F)\nsleep 2\nexit\n"};
}

void fuzz_pyon(std::string_view input) {
  control::read_pyon_text(input);
  attempt([&] { return config::parse_address_list(input); });
  require(
      control::read_pyon_text(control::pyon_message("a", control::pyon_bytes(input))).value().text == input,
      "the log's bytes round-trip");
  const std::string quoted = control::pyon_string(input);
  require(quoted.find("---") == std::string::npos && printable(quoted, quoted.size()) == quoted,
          "a string cannot end its message");
  const control::Words words = control::split_words(control::quote_word(input));
  require(words.size() == 1 && control::expand_word(words[0], control::Escapes::kValue, {}) == input,
          "a quoted word round-trips, and runs nothing");
}

Seeds pyon_seeds() {
  return {control::pyon_message("error", R"("\u00eb\ud83e\uddec\x1b\n")"),
          "0/0, 10.0.0.1-10.0.0.9;rig $(a 'b')"};
}

}  // namespace

std::vector<Target> control_targets() {
  return {{"control", fuzz_control, command_seeds}, {"pyon", fuzz_pyon, pyon_seeds}};
}

}  // namespace pleat::fuzz

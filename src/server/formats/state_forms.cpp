#include "state_forms.h"

#include "pleat/contracts/unitfile/result.h"

namespace pleat::server {

archive::Member rewrite_state(const archive::Member& state, const unitfile::Omissions& omissions,
                              const std::string& name, const fs::path& spill) {
  ContentWriter bytes(spill);
  archive::Compressor text(bytes, archive::compression_of(name));
  (unitfile::is_binary_state(name) ? unitfile::write_state_binary : unitfile::write_state_xml)(
      state, omissions, text);
  text.finish();
  return {name, bytes.finish()};
}

archive::Member final_state_as_xml(const archive::Member& state, const fs::path& spill) {
  return unitfile::is_binary_state(state.path) ? rewrite_state(state, {}, unitfile::kFinalStateFile, spill)
                                               : state;
}

}  // namespace pleat::server

// Changes config.xml, keeping its comments and order.
#pragma once

#include <string>
#include <vector>

#include "pleat/client/config/editor.h"

namespace pleat::config {

/// What `config` becomes, text and all; nothing is written. An option that is set also loses its flag or
/// variable. `automatic` are the slots that were made from the devices: an edit of any slot first declares
/// them. Throws an Error that says which edit is wrong.
Config apply_edits(const Config& config, const std::vector<Edit>& edits, Reach from,
                   const std::vector<SlotConfig>& automatic = {});

/// Writes the text to its home atomically, unless it is already there, after copying the old file into
/// config-rotate-dir. The file keeps its owner and mode, unless all could then read a secret, and a link to
/// it stays a link. Returns whether it wrote.
bool save_config(const Config& config);

/// Makes those of its files private that hold a secret and that every user could read. Returns a warning for
/// each that belongs to someone else.
std::vector<std::string> protect_secrets(const Config& config);

/// apply_edits and save_config, for a program with no daemon. Get `config` from load_config(). A running
/// daemon notices the change.
Config edit_file(const Config& config, const std::vector<Edit>& edits);

}  // namespace pleat::config

// The copies of config.xml that are kept when it is saved over.
#pragma once

#include "pleat/client/config/config.h"

namespace pleat::config {

/// Before `config` replaces `old_text`. If that ends the leaving of a lab, no copy that holds the lab's
/// passkey or project key is made or stays.
void keep_old_copy(const Config& config, const std::string& old_text);

}  // namespace pleat::config

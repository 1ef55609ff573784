// What FAHClient 8 keeps in its client.db.
#pragma once

#include <map>
#include <string>

#include "pleat/base/files.h"

namespace pleat::store {

/// The options that were set through its web page, by name. They win over its config.xml. The file is only
/// read.
std::map<std::string, std::string> read_fahclient_options(const fs::path& database);

}  // namespace pleat::store

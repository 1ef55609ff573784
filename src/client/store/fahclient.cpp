#include "pleat/client/store/fahclient.h"

#include <SQLiteCpp/Database.h>

#include "pleat/base/error.h"

namespace pleat::store {

std::map<std::string, std::string> read_fahclient_options(const fs::path& database) {
  try {
    const SQLite::Database file(database.string(), SQLite::OPEN_READONLY);
    SQLite::Statement options(
        file,
        "SELECT option.key, option.value FROM config, json_each(config.value) AS option "
        "WHERE config.name = 'config'");
    std::map<std::string, std::string> found;
    while (options.executeStep()) {
      found[options.getColumn(0).getString()] = options.getColumn(1).getString();
    }
    return found;
  } catch (const SQLite::Exception& error) {
    throw Error("cannot read {}: {}. Stop FAHClient and try again, or use pleatctl set", database.string(),
                error.what());
  }
}

}  // namespace pleat::store

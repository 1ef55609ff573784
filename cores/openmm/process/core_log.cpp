#include "core_log.h"

#include <cstdio>
#include <utility>

#include "pleat/base/clock.h"
#include "pleat/base/text.h"
#include "pleat/contracts/coreapi/launch.h"
#include "pleat/contracts/unitfile/result.h"

namespace pleat::core {

void CoreLog::open(const fs::path& unit_folder) {
  worker_.post([this, unit_folder] {
    folder_ = unit_folder;
    make_directories(folder_ / kWorkFolder);
    science_.emplace(folder_ / kWorkFolder / unitfile::kScienceLogFile);
    log_.emplace(folder_ / coreapi::kLogFile);
  });
  flush();
}

void CoreLog::write(std::string_view text, Audience audience, bool is_last) {
  worker_.post([this, line = printable(text) + "\n", audience, is_last, time = wall_now()] {
    if (std::exchange(ended_, ended_ || is_last)) {
      return;
    }
    if (!log_) {
      std::fputs(line.c_str(), stderr);
      return;
    }
    if (audience == Audience::kEveryone) {
      log_->write(line);
    }
    science_->write(format_iso(time) + " " + line);
  });
}

void CoreLog::set_percent(int percent) {
  latest_percent_ = percent;
  worker_.post([this, percent] {
    if (percent != latest_percent_) {
      return;
    }
    const coreapi::UnitInfo info{coreapi::kOpenMmCoreType, 100, static_cast<std::uint32_t>(percent)};
    show_to_monitors(folder_ / coreapi::kInfoFile, coreapi::encode(info));
  });
}

void replace_file(const fs::path& path, std::string_view bytes) {
  const fs::path draft = path.string() + ".tmp";
  {
    OutputFile file(draft);
    file.truncate(0);
    file.write(bytes);
  }
  rename_file(draft, path);
}

void show_to_monitors(const fs::path& path, std::string_view bytes) {
  try {
    replace_file(path, bytes);
  } catch (const SystemError& error) {
    if (!error.in_use() && error.code() != EACCES) {
      throw;
    }
  }
}

}  // namespace pleat::core

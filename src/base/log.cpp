#include "pleat/base/log.h"

#include <algorithm>
#include <mutex>
#include <optional>
#include <vector>

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "pleat/base/clock.h"
#include "pleat/base/error.h"
#include "pleat/base/files.h"
#include "pleat/base/text.h"

namespace pleat::log {
namespace {

std::string started_line() {
  const std::string stars(23, '*');
  return fmt::format("{0} Log Started {1} {0}\n", stars, format_iso(wall_now()));
}

/// Rotates as FAHClient does, into logs/log-YYYYMMDD-HHMMSS.txt, and also by size.
class RotatingFile : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit RotatingFile(Options options) : options_(std::move(options)) {
    try {
      start();
    } catch (const SystemError& error) {
      if (!error.disk_full()) {
        throw;
      }
    }
  }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    try {
      if (!file_ || file_->size() >= options_.max_bytes) {
        start();
      }
      file_->write(cut_short_ ? "\n" : "");
      file_->write({line.data(), line.size()});
      cut_short_ = false;
    } catch (const SystemError&) {
      // A full disk loses log lines, not work; the status still gives the reason.
      cut_short_ = true;
    }
  }

  void flush_() override {}

  void start() {
    file_.reset();
    if (fs::exists(options_.file) && !fs::is_empty(options_.file)) {
      archive();
    }
    file_.emplace(options_.file);
    file_->write(started_line());
  }

  void archive() const {
    make_directories(options_.rotate_directory);
    const std::string prefix = options_.file.stem().string() + "-";
    const auto name_at = [&](WallTime time) {
      return options_.rotate_directory /
             (prefix + format_time(time, "%Y%m%d-%H%M%S") + options_.file.extension().string());
    };
    WallTime time = wall_now();
    while (fs::exists(name_at(time))) {
      time += std::chrono::seconds(1);
    }
    rename_durably(options_.file, name_at(time));

    std::vector<std::pair<fs::file_time_type, fs::path>> old;
    for (const fs::directory_entry& entry : fs::directory_iterator(options_.rotate_directory)) {
      const std::string name = entry.path().filename();
      if (name.starts_with(prefix) && name.size() == name_at(time).filename().native().size()) {
        old.emplace_back(entry.last_write_time(), entry.path());
      }
    }
    std::sort(old.rbegin(), old.rend());
    for (std::size_t i = options_.rotate_max; i > 0 && i < old.size(); ++i) {
      remove_tree(old[i].second);
    }
  }

  Options options_;
  std::optional<OutputFile> file_;
  bool cut_short_ = false;
};

std::shared_ptr<spdlog::logger> make_logger(std::vector<spdlog::sink_ptr> sinks) {
  auto logger = std::make_shared<spdlog::logger>("", sinks.begin(), sinks.end());
  logger->set_pattern("%H:%M:%S:%v", spdlog::pattern_time_type::utc);
  return logger;
}

struct Destination {
  std::mutex mutex;
  std::shared_ptr<spdlog::logger> logger = make_logger({std::make_shared<spdlog::sinks::stderr_sink_mt>()});
  Level level = Level::kInfo;
};

Destination& destination() {
  static Destination instance;
  return instance;
}

}  // namespace

void open(const Options& options) {
  std::vector<spdlog::sink_ptr> sinks;
  if (!options.file.empty()) {
    sinks.push_back(std::make_shared<RotatingFile>(options));
  }
  if (options.to_screen) {
    sinks.push_back(std::make_shared<spdlog::sinks::stdout_sink_mt>());
  }
  Destination& current = destination();
  const std::lock_guard lock(current.mutex);
  current.logger = make_logger(std::move(sinks));
  current.level = options.level;
}

void write(Level level, std::string_view text) {
  const char* label = level == Level::kError ? "ERROR:" : level == Level::kWarning ? "WARNING:" : "";
  Destination& current = destination();
  const std::lock_guard lock(current.mutex);
  if (level >= current.level) {
    current.logger->log(spdlog::level::info, spdlog::string_view_t(label + printable(text)));
  }
}

}  // namespace pleat::log

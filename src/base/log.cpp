#include "pleat/base/log.h"

#include <cstdlib>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include <spdlog/details/null_mutex.h>
#include <spdlog/logger.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/ansicolor_sink.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "pleat/base/clock.h"
#include "pleat/base/environment.h"
#include "pleat/base/error.h"
#include "pleat/base/files.h"
#include "pleat/base/log_context.h"
#include "pleat/base/log_feed.h"
#include "pleat/base/log_line.h"
#include "pleat/base/rotation.h"

namespace pleat::log {
namespace {

using Subscribers = std::list<std::function<void(const Entry&)>>;

/// Rotates at the start as FAHClient does, and also by size. The Destination's mutex guards it.
class RotatingFile : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 public:
  RotatingFile(Options options, const Subscribers& subscribers)
      : options_(std::move(options)), subscribers_(subscribers) {
    try {
      start();
    } catch (const SystemError& error) {
      if (!error.disk_full()) {
        throw Error("{}. Set log and log-rotate-dir to places that can be written, on one file system",
                    error.what());
      }
    }
  }

  const Options& options() const { return options_; }
  void adjust(const Options& options) { options_ = options; }
  std::uint64_t size() const { return file_ ? file_->size() : 0; }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    try {
      if (!file_ || (options_.rotate && file_->size() >= options_.max_bytes && mono_now() >= next_move_)) {
        start_again();
      }
      if (options_.date_bar_seconds > 0 &&
          wall_now() >= dated_ + std::chrono::seconds(options_.date_bar_seconds)) {
        put(bar(format_time(wall_now(), "Date: %Y-%m-%d")));
      }
      remember({line.data(), line.size()});
      put({line.data(), line.size()});
    } catch (const SystemError&) {
      // A full disk loses log lines, not work; the status still gives the reason.
      cut_short_ = file_.has_value();
    }
  }

  void flush_() override {}

  void put(std::string_view line, bool begins_file = false) {
    file_->write(cut_short_ ? "\n" : "");
    file_->write(line);
    cut_short_ = false;
    for (const auto& subscriber : subscribers_) {
      subscriber({line, begins_file});
    }
  }

  std::string bar(const std::string& title) {
    dated_ = wall_now();
    return fmt::format("{:*^80}{}", " " + title + " ", options_.crlf ? "\r\n" : "\n");
  }

  bool has_text() const {
    std::error_code absent;
    return fs::file_size(options_.file, absent) > 0 && !absent;
  }

  /// False while a monitor holds the file, as it can on Windows. Finding that out takes seconds.
  bool move_away() {
    try {
      rename_durably(options_.file, next_version(options_.file, options_.rotate_directory));
      return true;
    } catch (const SystemError& error) {
      if (!error.in_use()) {
        throw;
      }
      next_move_ = mono_now() + std::chrono::hours(1);
      return false;
    }
  }

  /// False if the open file has to go on.
  bool start() {
    const bool is_due = options_.rotate && has_text();
    const bool was_moved = is_due && move_away();
    if (file_ && is_due && !was_moved) {
      return false;
    }
    make_directories(options_.file.parent_path().empty() ? "." : options_.file.parent_path());
    file_.reset();
    file_.emplace(options_.file);
    if (options_.truncate && has_text()) {
      file_->truncate(0);
    }
    cut_short_ = false;
    put(bar("Log Started " + format_iso(wall_now())), true);
    if (was_moved) {
      prune_versions(options_.file, options_.rotate_directory, options_.rotate_max);
    }
    return true;
  }

  void start_again() {
    try {
      if (!start()) {
        return;
      }
    } catch (const SystemError&) {
      // A log that cannot be moved away is better long than silent.
      if (!file_) {
        throw;
      }
      return;
    }
    for (const auto& [unit, lines] : openings_) {
      for (const std::string& line : lines) {
        put(line);
      }
    }
  }

  /// Monitors read only the current file, and tie frames to a unit by the lines with which its core began.
  void remember(std::string_view text) {
    const Line line = parse_line(text);
    if (!line.unit) {
      return;
    }
    if (!line.from_core && trim_end(line.text) == "Starting") {
      openings_[*line.unit] = {std::string(text)};
    } else if (!line.from_core && line.text.starts_with("Cleaning up")) {
      openings_.erase(*line.unit);
    } else if (line.from_core && openings_[*line.unit].size() < kMaxOpeningLines &&
               (line.text.starts_with("Project:") || line.text.starts_with("Version") ||
                line.text.starts_with("  Using "))) {
      openings_[*line.unit].emplace_back(text);
    }
  }

  static std::string_view trim_end(std::string_view text) {
    return text.substr(0, text.find_first_of("\r\n"));
  }

  static constexpr std::size_t kMaxOpeningLines = 6;

  Options options_;
  const Subscribers& subscribers_;
  std::optional<OutputFile> file_;
  WallTime dated_;
  MonoTime next_move_;
  std::map<int, std::vector<std::string>> openings_;
  bool cut_short_ = false;
};

spdlog::sink_ptr make_screen(bool color) {
  const bool wanted = color && variable("NO_COLOR").empty();
  auto screen = std::make_shared<spdlog::sinks::ansicolor_stdout_sink_st>(
      wanted ? spdlog::color_mode::automatic : spdlog::color_mode::never);
  screen->set_color(spdlog::level::info, "");
  screen->set_color(spdlog::level::warn, "\033[93m");
  screen->set_color(spdlog::level::err, "\033[91m");
  return screen;
}

std::shared_ptr<spdlog::logger> make_logger(std::vector<spdlog::sink_ptr> sinks, const Options& options) {
  auto logger = std::make_shared<spdlog::logger>("", sinks.begin(), sinks.end());
  logger->set_formatter(std::make_unique<spdlog::pattern_formatter>(
      fmt::format("%^{}{}%v%$", options.date ? "%Y-%m-%d:" : "", options.time ? "%H:%M:%S:" : ""),
      spdlog::pattern_time_type::utc, options.crlf ? "\r\n" : "\n"));
  return logger;
}

struct Destination {
  std::mutex mutex;
  Subscribers subscribers;
  std::shared_ptr<RotatingFile> file;
  std::shared_ptr<spdlog::logger> logger =
      make_logger({std::make_shared<spdlog::sinks::stderr_sink_mt>()}, {});
  Level level = Level::kInfo;
};

Destination& destination() {
  static Destination instance;
  return instance;
}

const std::string*& thread_prefix() {
  thread_local const std::string* text = nullptr;
  return text;
}

}  // namespace

void add_dates() {
  Destination& current = destination();
  const std::lock_guard lock(current.mutex);
  current.logger = make_logger({std::make_shared<spdlog::sinks::stderr_sink_mt>()}, {.date = true});
}

Prefix::Prefix(const std::string& text) : outer_(std::exchange(thread_prefix(), &text)) {}

Prefix::~Prefix() {
  thread_prefix() = outer_;
}

bool Throttle::admits(const std::string& topic, MonoTime now) {
  const std::lock_guard lock(mutex_);
  if (now >= period_end_) {
    topics_.clear();
    period_end_ = now + period_;
  }
  return topics_.size() < most_topics_ && topics_.insert(topic).second;
}

void open(const Options& options) {
  Destination& current = destination();
  const std::lock_guard lock(current.mutex);
  if (current.file && current.file->options().file == options.file) {
    current.file->adjust(options);
  } else {
    current.file =
        options.file.empty() ? nullptr : std::make_shared<RotatingFile>(options, current.subscribers);
  }
  std::vector<spdlog::sink_ptr> sinks;
  if (current.file) {
    sinks.push_back(current.file);
  }
  if (options.to_screen) {
    sinks.push_back(make_screen(options.color));
  }
  current.logger = make_logger(std::move(sinks), options);
  current.level = options.level;
}

fs::path file() {
  Destination& current = destination();
  const std::lock_guard lock(current.mutex);
  return current.file ? current.file->options().file : fs::path();
}

Subscription subscribe(std::function<void(const Entry&)> on_entry) {
  Destination& current = destination();
  const std::lock_guard lock(current.mutex);
  const std::uint64_t backlog = current.file ? current.file->size() : 0;
  const auto place = current.subscribers.insert(current.subscribers.end(), std::move(on_entry));
  return {backlog, std::shared_ptr<void>(&*place, [&current, place](void*) {
            const std::lock_guard again(current.mutex);
            current.subscribers.erase(place);
          })};
}

void write(Level level, std::string_view text) {
  const auto [label, severity] = level == Level::kError     ? std::pair("ERROR:", spdlog::level::err)
                                 : level == Level::kWarning ? std::pair("WARNING:", spdlog::level::warn)
                                                            : std::pair("", spdlog::level::info);
  Destination& current = destination();
  const std::lock_guard lock(current.mutex);
  if (level >= current.level) {
    const std::string prefix = thread_prefix() != nullptr ? *thread_prefix() : "";
    current.logger->log(severity, spdlog::string_view_t(label + prefix + defuse(text)));
  }
}

}  // namespace pleat::log

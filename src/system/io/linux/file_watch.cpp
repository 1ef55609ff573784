#include "pleat/system/io/file_watch.h"

#include <cstring>
#include <map>
#include <optional>
#include <set>

#include <sys/inotify.h>

#include "pleat/base/error.h"

namespace pleat::io {
namespace {

constexpr std::uint32_t kSaves =
    IN_CLOSE_WRITE | IN_MOVED_TO | IN_MOVED_FROM | IN_CREATE | IN_DELETE | IN_ATTRIB;

}  // namespace

struct FileWatch::State {
  State(EventLoop& own_loop, std::function<void()> on_change)
      : loop(own_loop), settle(own_loop, std::move(on_change)) {}

  void watch(const std::vector<fs::path>& files);
  void on_events(std::string_view bytes);

  EventLoop& loop;
  Timer settle;
  int inotify = -1;
  std::optional<Stream> events;
  /// The names that matter in each watched folder. An empty name stands for all.
  std::map<int, std::set<std::string>> names;
};

FileWatch::FileWatch(EventLoop& loop, std::function<void()> on_change)
    : state_(std::make_unique<State>(loop, std::move(on_change))) {}

FileWatch::~FileWatch() = default;

void FileWatch::watch(const std::vector<fs::path>& files) {
  state_->watch(files);
}

void FileWatch::State::watch(const std::vector<fs::path>& files) {
  if (!events) {
    OsHandle fd(inotify_init1(IN_CLOEXEC));
    if (!fd) {
      throw_errno("cannot watch files");
    }
    inotify = fd.get();
    events.emplace(
        loop, std::move(fd), [this](std::string_view bytes) { on_events(bytes); }, [] {});
  }
  const std::map<int, std::set<std::string>> before = std::exchange(names, {});
  std::optional<SystemError> failure;
  const auto add = [&](const fs::path& folder, const std::string& name) {
    const int id = inotify_add_watch(inotify, folder.c_str(), kSaves);
    if (id >= 0) {
      names[id].insert(name);
    } else if (errno != ENOENT) {
      const int code = errno;
      failure.emplace(code, "cannot watch " + folder.string());
    }
  };
  for (const fs::path& file : files) {
    std::error_code error;
    // Kubernetes changes a file by swapping another link, through which the file's own link leads.
    add(file.parent_path(), fs::is_symlink(file, error) ? "" : file.filename());
    if (const fs::path target = fs::canonical(file, error); !error) {
      add(target.parent_path(), target.filename());
    }
  }
  for (const auto& [id, unused] : before) {
    if (!names.contains(id)) {
      inotify_rm_watch(inotify, id);
    }
  }
  if (failure) {
    throw SystemError(*failure);
  }
}

void FileWatch::State::on_events(std::string_view bytes) {
  inotify_event event{};
  while (bytes.size() >= sizeof event) {
    std::memcpy(&event, bytes.data(), sizeof event);
    const std::string_view padded = bytes.substr(sizeof event, event.len);
    const auto folder = names.find(event.wd);
    if ((event.mask & IN_Q_OVERFLOW) != 0 ||
        (folder != names.end() &&
         (folder->second.contains("") ||
          folder->second.contains(std::string(padded.substr(0, padded.find('\0'))))))) {
      settle.set(mono_now() + kSettleTime);
    }
    bytes.remove_prefix(sizeof event + padded.size());
  }
}

}  // namespace pleat::io

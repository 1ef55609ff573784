#include "pleat/system/io/file_watch.h"

#include <cstring>

#include <sys/inotify.h>

#include "pleat/base/error.h"

namespace pleat::io {
namespace {

/// An editor may rename the old file away before it writes the new one.
constexpr Duration kSettleTime{200};
constexpr std::uint32_t kSaves =
    IN_CLOSE_WRITE | IN_MOVED_TO | IN_MOVED_FROM | IN_CREATE | IN_DELETE | IN_ATTRIB;

}  // namespace

FileWatch::FileWatch(EventLoop& loop, std::function<void()> on_change)
    : loop_(loop), settle_(loop, std::move(on_change)) {}

void FileWatch::watch(const std::vector<fs::path>& files) {
  if (!events_) {
    OsHandle fd(inotify_init1(IN_CLOEXEC));
    if (!fd) {
      throw_errno("cannot watch files");
    }
    inotify_ = fd.get();
    events_.emplace(
        loop_, std::move(fd), [this](std::string_view bytes) { on_events(bytes); }, [] {});
  }
  const std::map<int, std::set<std::string>> before = std::exchange(names_, {});
  std::optional<SystemError> failure;
  const auto add = [&](const fs::path& folder, const std::string& name) {
    const int id = inotify_add_watch(inotify_, folder.c_str(), kSaves);
    if (id >= 0) {
      names_[id].insert(name);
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
  for (const auto& [id, names] : before) {
    if (!names_.contains(id)) {
      inotify_rm_watch(inotify_, id);
    }
  }
  if (failure) {
    throw SystemError(*failure);
  }
}

void FileWatch::on_events(std::string_view bytes) {
  inotify_event event{};
  while (bytes.size() >= sizeof event) {
    std::memcpy(&event, bytes.data(), sizeof event);
    const std::string_view padded = bytes.substr(sizeof event, event.len);
    const auto folder = names_.find(event.wd);
    if ((event.mask & IN_Q_OVERFLOW) != 0 ||
        (folder != names_.end() &&
         (folder->second.contains("") ||
          folder->second.contains(std::string(padded.substr(0, padded.find('\0'))))))) {
      settle_.set(mono_now() + kSettleTime);
    }
    bytes.remove_prefix(sizeof event + padded.size());
  }
}

}  // namespace pleat::io

#include "pleat/system/io/file_watch.h"

#include <array>
#include <map>
#include <set>

#include "signal_wait.h"

namespace pleat::io {
namespace {

std::wstring folded(std::wstring name) {
  CharUpperBuffW(name.data(), name.size());
  return name;
}

struct FolderWatch : std::enable_shared_from_this<FolderWatch> {
  FolderWatch(asio::io_context& context, OsHandle own_folder, std::function<void()> callback)
      : folder(std::move(own_folder)), changed(make_wait(context, event)), on_change(std::move(callback)) {}
  FolderWatch(const FolderWatch&) = delete;
  FolderWatch& operator=(const FolderWatch&) = delete;

  ~FolderWatch() {
    if (DWORD unused = 0; open) {
      CancelIoEx(windows::raw(folder), &overlapped);
      GetOverlappedResult(windows::raw(folder), &overlapped, &unused, TRUE);
    }
  }

  void start() {
    overlapped = {.hEvent = windows::raw(event)};
    open = ReadDirectoryChangesW(
               windows::raw(folder), records.data(), sizeof records, FALSE,
               FILE_NOTIFY_CHANGE_FILE_NAME | FILE_NOTIFY_CHANGE_LAST_WRITE | FILE_NOTIFY_CHANGE_SIZE,
               nullptr, &overlapped, nullptr) != 0;
    if (open) {
      changed.async_wait(resume(*this, &FolderWatch::read));
    }
  }

  void read() {
    DWORD size = 0;
    open = GetOverlappedResult(windows::raw(folder), &overlapped, &size, TRUE) != 0 ||
           GetLastError() == ERROR_NOTIFY_ENUM_DIR;
    // With none, there were too many to list.
    bool matters = size == 0;
    for (const char* place = records.data(); size > 0;) {
      const auto& record = *reinterpret_cast<const FILE_NOTIFY_INFORMATION*>(place);
      matters = matters || names.contains(folded({record.FileName, record.FileNameLength / sizeof(wchar_t)}));
      size = record.NextEntryOffset;
      place += size;
    }
    if (open) {
      start();
    }
    if (matters) {
      on_change();
    }
  }

  OsHandle folder;
  OsHandle event = windows::make_event();
  SignalWait changed;
  std::function<void()> on_change;
  std::set<std::wstring> names;
  OVERLAPPED overlapped{};
  alignas(DWORD) std::array<char, 8 << 10> records{};
  bool open = false;
};

}  // namespace

struct FileWatch::State {
  asio::io_context& context;
  Timer settle;
  std::map<fs::path, std::shared_ptr<FolderWatch>> folders;
};

FileWatch::FileWatch(EventLoop& loop, std::function<void()> on_change)
    : state_(new State{loop.state_->context, Timer(loop, std::move(on_change))}) {}

FileWatch::~FileWatch() = default;

void FileWatch::watch(const std::vector<fs::path>& files) {
  // A folder that stays in the list is watched without a gap.
  auto before = std::exchange(state_->folders, {});
  std::optional<SystemError> failure;
  for (const fs::path& file : files) {
    const fs::path folder = file.parent_path();
    std::shared_ptr<FolderWatch>& watch = before[folder];
    if (!watch || !watch->open) {
      watch =
          std::make_shared<FolderWatch>(state_->context,
                                        windows::open_file(folder, FILE_LIST_DIRECTORY, OPEN_EXISTING,
                                                           FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OVERLAPPED),
                                        [this] { state_->settle.set(mono_now() + kSettleTime); });
      watch->start();
      const DWORD code = GetLastError();
      if (std::error_code absent; !watch->open && fs::exists(folder, absent)) {
        failure.emplace(windows::to_error(code), "cannot watch " + folder.string());
      }
    }
    watch->names.insert(folded(file.filename()));
    state_->folders[folder] = watch;
  }
  if (failure) {
    throw SystemError(*failure);
  }
}

}  // namespace pleat::io

#include "pleat/host/desktop/programs.h"

#include <map>

#include "pleat/base/text.h"
#include "pleat/system/windows/api.h"
// These need windows.h.
#include <shlwapi.h>
#include <tlhelp32.h>

namespace pleat::host {
namespace {

constexpr int kMostGenerations = 64;

struct Running {
  DWORD parent = 0;
  std::wstring name;
};

using Processes = std::map<DWORD, Running>;

Processes list_processes() {
  const OsHandle snapshot = windows::own(CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0));
  Processes processes;
  PROCESSENTRY32W entry{sizeof entry};
  for (BOOL more = Process32FirstW(windows::raw(snapshot), &entry); more != 0;
       more = Process32NextW(windows::raw(snapshot), &entry)) {
    processes[entry.th32ProcessID] = {entry.th32ParentProcessID, entry.szExeFile};
  }
  return processes;
}

bool is_below(const Processes& processes, DWORD pid, DWORD ancestor) {
  for (int generation = 0; pid != ancestor && processes.contains(pid) && generation < kMostGenerations;
       ++generation) {
    pid = processes.at(pid).parent;
  }
  return pid == ancestor;
}

}  // namespace

bool descends_from(int pid, int ancestor, const fs::path& /*proc*/) {
  return is_below(list_processes(), pid, ancestor);
}

std::set<std::string> find_running(const std::set<std::string>& names, const fs::path& /*proc*/) {
  const Processes processes = list_processes();
  std::set<std::string> running;
  for (const std::string& name : names) {
    const std::wstring pattern = windows::widen(name + (to_lower(name).ends_with(".exe") ? "" : ".exe"));
    for (const auto& [pid, process] : processes) {
      if (PathMatchSpecW(process.name.c_str(), pattern.c_str()) != 0 &&
          !is_below(processes, pid, GetCurrentProcessId())) {
        running.insert(name);
      }
    }
  }
  return running;
}

}  // namespace pleat::host

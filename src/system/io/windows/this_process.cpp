#include "pleat/system/io/this_process.h"

#include <array>
#include <bit>
#include <random>

#include <fcntl.h>
#include <io.h>

#include "pleat/system/windows/api.h"

namespace pleat::io {

Environment current_environment() {
  const std::unique_ptr<wchar_t, decltype(&FreeEnvironmentStringsW)> block(GetEnvironmentStringsW(),
                                                                           FreeEnvironmentStringsW);
  Environment environment;
  for (std::wstring_view entry = block.get(); !entry.empty(); entry = entry.data() + entry.size() + 1) {
    // Those with no name hold each drive's working folder.
    if (const std::size_t equals = entry.find(L'='); equals != 0 && equals != std::wstring_view::npos) {
      std::wstring name(entry.substr(0, equals));
      CharUpperBuffW(name.data(), name.size());
      environment.emplace(windows::narrow(name), windows::narrow(entry.substr(equals + 1)));
    }
  }
  return environment;
}

void set_variable(const std::string& name, const std::string& value) {
  _putenv_s(name.c_str(), value.c_str());
}

int process_id() {
  return static_cast<int>(GetCurrentProcessId());
}

std::string host_name() {
  std::array<wchar_t, 256> name{};
  DWORD size = name.size();
  return GetComputerNameExW(ComputerNameDnsHostname, name.data(), &size) != 0 ? windows::narrow(name.data())
                                                                              : "localhost";
}

int allowed_cpus() {
  DWORD_PTR allowed = 0;
  DWORD_PTR all = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all);
  // There is no mask for a process that runs on several groups of processors.
  return allowed != 0 ? std::popcount(allowed)
                      : static_cast<int>(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS));
}

std::filesystem::path own_executable() {
  std::wstring path(UNICODE_STRING_MAX_CHARS, L'\0');
  path.resize(GetModuleFileNameW(nullptr, path.data(), path.size()));
  return path;
}

/// Windows lets nobody replace a program that runs.
std::filesystem::path same_program() {
  return own_executable();
}

// Windows sends no signal for a failed write and has no hang-up to ignore, and no program of Pleat's asks for
// its error reporting.
void survive_failed_writes() {}
void outlive_terminal() {}
void forgo_crash_dumps() {}

std::FILE* reserve_standard_output() {
  const int copy = _dup(_fileno(stdout));
  return copy >= 0 && _setmode(copy, _O_BINARY) >= 0 && _dup2(_fileno(stderr), _fileno(stdout)) == 0
             ? _fdopen(copy, "wb")
             : nullptr;
}

void trim_heap() {
  HeapCompact(GetProcessHeap(), 0);
}

/// A temporary file stays in the cache for as long as there is room.
MemoryFile::MemoryFile() {
  std::random_device entropy;
  path_ = fs::temp_directory_path() / fmt::format("pleat-{:08x}{:08x}", entropy(), entropy());
  if (!windows::open_file(path_, GENERIC_WRITE, CREATE_NEW, FILE_ATTRIBUTE_TEMPORARY)) {
    windows::throw_last_error("cannot make {}", path_.string());
  }
}

MemoryFile::~MemoryFile() {
  DeleteFileW(path_.c_str());
}

}  // namespace pleat::io

// What a program asks about, and changes in, its own process.
#pragma once

#include <cstdio>
#include <filesystem>
#include <map>
#include <string>

#include "pleat/base/files.h"

namespace pleat::io {

using Environment = std::map<std::string, std::string>;

/// On Windows, where case does not matter, the names are in capitals.
Environment current_environment();
/// Empty if it is not set.
inline std::string variable(const Environment& environment, const std::string& name) {
  const auto found = environment.find(name);
  return found != environment.end() ? found->second : "";
}

/// Before any thread starts.
void set_variable(const std::string& name, const std::string& value);

int process_id();
std::string host_name();
/// How many processors it may run on.
int allowed_cpus();
/// The file that this process runs.
std::filesystem::path own_executable();
/// A path that starts this same program, even once an upgrade has replaced its file.
std::filesystem::path same_program();

/// From now on a write that nobody will read, or that passes a limit on a file's size, only fails.
void survive_failed_writes();
void outlive_terminal();
void forgo_crash_dumps();
/// From now on only this stream leads to the standard output, and whatever else is printed goes with the
/// errors. Null if that fails.
std::FILE* reserve_standard_output();
/// Returns the limit that it then has.
std::uint64_t raise_open_file_limit();
/// Returns the free heap to the system.
void trim_heap();

/// For libraries that write only to a named file.
class MemoryFile {
 public:
  MemoryFile();
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile();

  const fs::path& path() const { return path_; }

 private:
  OsHandle fd_;
  fs::path path_;
};

}  // namespace pleat::io

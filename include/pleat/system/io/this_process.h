// What a program asks about, and changes in, its own process.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "pleat/base/files.h"

namespace pleat::io {

using Environment = std::map<std::string, std::string>;

Environment current_environment();
/// Empty if it is not set.
std::string variable(const Environment& environment, const std::string& name);

/// Before any thread starts.
void set_variable(const std::string& name, const std::string& value);

int process_id();
std::string host_name();
/// How many processors it may run on.
int allowed_cpus();
/// The file that this process runs.
std::filesystem::path own_executable();

/// From now on a write that nobody will read, or that passes a limit on a file's size, only fails.
void survive_failed_writes();
void outlive_terminal();
/// Returns the limit that it then has.
std::uint64_t raise_open_file_limit();
/// Returns the free heap to the system.
void trim_heap();

/// For libraries that write only to a named file.
class MemoryFile {
 public:
  MemoryFile();
  fs::path path() const;

 private:
  OsHandle fd_;
};

}  // namespace pleat::io

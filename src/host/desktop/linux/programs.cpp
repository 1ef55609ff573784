#include "pleat/host/desktop/programs.h"

#include <algorithm>
#include <array>

#include <fnmatch.h>
#include <unistd.h>

#include "pleat/base/text.h"

#include "gpus/findings.h"

namespace pleat::host {
namespace {

/// The kernel cuts a process's name to this.
constexpr std::size_t kShortNameBytes = 15;
constexpr int kMostGenerations = 64;

/// Programs whose first operand is what a person would say is running.
constexpr std::array kRunners{"wine", "wine64", "wine*-preloader", "python*", "sh",    "bash",
                              "dash", "mono",   "dotnet",          "java",    "box64", "box86"};

/// Wine shows a Windows path in place of the program's.
std::string plain_name(std::string_view path) {
  const std::string name = to_lower(path.substr(path.find_last_of("/\\") + 1));
  return name.substr(0, name.size() - (name.ends_with(".exe") ? 4 : 0));
}

bool matches(const std::string& pattern, const std::string& name) {
  return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

std::vector<std::string> names_of(const fs::path& process) {
  const std::vector<std::string> words = split(read_attribute(process / "cmdline"), {"\0", 1});
  if (words.empty()) {
    return {};  // A kernel thread, or a process that has ended.
  }
  std::vector<std::string> names;
  for (const std::string& word : words) {
    if (!names.empty() && word.starts_with('-')) {
      continue;
    }
    names.push_back(plain_name(word));
    if (std::ranges::none_of(kRunners, [&](const char* runner) { return matches(runner, names.back()); })) {
      break;
    }
  }
  if (const std::string name = read_attribute(process / "comm"); name.size() < kShortNameBytes) {
    names.push_back(plain_name(name));
  }
  std::error_code forbidden;
  if (const fs::path file = fs::read_symlink(process / "exe", forbidden); !forbidden) {
    names.push_back(plain_name(file.string()));
  }
  return names;
}

}  // namespace

bool descends_from(int pid, int ancestor, const fs::path& proc) {
  for (int generation = 0; pid > 0 && pid != ancestor && generation < kMostGenerations; ++generation) {
    // "PID (NAME) STATE PARENT ...", where the name may hold anything.
    const std::string stat = read_attribute(proc / std::to_string(pid) / "stat");
    const std::vector<std::string> fields = split(stat.substr(stat.rfind(')') + 1));
    pid = fields.size() > 1 ? parse_number<int>(fields[1]).value_or(0) : 0;
  }
  return pid == ancestor;
}

std::set<std::string> find_running(const std::set<std::string>& names, const fs::path& proc) {
  std::set<std::string> running;
  for (const std::string& entry : names_in(proc)) {
    const std::optional<int> pid = parse_number<int>(entry);
    for (const std::string& own : pid ? names_of(proc / entry) : std::vector<std::string>{}) {
      for (const std::string& name : names) {
        if (matches(plain_name(name), own) && !descends_from(*pid, getpid(), proc)) {
          running.insert(name);
        }
      }
    }
  }
  return running;
}

}  // namespace pleat::host

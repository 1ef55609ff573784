// The other programs on this machine.
#pragma once

#include <filesystem>
#include <set>
#include <string>

namespace pleat::host {

/// Those of `names` that some process answers to, other than this one and its descendants. A name ignores
/// letter case and ".exe", and may hold * and ?. Under Wine, Proton or an interpreter, a process also answers
/// to the name of what it runs. It can block on a process that is stuck in the kernel.
std::set<std::string> find_running(const std::set<std::string>& names,
                                   const std::filesystem::path& proc = "/proc");

/// Whether `pid` is `ancestor`, or was started by it however indirectly.
bool descends_from(int pid, int ancestor, const std::filesystem::path& proc = "/proc");

}  // namespace pleat::host

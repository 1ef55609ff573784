#include "pleat/system/io/idle_memory.h"

#include <cstdio>

#include <malloc.h>
#include <sys/mman.h>

#include "pleat/base/error.h"
#include "pleat/base/files.h"
#include "pleat/base/text.h"

namespace pleat::io {
namespace {

struct Mapping {
  char* start = nullptr;
  char* end = nullptr;
};

/// The read-only mappings of files that hold nothing of their own. One that the loader has relocated is
/// read-only too, but would lose its contents.
std::vector<Mapping> clean_mappings() {
  std::vector<Mapping> clean;
  Mapping last;
  for (const std::string& line : split(read_file("/proc/self/smaps"), "\n")) {
    const std::vector<std::string> words = split(line);
    if (words.size() >= 5 && !words[0].ends_with(':')) {
      const bool is_candidate = words[1].starts_with("r-") && words.size() > 5 && words[5].starts_with('/');
      if (!is_candidate || std::sscanf(line.c_str(), "%p-%p", reinterpret_cast<void**>(&last.start),
                                       reinterpret_cast<void**>(&last.end)) != 2) {
        last = {};
      }
    } else if (words.size() >= 2 && (words[0] == "Anonymous:" || words[0] == "Swap:") && words[1] != "0") {
      last = {};
    } else if (line.starts_with("VmFlags:") && last.start != nullptr) {
      clean.push_back(last);
    }
  }
  return clean;
}

}  // namespace

void release_idle_memory() {
  std::vector<Mapping> clean;
  try {
    clean = clean_mappings();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): without /proc, only the heap is returned.
  }
  malloc_trim(0);
  for (const Mapping& mapping : clean) {
    madvise(mapping.start, mapping.end - mapping.start, MADV_DONTNEED);
  }
}

}  // namespace pleat::io

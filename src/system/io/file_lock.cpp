#include "pleat/system/io/file_lock.h"

#include <fmt/core.h>

#include "pleat/base/text.h"

namespace pleat::io {

std::string FileLock::holder(const fs::path& path) {
  const std::optional<int> pid = parse_number<int>(trim(read_file(path)));
  return pid ? fmt::format("process {}", *pid) : "another process";
}

}  // namespace pleat::io

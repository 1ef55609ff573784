#include "pleat/system/io/file_time.h"

#include <sys/stat.h>

namespace pleat::io {

WallTime changed_at(const fs::path& file) {
  struct stat status {};
  return lstat(file.c_str(), &status) == 0 ? WallTime(std::chrono::seconds(status.st_ctime)) : wall_now();
}

}  // namespace pleat::io

#include "pleat/system/io/ownership.h"

#include <sys/stat.h>
#include <unistd.h>

namespace pleat::io {

void copy_owner(const fs::path& from, const fs::path& to) {
  struct stat status {};
  if (stat(from.c_str(), &status) == 0 && lchown(to.c_str(), status.st_uid, status.st_gid) != 0) {
    [[maybe_unused]] const int refused = lchown(to.c_str(), static_cast<uid_t>(-1), status.st_gid);
  }
}

bool belongs_to_root(const fs::path& file) {
  struct stat status {};
  return stat(file.c_str(), &status) == 0 && status.st_uid == 0;
}

}  // namespace pleat::io

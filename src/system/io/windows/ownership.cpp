#include "pleat/system/io/ownership.h"

#include "pleat/system/windows/security.h"

namespace pleat::io {

bool is_public(const fs::path& file) {
  std::error_code ignored;
  return fs::is_regular_file(file, ignored) && !windows::Security::for_owner_alone().has_label_of(file);
}

bool make_private(const fs::path& file) {
  return windows::Security::for_owner_alone().apply_to(file) == ERROR_SUCCESS;
}

// A program that is run as administrator is still the same account's, so no file needs to change hands.
void copy_owner(const fs::path& /*from*/, const fs::path& /*to*/) {}
void become_owner_of(const fs::path& /*file*/) {}

bool belongs_to_root(const fs::path& /*file*/) {
  return false;
}

bool is_held_by_root(const fs::path& /*file*/) {
  return false;
}

}  // namespace pleat::io

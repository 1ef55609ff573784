// Whose a file is, and who else may read it. Windows has no root, and there Pleat runs as the person who uses
// it.
#pragma once

#include "pleat/base/files.h"

namespace pleat::io {

/// So that what root saves still belongs to the service's user. Others may at most keep the group.
void copy_owner(const fs::path& from, const fs::path& to);
/// Whether every account may read it, or on Windows a confined core.
bool is_public(const fs::path& file);
/// As if it had been made with the mode 0600. False if that is refused.
bool make_private(const fs::path& file);
bool belongs_to_root(const fs::path& file);
/// Whether it is root's and this process may not change it.
bool is_held_by_root(const fs::path& file);
/// If this process is root's and the file is another user's, it becomes that user's for good. Before any
/// thread starts.
void become_owner_of(const fs::path& file);
/// The same, so that the files that it makes are that user's. But it can still read and write wherever root
/// can, and listen on any port. The programs that it starts cannot.
void write_as_owner_of(const fs::path& file);

}  // namespace pleat::io

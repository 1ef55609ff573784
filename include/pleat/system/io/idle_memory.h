#pragma once

namespace pleat::io {

/// Returns the free heap to the system, and unmaps the pages of programs and libraries, most of which only
/// start-up and transfers need. Those stay in the page cache until something else wants the room, and come
/// back on their next use.
void release_idle_memory();

}  // namespace pleat::io

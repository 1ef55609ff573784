#pragma once

namespace pleat::io {

/// Ends this process, and runs no destructor and no library's clean-up, which might wait for another thread.
[[noreturn]] void exit_at_once(int code);

}  // namespace pleat::io

// The terminal that a person reads.
#pragma once

#include <memory>
#include <optional>

#include "pleat/base/clock.h"
#include "pleat/base/files.h"

namespace pleat::io {

bool output_is_terminal();

/// The terminal's other screen, with keys read one by one. All is put back at the end.
class Screen {
 public:
  struct Size {
    std::size_t rows = 24;
    std::size_t columns = 80;
  };
  struct Input {
    /// The keyboard has gone, or the program was asked to stop.
    bool ended = false;
    bool socket_is_ready = false;
    std::optional<char> key;
  };

  Screen();
  ~Screen();

  static Size size();
  /// Until a key is pressed, `socket` has bytes, the window changes, or it is `time`.
  Input wait(const OsHandle* socket, MonoTime time);

 private:
  struct Before;
  std::unique_ptr<Before> before_;
};

}  // namespace pleat::io

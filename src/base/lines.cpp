#include "pleat/base/lines.h"

namespace pleat {

void LineSplitter::write(std::string_view bytes) {
  while (true) {
    const std::size_t end = bytes.find_first_of("\r\n");
    line_ += bytes.substr(0, end).substr(0, max_bytes_ - line_.size());
    if (end == std::string_view::npos) {
      return;
    }
    flush();
    bytes.remove_prefix(end + 1);
  }
}

void LineSplitter::flush() {
  if (!line_.empty()) {
    on_line_(std::exchange(line_, {}));
  }
}

}  // namespace pleat

#include "pleat/base/stream.h"

#include "pleat/base/error.h"
#include "pleat/base/text.h"

namespace pleat {

std::size_t StringSource::read(std::span<char> buffer) {
  const std::size_t count = bytes_.copy(buffer.data(), buffer.size(), position_);
  position_ += count;
  return count;
}

std::uint64_t copy_stream(Source& source, Sink& sink) {
  const Block block;
  std::uint64_t total = 0;
  for (std::string_view bytes; !(bytes = block.fill_from(source)).empty(); total += bytes.size()) {
    sink.write(bytes);
  }
  return total;
}

std::size_t read_fully(Source& source, std::span<char> buffer) {
  std::size_t total = 0;
  while (total < buffer.size()) {
    const std::size_t count = source.read(buffer.subspan(total));
    if (count == 0) {
      break;
    }
    total += count;
  }
  return total;
}

std::string read_all(Source& source, std::uint64_t limit, std::string_view what) {
  std::string all;
  FunctionSink sink([&](std::string_view bytes) {
    if (all.size() + bytes.size() > limit) {
      throw Error("{} is larger than the limit of {}", what, format_size(limit));
    }
    all += bytes;
  });
  copy_stream(source, sink);
  return all;
}

}  // namespace pleat

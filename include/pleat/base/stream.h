// The two interfaces through which payloads flow, so that none is held whole in memory. Failures throw.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace pleat {

class Source {
 public:
  virtual ~Source() = default;
  /// Fills some of `buffer` and returns how much; 0 only at the end.
  virtual std::size_t read(std::span<char> buffer) = 0;
};

class Sink {
 public:
  virtual ~Sink() = default;
  virtual void write(std::string_view bytes) = 0;
};

class StringSource : public Source {
 public:
  explicit StringSource(std::string bytes) : bytes_(std::move(bytes)) {}
  std::size_t read(std::span<char> buffer) override;

 private:
  std::string bytes_;
  std::size_t position_ = 0;
};

class FunctionSink : public Sink {
 public:
  explicit FunctionSink(std::function<void(std::string_view)> consume) : consume_(std::move(consume)) {}
  void write(std::string_view bytes) override { consume_(bytes); }

 private:
  std::function<void(std::string_view)> consume_;
};

/// Room for a stream's next bytes.
class Block {
 public:
  static constexpr std::size_t kBytes = 64 << 10;

  std::span<char> room() const { return {bytes_.get(), kBytes}; }
  /// The view lasts until the next call, and is empty only at the end.
  std::string_view fill_from(Source& source) const { return {bytes_.get(), source.read(room())}; }

 private:
  // NOLINTNEXTLINE(modernize-avoid-c-arrays)
  std::unique_ptr<char[]> bytes_ = std::make_unique<char[]>(kBytes);
};

/// Moves everything from `source` to `sink` and returns the number of bytes.
std::uint64_t copy_stream(Source& source, Sink& sink);

/// Reads until `buffer` is full or the source ends, and returns the number of bytes.
std::size_t read_fully(Source& source, std::span<char> buffer);

/// Reads to the end; throws, naming `what`, if there are more than `limit` bytes.
std::string read_all(Source& source, std::uint64_t limit, std::string_view what);

}  // namespace pleat

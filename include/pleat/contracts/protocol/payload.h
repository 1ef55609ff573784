// v8 carries a unit or a result as base64 in the top-level member "data". These stream it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "pleat/base/encoding.h"
#include "pleat/base/files.h"

namespace pleat::protocol {

/// Takes a JSON body in arbitrary pieces. Sends the decoded payload, wherever it stands, to `payload` and
/// keeps the rest. Throws past limits::kMessageBytes of the one or limits::kPayloadBytes of the other.
class PayloadSplitter : public Sink {
 public:
  /// `what` names the body in errors.
  PayloadSplitter(Sink& payload, std::string what);

  void write(std::string_view bytes) override;
  /// The body with an empty string for its payload. Throws if it stopped inside the payload.
  const std::string& finish() const;
  /// The members that stand before the payload, as a JSON object. Only once has_payload().
  std::string head() const { return rest_.substr(0, payload_start_) + R"("})"; }
  /// How much of the body it keeps.
  std::size_t kept_bytes() const { return rest_.size(); }
  bool has_payload() const { return has_payload_; }
  std::uint64_t payload_size() const { return payload_size_; }

 private:
  enum class Place { kBetweenTokens, kString, kStringEscape, kPayload, kPayloadEscape };

  void keep(std::string_view bytes);
  void take_token(char letter);
  std::size_t take_string(std::string_view bytes);
  std::size_t take_payload(std::string_view bytes);
  void take_payload_escape(char letter);

  std::string what_;
  FunctionSink counted_;
  Base64Decoder decoder_;
  Place place_ = Place::kBetweenTokens;
  std::string rest_;
  std::string escape_;
  int depth_ = 0;
  /// The latest string in `rest_`.
  std::size_t string_start_ = 0;
  std::size_t payload_start_ = 0;
  bool string_is_data_ = false;
  bool payload_is_next_ = false;
  bool has_payload_ = false;
  std::uint64_t payload_size_ = 0;
};

/// Yields `message`, a JSON object, with a payload added.
class PayloadMessage : public Source {
 public:
  PayloadMessage(std::string_view message, const fs::path& payload);
  PayloadMessage(std::string_view message, std::unique_ptr<Source> payload, std::uint64_t payload_size);

  std::size_t read(std::span<char> buffer) override;
  /// All that read() yields, for Content-Length.
  std::uint64_t size() const { return size_; }

 private:
  StringSource head_;
  std::unique_ptr<Source> payload_;
  Base64Encoder encoder_;
  StringSource tail_;
  std::uint64_t size_;
};

}  // namespace pleat::protocol

#include "pleat/contracts/protocol/payload.h"

#include <algorithm>

#include "pleat/base/error.h"
#include "pleat/base/limits.h"
#include "pleat/base/text.h"

namespace pleat::protocol {
namespace {

constexpr std::string_view kPayloadHead = R"(,"data":")";
constexpr std::string_view kPayloadTail = R"("})";

/// How much of a string's text comes before its end or an escape.
std::size_t plain_length(std::string_view bytes) {
  return std::ranges::find_if(bytes, [](char c) { return c == '"' || c == '\\'; }) - bytes.begin();
}

}  // namespace

PayloadSplitter::PayloadSplitter(Sink& payload, std::string what)
    : what_(std::move(what)),
      counted_([this, &payload](std::string_view bytes) {
        payload_size_ += bytes.size();
        if (payload_size_ > limits::kPayloadBytes) {
          throw Error("the payload of {} is larger than the limit of {}", what_,
                      format_size(limits::kPayloadBytes));
        }
        payload.write(bytes);
      }),
      decoder_(counted_) {}

void PayloadSplitter::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const char letter = bytes.front();
    std::size_t taken = 1;
    switch (place_) {
      case Place::kBetweenTokens:
        take_token(letter);
        break;
      case Place::kString:
        taken = take_string(bytes);
        break;
      case Place::kStringEscape:
        keep({&letter, 1});
        place_ = Place::kString;
        break;
      case Place::kPayload:
        taken = take_payload(bytes);
        break;
      case Place::kPayloadEscape:
        take_payload_escape(letter);
        break;
    }
    bytes.remove_prefix(taken);
  }
}

void PayloadSplitter::keep(std::string_view bytes) {
  if (rest_.size() + bytes.size() > limits::kMessageBytes) {
    throw Error("{} is larger than the limit of {}", what_, format_size(limits::kMessageBytes));
  }
  rest_ += bytes;
}

// This only finds the payload. The parser that reads the rest judges the grammar.
void PayloadSplitter::take_token(char letter) {
  keep({&letter, 1});
  if (letter == ' ' || letter == '\t' || letter == '\r' || letter == '\n') {
    return;
  }
  if (letter == '"' && payload_is_next_) {
    if (std::exchange(has_payload_, true)) {
      throw Error("{} holds two payloads", what_);
    }
    payload_start_ = rest_.size();
    place_ = Place::kPayload;
  } else if (letter == '"') {
    string_start_ = rest_.size() - 1;
    place_ = Place::kString;
  } else if (letter == '{' || letter == '[') {
    ++depth_;
  } else if (letter == '}' || letter == ']') {
    --depth_;
  }
  payload_is_next_ = letter == ':' && depth_ == 1 && string_is_data_;
  string_is_data_ = false;
}

std::size_t PayloadSplitter::take_string(std::string_view bytes) {
  const std::size_t end = plain_length(bytes);
  keep(bytes.substr(0, end + 1));
  if (end == bytes.size()) {
    return end;
  }
  place_ = bytes[end] == '"' ? Place::kBetweenTokens : Place::kStringEscape;
  string_is_data_ = std::string_view(rest_).substr(string_start_) == R"("data")";
  return end + 1;
}

std::size_t PayloadSplitter::take_payload(std::string_view bytes) {
  const std::size_t end = plain_length(bytes);
  decoder_.write(bytes.substr(0, end));
  if (end == bytes.size()) {
    return end;
  }
  if (bytes[end] == '"') {
    decoder_.finish();
    keep("\"");
    place_ = Place::kBetweenTokens;
  } else {
    escape_.clear();
    place_ = Place::kPayloadEscape;
  }
  return end + 1;
}

// JSON writers variously escape '/', '+', '=' and line ends.
void PayloadSplitter::take_payload_escape(char letter) {
  escape_ += letter;
  if (escape_.front() == 'u' && escape_.size() < 5) {
    return;
  }
  std::optional<std::string> meaning;
  if (escape_ == "/") {
    meaning = "/";
  } else if (escape_ == "n" || escape_ == "r" || escape_ == "t") {
    meaning = " ";
  } else if (escape_.starts_with("u00")) {
    meaning = from_hex(escape_.substr(3));
  }
  if (!meaning) {
    throw Error("the payload of {} holds the stray escape \\{}", what_, printable(escape_));
  }
  decoder_.write(*meaning);
  place_ = Place::kPayload;
}

const std::string& PayloadSplitter::finish() const {
  if (place_ == Place::kPayload || place_ == Place::kPayloadEscape) {
    throw Error("{} stops in the middle of its payload", what_);
  }
  return rest_;
}

PayloadMessage::PayloadMessage(std::string_view message, const fs::path& payload)
    : PayloadMessage(message, std::make_unique<InputFile>(payload), InputFile(payload).size()) {}

PayloadMessage::PayloadMessage(std::string_view message, std::unique_ptr<Source> payload,
                               std::uint64_t payload_size)
    : head_(std::string(message.substr(0, message.size() - 1)).append(kPayloadHead)),
      payload_(std::move(payload)),
      encoder_(*payload_),
      tail_(std::string(kPayloadTail)),
      size_(message.size() - 1 + kPayloadHead.size() + base64_size(payload_size) + kPayloadTail.size()) {}

std::size_t PayloadMessage::read(std::span<char> buffer) {
  if (const std::size_t count = head_.read(buffer)) {
    return count;
  }
  if (const std::size_t count = encoder_.read(buffer)) {
    return count;
  }
  return tail_.read(buffer);
}

}  // namespace pleat::protocol

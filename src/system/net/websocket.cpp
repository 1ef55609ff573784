#include "pleat/system/net/websocket.h"

#include <algorithm>
#include <array>
#include <utility>

#include <openssl/sha.h>

#include "pleat/base/encoding.h"
#include "pleat/base/error.h"
#include "pleat/base/text.h"

namespace pleat::net {
namespace {

constexpr std::uint8_t kTopBit = 0x80;
constexpr std::uint8_t kReservedBits = 0x70;
constexpr std::size_t kLongestShort = 125;
/// In place of a length, these announce one of 2 and of 8 bytes.
constexpr std::uint8_t kLengthIn2 = 126;
constexpr std::uint8_t kLengthIn8 = 127;
constexpr std::size_t kMaskBytes = 4;

bool lists(const RequestHead& request, std::string_view header, std::string_view word) {
  return std::ranges::count(split(to_lower(request.header(header)), ", "), word) > 0;
}

std::string big_endian(std::uint64_t value, int bytes) {
  std::string text;
  while (bytes-- > 0) {
    text += static_cast<char>(value >> (8 * bytes));
  }
  return text;
}

bool is_control(Opcode opcode) {
  return opcode == Opcode::kClose || opcode == Opcode::kPing || opcode == Opcode::kPong;
}

}  // namespace

std::optional<std::string> accept_websocket(const RequestHead& request) {
  std::string key = request.header("sec-websocket-key");
  if (request.method != "GET" || !lists(request, "upgrade", "websocket") ||
      !lists(request, "connection", "upgrade") || request.header("sec-websocket-version") != "13" ||
      from_base64(key).value_or("").size() != 16) {
    return std::nullopt;
  }
  key += "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
  std::array<unsigned char, SHA_DIGEST_LENGTH> digest{};
  SHA1(reinterpret_cast<const unsigned char*>(key.data()), key.size(), digest.data());
  return reply_head(101, {{"Connection", "Upgrade"},
                          {"Upgrade", "websocket"},
                          {"Sec-WebSocket-Accept", to_base64(std::string(digest.begin(), digest.end()))}});
}

std::string websocket_frame(Opcode opcode, std::string_view payload) {
  std::string frame = big_endian(kTopBit | static_cast<std::uint8_t>(opcode), 1);
  if (payload.size() <= kLongestShort) {
    frame += big_endian(payload.size(), 1);
  } else if (payload.size() <= UINT16_MAX) {
    frame += big_endian(kLengthIn2, 1) + big_endian(payload.size(), 2);
  } else {
    frame += big_endian(kLengthIn8, 1) + big_endian(payload.size(), 8);
  }
  return frame += payload;
}

std::string websocket_close(std::uint16_t code) {
  return websocket_frame(Opcode::kClose, big_endian(code, 2));
}

std::optional<WebSocketReader::Frame> WebSocketReader::next_frame() {
  if (unread_.size() < 2) {
    return std::nullopt;
  }
  const auto byte = [this](std::size_t at) { return static_cast<std::uint8_t>(unread_[at]); };
  Frame frame{.last = (byte(0) & kTopBit) != 0, .message = {static_cast<Opcode>(byte(0) & 0x0f), ""}};
  const bool control = is_control(frame.message.opcode);
  std::uint64_t size = byte(1) & ~kTopBit;
  if ((byte(0) & kReservedBits) != 0 || (byte(1) & kTopBit) == 0 ||
      (control ? !frame.last || size > kLongestShort : frame.message.opcode > Opcode::kBinary)) {
    throw Error("a WebSocket frame is malformed");
  }
  const std::size_t mask = size == kLengthIn8 ? 10 : size == kLengthIn2 ? 4 : 2;
  if (unread_.size() < mask) {
    return std::nullopt;
  }
  for (std::size_t at = 2; at < mask; ++at) {
    size = (at == 2 ? 0 : size << 8) | byte(at);
  }
  if (!control && size > max_bytes_ - (begun_ ? begun_->payload.size() : 0)) {
    throw Error("a WebSocket message is longer than the limit of {}", format_size(max_bytes_));
  }
  if (unread_.size() < mask + kMaskBytes + size) {
    return std::nullopt;
  }
  std::string& payload = frame.message.payload = unread_.substr(mask + kMaskBytes, size);
  for (std::size_t i = 0; i < size; ++i) {
    payload[i] = static_cast<char>(payload[i] ^ unread_[mask + i % kMaskBytes]);
  }
  unread_.erase(0, mask + kMaskBytes + size);
  return frame;
}

std::optional<WebSocketMessage> WebSocketReader::next() {
  while (std::optional<Frame> frame = next_frame()) {
    if (is_control(frame->message.opcode)) {
      return std::move(frame->message);
    }
    if (begun_.has_value() != (frame->message.opcode == Opcode::kMore)) {
      throw Error("a WebSocket message's frames are out of order");
    }
    if (begun_) {
      begun_->payload += frame->message.payload;
    } else {
      begun_ = std::move(frame->message);
    }
    if (frame->last) {
      return std::exchange(begun_, std::nullopt);
    }
  }
  return std::nullopt;
}

}  // namespace pleat::net

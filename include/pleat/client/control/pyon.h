// PyON, the form of the command socket's messages: JSON with True, False and None.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace pleat::control {

inline constexpr std::string_view kGreeting = "\x1b[H\x1b[2JWelcome to the FAHClient command server.\n> ";
inline constexpr std::string_view kPrompt = "> ";
inline constexpr std::string_view kPyonEnd = "\n---\n";
/// The log's backlog goes in pieces of this size. A shorter message ends it.
inline constexpr std::size_t kLogPieceBytes = 65536;

std::string pyon_message(std::string_view name, std::string_view body);
/// In ASCII that is valid JSON too, and never holds "---".
std::string pyon_string(std::string_view text);
/// For the log, whose pieces may end inside a character: each byte outside ASCII becomes \xNN.
std::string pyon_bytes(std::string_view bytes);

struct PyonText {
  std::string name;
  std::string text;
};

/// Reads the first message in `output`, if its body is a string.
std::optional<PyonText> read_pyon_text(std::string_view output);

}  // namespace pleat::control

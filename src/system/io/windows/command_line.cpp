#include "command_line.h"

#include "pleat/base/text.h"
#include "pleat/system/windows/api.h"

namespace pleat::io {
namespace {

/// As the C library undoes it: backslashes are doubled only before a quote.
std::string quoted(const std::string& word) {
  if (!word.empty() && word.find_first_of(" \t\n\v\"") == std::string::npos) {
    return word;
  }
  std::string text = "\"";
  std::size_t backslashes = 0;
  for (const char letter : word) {
    text.append(letter == '"' ? backslashes + 1 : 0, '\\') += letter;
    backslashes = letter == '\\' ? backslashes + 1 : 0;
  }
  return text.append(backslashes, '\\') + '"';
}

}  // namespace

std::wstring to_command_line(const ProcessSpec& spec) {
  const std::string extension = to_lower(spec.program.extension().string());
  std::string line = fmt::format("\"{}\"", spec.program.string());
  for (const std::string& argument : spec.arguments) {
    if ((extension == ".bat" || extension == ".cmd") &&
        argument.find_first_of("\"%&<>^|\r\n") != std::string::npos) {
      throw Error(
          "an argument of {} holds one of \"%&<>^|, which cmd.exe would obey. Put it in the file itself",
          spec.program.string());
    }
    line += " " + quoted(argument);
  }
  return windows::widen(line);
}

std::wstring to_block(const Environment& environment) {
  std::string block;
  for (const auto& [name, value] : environment) {
    block += fmt::format("{}={}", name, value) + '\0';
  }
  return windows::widen(block + '\0');
}

}  // namespace pleat::io

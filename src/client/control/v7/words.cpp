#include "pleat/client/control/words.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <utility>

#include "pleat/base/encoding.h"
#include "pleat/base/error.h"

namespace pleat::control {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

bool is_quote(char letter) {
  return letter == '"' || letter == '\'';
}

bool is_name_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || letter == '-';
}

/// The place of the quote or parenthesis that closes the one at `open`.
std::size_t closer_of(std::string_view text, std::size_t open) {
  char quote = 0;
  int depth = 0;
  for (std::size_t i = open; i < text.size(); ++i) {
    if (text[i] == '\\') {
      ++i;
    } else if (quote != 0) {
      quote = text[i] == quote ? '\0' : quote;
    } else if (is_quote(text[i])) {
      quote = text[i];
    } else {
      depth += text[i] == '(' ? 1 : text[i] == ')' ? -1 : 0;
    }
    if (quote == 0 && depth == 0) {
      return i;
    }
  }
  return kNowhere;
}

/// Takes the escape at the start of `word`, and returns what it stands for.
std::string take_escape(std::string_view& word, Escapes escapes) {
  constexpr std::string_view kNames = "nrtbf";
  constexpr std::string_view kLetters = "\n\r\t\b\f";
  const char kind = word[1];
  const std::optional<std::string> byte =
      kind == 'x' && word.size() >= 4 ? from_hex(word.substr(2, 2)) : std::nullopt;
  word.remove_prefix(byte ? 4 : 2);
  const std::size_t named = kNames.find(kind);
  const bool bare = kind == '\\' || kind == '$' || (escapes == Escapes::kValue && (byte || is_quote(kind)));
  return (bare ? "" : "\\") + byte.value_or(std::string(1, named == kNowhere ? kind : kLetters[named]));
}

}  // namespace

Words split_words(std::string_view line) {
  Words words;
  bool in_word = false;
  bool parentheses_close = true;
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (std::isspace(static_cast<unsigned char>(line[i])) != 0) {
      in_word = false;
      continue;
    }
    std::string& word = std::exchange(in_word, true) ? words.back() : words.emplace_back();
    std::size_t last = line[i] == '\\' ? i + 1 : i;
    if (is_quote(line[i])) {
      last = closer_of(line, i);
      if (last == kNowhere) {
        throw Error("a {0} is not closed; to mean the character itself, write \\{0}", line[i]);
      }
      word += line.substr(i + 1, last - i - 1);
    } else {
      if (line[i] == '(' && parentheses_close) {
        const std::size_t closer = closer_of(line, i);
        parentheses_close = closer != kNowhere;
        last = parentheses_close ? closer : i;
      }
      word += line.substr(i, last - i + 1);
    }
    i = last;
  }
  return words;
}

std::string expand_word(std::string_view word, Escapes escapes,
                        const std::function<std::string(std::string_view line)>& run) {
  std::string text;
  while (!word.empty()) {
    if (word.size() > 1 && word[0] == '\\') {
      text += take_escape(word, escapes);
    } else if (word.starts_with("$(")) {
      const std::size_t closer = closer_of(word, 1);
      if (closer == kNowhere) {
        throw Error("a $( is not closed; to mean a dollar sign, write \\$");
      }
      text += run(word.substr(2, closer - 2));
      word.remove_prefix(closer + 1);
    } else if (word.size() > 1 && word[0] == '$' && is_name_letter(word[1])) {
      const auto end = static_cast<std::size_t>(
          std::find_if_not(word.begin() + 1, word.end(), is_name_letter) - word.begin());
      text += run(word.substr(1, end - 1));
      word.remove_prefix(end);
    } else {
      text += word.front();
      word.remove_prefix(1);
    }
  }
  return text;
}

std::string quote_word(std::string_view text) {
  std::string word = "\"";
  for (const char letter : text) {
    if (static_cast<unsigned char>(letter) < ' ') {
      word += fmt::format("\\x{:02x}", static_cast<int>(letter));
    } else {
      word.append(letter == '\\' || letter == '$' || letter == '"' ? 1 : 0, '\\') += letter;
    }
  }
  return word + '"';
}

}  // namespace pleat::control

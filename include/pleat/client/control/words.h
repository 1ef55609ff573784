// The words of a line on the command socket: quotes, parentheses, escapes, $name and $(name words).
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace pleat::control {

using Words = std::vector<std::string>;

/// Removes quotes, except inside parentheses, and leaves escapes as they are. Throws for an unclosed quote.
Words split_words(std::string_view line);

enum class Escapes {
  /// \', \" and \xNN, which FAHControl writes in values, lose their backslash.
  kValue,
  /// Only \\ and \$ lose it, as in FAHClient. Programs that use eval strip it themselves.
  kEval,
};

/// Decodes the escapes, and replaces each $name and $(line) with what `run` makes of it.
std::string expand_word(std::string_view word, Escapes escapes,
                        const std::function<std::string(std::string_view line)>& run);

/// A word that is read back as exactly `text`.
std::string quote_word(std::string_view text);

}  // namespace pleat::control

// Encodings, text, lines and times.
#include <algorithm>

#include "pleat/base/clock.h"
#include "pleat/base/encoding.h"
#include "pleat/base/lines.h"
#include "pleat/base/text.h"

#include "fuzz.h"

namespace pleat::fuzz {
namespace {

void fuzz_encodings(std::string_view input) {
  require(from_hex(to_hex(input)) == input, "hexadecimal round-trips");
  require(from_base64(to_base64(input)) == input, "base64 round-trips");
  require(from_base64(to_base64_url(input)) == input, "URL-safe base64 round-trips");
  if (const std::optional<std::string> bytes = from_hex(input)) {
    require(to_hex(*bytes) == to_lower(input), "only hexadecimal is taken for it");
  }

  StringSource source{std::string(input)};
  Base64Encoder encoder(source);
  require(read_all(encoder, base64_size(input.size()), "base64") == to_base64(input),
          "encoding a stream equals encoding the whole");
  const std::optional<std::string> streamed = attempt([&] {
    return written_by([&](Sink& sink) {
      Base64Decoder decoder(sink);
      write_in_pieces(input, decoder);
      decoder.finish();
    });
  });
  require(streamed == from_base64(input), "decoding pieces equals decoding the whole");
}

void fuzz_text(std::string_view input) {
  constexpr std::size_t kLimit = 100;
  const std::string safe = printable(input, kLimit);
  require(safe.size() <= kLimit + std::string_view("xNN...").size(), "printable text is bounded");
  require(std::ranges::none_of(safe, [](unsigned char c) { return (c < ' ' && c != '\t') || c == 0x7f; }),
          "printable text has no control character");
  for (const char* forbidden : {"\u0085", "\u009b", "\u2028", "\u2029", "\xc0", "\xff"}) {
    require(safe.find(forbidden) == std::string::npos,
            "printable text has no other break, and no stray byte");
  }
  require_printable(safe);

  const std::string_view left = input.substr(0, input.size() / 2);
  const std::string_view right = input.substr(left.size());
  require(compare_versions(left, right) == -compare_versions(right, left), "versions have one order");
  if (const std::optional<WallTime> time = parse_iso(input)) {
    require(format_iso(*time) == input, "a time has one spelling");
  }
}

void fuzz_lines(std::string_view input) {
  constexpr std::size_t kLongest = 12;
  std::vector<std::string> lines;
  LineSplitter splitter(kLongest, [&](std::string_view line) { lines.emplace_back(line); });
  write_in_pieces(input, splitter);
  splitter.flush();

  std::vector<std::string> expected = split(input, "\r\n");
  for (std::string& line : expected) {
    line.resize(std::min(line.size(), kLongest));
  }
  require(lines == expected, "splitting pieces equals splitting the whole");
}

}  // namespace

std::vector<Target> base_targets() {
  return {
      {"encodings", fuzz_encodings,
       [] {
         return Seeds{"UGxl\nYXQ=", "-_8", "00fF"};
       }},
      {"text", fuzz_text,
       [] {
         return Seeds{"2028-02-29T23:59:59Z", "12.1012.9a", "Zoë \u2028\x1b[2J😀"};
       }},
      {"lines", fuzz_lines, [] { return Seeds{"one\r\ntwo\n\na line that is too long\rend"}; }},
  };
}

}  // namespace pleat::fuzz

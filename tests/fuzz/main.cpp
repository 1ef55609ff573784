// pleat_fuzz --target=NAME [--seeds=FOLDER] [libFuzzer's arguments]. With no target, it lists them.
#include <cstdio>
#include <cstdlib>
#include <span>

#include "pleat/base/text.h"

#include "fuzz.h"

namespace pleat::fuzz {
namespace {

Target chosen;

/// libFuzzer ignores arguments that start with two dashes.
std::string_view argument_after(std::string_view prefix, std::span<char*> arguments) {
  for (const std::string_view argument : arguments) {
    if (argument.starts_with(prefix)) {
      return argument.substr(prefix.size());
    }
  }
  return {};
}

Target find_target(std::string_view name) {
  std::string names;
  for (const auto group :
       {base_targets, control_targets, local_targets, protocol_targets, lab_targets, file_targets}) {
    for (const Target& target : group()) {
      if (target.name == name) {
        return target;
      }
      names.append(target.name) += '\n';
    }
  }
  if (name.empty()) {
    fmt::print("{}", names);
    std::exit(0);
  }
  fmt::print(stderr, "there is no target '{}'; choose one of these:\n{}", name, names);
  std::exit(2);
}

void write_seeds(const fs::path& folder) {
  make_directories(folder);
  int number = 0;
  for (const std::string& seed : chosen.seeds()) {
    write_file_atomically(folder / fmt::format("seed-{}", ++number), seed);
  }
}

}  // namespace

void require(bool holds, const char* rule) {
  if (!holds) {
    fmt::print(stderr, "broken rule: {}\n", rule);
    std::abort();
  }
}

void require_printable(std::string_view text) {
  require(printable(text, text.size()) == text, "text from outside is made printable");
}

void write_in_pieces(std::string_view bytes, Sink& sink) {
  while (!bytes.empty()) {
    const std::string_view piece = bytes.substr(0, 1 + static_cast<unsigned char>(bytes.front()) % 7);
    sink.write(piece);
    bytes.remove_prefix(piece.size());
  }
}

std::string written_by(const std::function<void(Sink&)>& produce) {
  std::string all;
  FunctionSink sink([&](std::string_view bytes) { all += bytes; });
  produce(sink);
  return all;
}

std::vector<std::string> to_words(std::string_view input) {
  return split(input, std::string_view("\0", 1));
}

fs::path scratch_path(std::string_view name) {
  static const TemporaryDirectory folder;
  remove_tree(folder.path() / name);
  return folder.path() / name;
}

fs::path scratch_file(std::string_view name, std::string_view bytes) {
  OutputFile file(scratch_path(name));
  file.write(bytes);
  return file.path();
}

}  // namespace pleat::fuzz

// NOLINTBEGIN(readability-identifier-naming): libFuzzer names these.
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  using namespace pleat::fuzz;
  const std::span<char*> arguments(*argv, *argc);
  chosen = find_target(argument_after("--target=", arguments));
  if (const std::string_view folder = argument_after("--seeds=", arguments); !folder.empty()) {
    write_seeds(folder);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  pleat::fuzz::chosen.run({reinterpret_cast<const char*>(data), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)

#include "pleat/base/archive/compression.h"
#include "pleat/base/archive/tar.h"
#include "pleat/base/files.h"

#include "support/testing.h"

namespace pleat::archive {
namespace {

std::string compress(std::string_view bytes, Compression compression) {
  std::string packed;
  FunctionSink sink([&](std::string_view part) { packed += part; });
  Compressor compressor(sink, compression);
  compressor.write(bytes);
  compressor.finish();
  return packed;
}

std::string expand(std::string packed, Compression compression, std::uint64_t limit = limits::kGiB) {
  StringSource source(std::move(packed));
  Decompressor decompressor(source, compression, "the file", limit);
  return read_all(decompressor, limits::kGiB, "the output");
}

/// A ustar header, written by hand so that it can hold what TarWriter refuses.
std::string header(const std::string& name, char type, std::uint64_t size = 0) {
  std::string block(512, '\0');
  block.replace(0, name.size(), name);
  block.replace(100, 7, "0000644");
  block.replace(124, 12, fmt::format("{:012o}", size));
  block.replace(148, 8, "        ");
  block[156] = type;
  block.replace(157, 6, type == '0' ? std::string(6, '\0') : "target");
  block.replace(257, 8, std::string("ustar") + '\0' + "00");
  unsigned sum = 0;
  for (const unsigned char byte : block) {
    sum += byte;
  }
  return block.replace(148, 7, fmt::format("{:06o}", sum) + '\0');
}

void list(const std::string& tar) {
  StringSource source(tar + std::string(1024, '\0'));
  for (TarReader reader(source, "the archive"); reader.next();) {
  }
}

class Compressed : public testing::TestWithParam<Compression> {};
INSTANTIATE_TEST_SUITE_P(Formats, Compressed, testing::Values(Compression::kBzip2, Compression::kGzip));

TEST_P(Compressed, ReadsConcatenatedStreams) {
  const std::string large(300'000, 'x');
  EXPECT_EQ(expand(compress(large, GetParam()) + compress("end", GetParam()), GetParam()), large + "end");
}

TEST_P(Compressed, NamesDamageCutsAndBombs) {
  const std::string packed = compress(std::string(1'000'000, 'x'), GetParam());

  EXPECT_ERROR(expand(packed.substr(0, packed.size() - 3), GetParam()), "the file is cut short");
  EXPECT_ERROR(expand("", GetParam()), "the file is cut short");
  EXPECT_ERROR(expand("plain text", GetParam()), "the file is damaged");
  EXPECT_ERROR(expand(packed, GetParam(), 100'000), "the file expands to more than the limit");
}

TEST(Tar, ExtractsWhatWasWritten) {
  std::string tar;
  FunctionSink sink([&](std::string_view part) { tar += part; });
  TarWriter writer(sink);
  StringSource program("code");
  writer.add({.path = "core/bin/run", .size = 4, .executable = true}, program);
  writer.add_bytes("core/notes", "text");
  writer.finish();
  const TemporaryDirectory folder;

  StringSource source(tar);
  TarReader reader(source, "the archive");
  extract(reader, folder.path());

  EXPECT_EQ(read_file(folder.path() / "core/bin/run"), "code");
  EXPECT_NE(fs::status(folder.path() / "core/bin/run").permissions() & fs::perms::owner_exec,
            fs::perms::none);
  EXPECT_EQ(fs::status(folder.path() / "core/notes").permissions() & fs::perms::owner_exec, fs::perms::none);
}

TEST(Tar, RefusesPathsThatEscape) {
  for (const char* name : {"../evil", "core/../../evil", "/evil"}) {
    EXPECT_ERROR(list(header(name, '0')), "a path that escapes its folder");
  }
}

TEST(Tar, RefusesLinksAndSpecialFiles) {
  for (const char type : {'1', '2', '3', '6'}) {
    EXPECT_ERROR(list(header("entry", type)), "only files and folders are allowed");
  }
}

TEST(Tar, RefusesAnEntryThatWouldReplaceAnother) {
  EXPECT_ERROR(list(header("a", '0') + header("./a", '0')), "holds 'a' twice");
  EXPECT_ERROR(list(header("a", '0') + header("a/b", '0')), "holds 'a' twice");
}

TEST(Tar, RefusesArchivesPastTheLimitsBeforeReadingTheirContents) {
  std::string many;
  for (std::uint64_t i = 0; i <= limits::kArchiveEntries; ++i) {
    many += header(std::to_string(i), '0');
  }
  EXPECT_ERROR(list(many), "more than the limit of 10000 entries");
  EXPECT_ERROR(list(header("huge", '0', limits::kUnpackedBytes + 1)),
               "expands to more than the limit of 8.00GiB");
}

}  // namespace
}  // namespace pleat::archive

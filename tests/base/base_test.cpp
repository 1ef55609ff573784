#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>
#include <sys/stat.h>

#include "pleat/base/clock.h"
#include "pleat/base/command_line.h"
#include "pleat/base/encoding.h"
#include "pleat/base/files.h"
#include "pleat/base/json.h"
#include "pleat/base/lines.h"
#include "pleat/base/log.h"
#include "pleat/base/log_feed.h"
#include "pleat/base/log_line.h"
#include "pleat/base/text.h"

#include "support/testing.h"

namespace pleat {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(Base64, MatchesTheStandardsVectors) {
  EXPECT_EQ(to_base64("f"), "Zg==");
  EXPECT_EQ(to_base64("fo"), "Zm8=");
  EXPECT_EQ(to_base64("foobar"), "Zm9vYmFy");
  EXPECT_EQ(to_base64_url("\xfb\xff"), "-_8");
  EXPECT_EQ(from_base64("-_8"), "\xfb\xff");
  EXPECT_EQ(from_base64("Zm9v\r\n Yg=="), "foob");
}

TEST(Base64, RefusesWhatIsNotBase64) {
  for (const char* text : {"Zm9v!", "Z", "Zg==Zg=="}) {
    EXPECT_EQ(from_base64(text), std::nullopt) << text;
  }
}

RC_GTEST_PROP(Base64, StreamsRoundTripInAnyPieces, (const std::string& bytes, std::uint8_t piece)) {
  StringSource source(bytes);
  Base64Encoder encoder(source);
  std::string decoded;
  FunctionSink sink([&](std::string_view part) { decoded += part; });
  Base64Decoder decoder(sink);
  std::string buffer(piece + 1, '\0');
  while (const std::size_t count = encoder.read(buffer)) {
    decoder.write({buffer.data(), count});
  }
  decoder.finish();
  RC_ASSERT(decoded == bytes);
}

TEST(Printable, KeepsTextAndEscapesWhatCouldForgeALineOrDriveATerminal) {
  EXPECT_EQ(printable("Zoë 蛋白质 😀"), "Zoë 蛋白质 😀");
  EXPECT_EQ(printable("a\nb\x1b[2J\xc2\x9b\xff"), R"(a\x0ab\x1b[2J\xc2\x9b\xff)");
  EXPECT_EQ(printable("\xe2\x80\xa8"), R"(\xe2\x80\xa8)");
  EXPECT_EQ(printable("abcdef", 3), "abc...");
}

TEST(Versions, AreOrderedByTheirNumbers) {
  EXPECT_GT(compare_versions("12.10", "12.9"), 0);
  EXPECT_LT(compare_versions("7.5", "10.0"), 0);
  EXPECT_EQ(compare_versions("13", "13.0"), 0);
}

TEST(Clock, ReadsOnlyRealTimesInTheOneForm) {
  EXPECT_EQ(parse_iso("1970-01-02T00:00:01Z"), WallTime(86401s));
  for (const char* text :
       {"2026-02-31T00:00:00Z", "2026-01-01T00:00:00Z junk", "2026-01-01T00:00::0Z", "2026-01-01", ""}) {
    EXPECT_EQ(parse_iso(text), std::nullopt) << text;
  }
  EXPECT_EQ(format_duration(2h + 24min + 5s), "2h 24m");
}

TEST(Json, IsReadAsTheLibraryItselfReadsIt) {
  for (const char* text : {"7", "[]", "{}", R"([[1,[]],{"a":{}},null,-2,0.5,true,"\u00e9"])",
                           R"({"z":1,"a":{"b":[{"c":2}],"d":3},"z":{"y":4},"m":18446744073709551615})"}) {
    EXPECT_EQ(parse_json(text, "it").dump(), Json::parse(text).dump());
  }
  for (const char* text : {"", "{", "[1] 2", R"({"a"})", "1e999", "\"\xff\""}) {
    EXPECT_ERROR(parse_json(text, "it"), "not valid JSON");
  }
}

TEST(Json, RefusesInputPastTheLimits) {
  std::string wide = "[0";
  for (int i = 0; i < 30'000; ++i) {
    wide += ",0";
  }
  EXPECT_ERROR(parse_json(std::string(100'000, '['), "the reply"),
               "the reply is nested deeper than the limit");
  EXPECT_ERROR(parse_json(wide + "]", "the reply"), "more than the limit of 20000 values");
  EXPECT_ERROR(parse_json("<html>", "the reply"), "not valid JSON; it begins \"<html>\"");
}

TEST(LineSplitter, JoinsPiecesAndCutsEndlessLines) {
  std::vector<std::string> lines;
  LineSplitter splitter(5, [&](std::string_view line) { lines.emplace_back(line); });
  for (const char* piece : {"ab", "c\r\n\n0123", "456789\nend"}) {
    splitter.write(piece);
  }
  splitter.flush();
  EXPECT_THAT(lines, ElementsAre("abc", "01234", "end"));
}

TEST(AtomicFile, LeavesTheOldContentsUnlessCommitted) {
  const TemporaryDirectory folder;
  const fs::path path = folder.path() / "file";
  write_file_atomically(path, "old");

  AtomicFile(path).write("new");

  EXPECT_EQ(read_file(path), "old");
  EXPECT_FALSE(fs::exists(folder.path() / "file.tmp"));
}

TEST(InputFile, RefusesLinksAndPipesWhenWary) {
  const TemporaryDirectory folder;
  write_file_atomically(folder.path() / "secret", "key");
  fs::create_symlink("secret", folder.path() / "soft");
  fs::create_hard_link(folder.path() / "secret", folder.path() / "hard");
  ASSERT_EQ(mkfifo((folder.path() / "pipe").c_str(), 0600), 0);

  for (const char* name : {"soft", "hard", "pipe"}) {
    EXPECT_ERROR(read_file(folder.path() / name, 100, Links::kRefuse), "is a link or a special file");
  }
  EXPECT_EQ(read_file(folder.path() / "soft"), "key");
}

TEST(Log, RotatesBySizeAndKeepsOnlyTheNewest) {
  const TemporaryDirectory folder;
  log::open({folder.path() / "log.txt", folder.path() / "logs", 2, 300, false});

  for (int i = 0; i < 100; ++i) {
    log::warning("line {}\nforged", i);
  }

  const std::string text = read_file(folder.path() / "log.txt");
  EXPECT_TRUE(text.starts_with("*********************** Log Started "));
  EXPECT_THAT(text, HasSubstr(":WARNING:line 99\\x0aforged\n"));
  EXPECT_LT(text.size(), 400);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path() / "logs"), {}), 2);
}

TEST(Log, ASubscriberGetsExactlyWhatFollowsItsBacklog) {
  const TemporaryDirectory folder;
  log::open({folder.path() / "log.txt", folder.path() / "logs", 2, 300, false});
  log::info("before");
  std::string copy = read_file(log::file());
  int files = 0;
  {
    const log::Subscription feed = log::subscribe([&](const log::Entry& entry) {
      files += entry.begins_file ? 1 : 0;
      copy = (entry.begins_file ? "" : copy) + std::string(entry.line);
    });
    EXPECT_EQ(feed.backlog_bytes, copy.size());
    for (int i = 0; i < 40; ++i) {
      log::info("line {}", i);
      ASSERT_EQ(copy, read_file(log::file()));
    }
  }
  log::info("after");

  EXPECT_GT(files, 1);
  EXPECT_TRUE(copy.ends_with(":line 39\n"));
}

TEST(Log, ANewFileRepeatsHowEachOpenUnitBegan) {
  const TemporaryDirectory folder;
  log::open({folder.path() / "log.txt", folder.path() / "logs", 2, 400, false});
  for (const char* line : {"WU00:FS00:Starting", "WU00:FS00:Cleaning up", "WU01:FS00:Starting",
                           "WU01:FS00:0x50:Project: 1 (Run 2, Clone 3, Gen 4)"}) {
    log::info("{}", line);
  }

  log::info("{}", std::string(400, '.'));
  log::info("next");

  const std::string text = read_file(log::file());
  EXPECT_THAT(text, testing::ContainsRegex(":WU01:FS00:Starting\n.*:0x50:Project: 1 .*\n.*:next\n"));
  EXPECT_THAT(text, testing::Not(testing::AnyOf(HasSubstr("WU00"), HasSubstr("...."))));
}

TEST(Log, KeepsWritingWhenItCannotBeRotated) {
  const TemporaryDirectory folder;
  write_file_atomically(folder.path() / "logs", "not a folder");
  log::open({folder.path() / "log.txt", folder.path() / "logs", 2, 100, false});

  log::info("{}", std::string(100, '.'));
  log::info("still here");

  EXPECT_THAT(read_file(log::file()), HasSubstr(":still here\n"));
}

TEST(LogLine, GivesTheLevelUnitAndSlot) {
  const log::Line line = log::parse_line("2026-01-31:23:59:00:WU03:FS12:0x50:ERROR:bad");

  EXPECT_EQ(line.level, log::Level::kError);
  EXPECT_EQ(line.unit, 3);
  EXPECT_EQ(line.slot, 12);
  EXPECT_EQ(line.text, "ERROR:bad");
  EXPECT_EQ(log::parse_line("23:59:00:WARNING:FS01:x").level, log::Level::kWarning);
  EXPECT_EQ(log::parse_line("23:59:00:about WU01:FS01:").slot, std::nullopt);
}

TEST(LogLine, OutsideTextCannotPassForALineThatMonitorsRead) {
  for (const char* honest :
       {"WU00:FS00:Cleaning up", "WU00:FS00:0x50:Completed 5 out of 500 steps (1%)",
        "WU00:FS00:0x50:Project: 1 (Run 2, Clone 3, Gen 4)", "WU00:FS00:0x50:Version 1"}) {
    EXPECT_EQ(log::defuse(honest), honest);
  }
  EXPECT_EQ(log::defuse("WU00:FS00:0x50:Cleaning up"), "WU00:FS00:0x50: Cleaning up");
  EXPECT_EQ(log::defuse("WU00:FS00:0x50:Project: none"), "WU00:FS00:0x50: Project: none");
  EXPECT_EQ(log::defuse("FS00:it said:WU01:FS01:Starting"), "FS00:it said: WU01: FS01: Starting");
  EXPECT_EQ(log::defuse("\x1b[2J\r"), "\\x1b[2J\\x0d");
}

TEST(CommandLine, TakesOptionsInBothFormsAndWordsAnywhere) {
  CommandLine line({"in", "--out=a", "--title=", "-forceasm", "--steps", "5", "--json", "--steps=6"});
  std::string out, title = "old", first, second;
  std::optional<std::string> platform;
  int steps = 0;
  bool json = false;
  line.text("--out", out);
  line.text("--title", title);
  line.text("--platform", platform);
  line.number("--steps", steps, 1, 9);
  line.flag("--json", json);
  line.word("FIRST", first);
  line.word("SECOND", second);

  line.parse();

  EXPECT_EQ(std::tuple(out, title, steps, json, first, second),
            std::tuple("a", "", 6, true, "in", "-forceasm"));
  EXPECT_EQ(platform, std::nullopt);
}

TEST(CommandLine, NamesEachMistake) {
  const auto parse = [](const char* words) {
    CommandLine line(split(words));
    int steps = 0;
    bool json = false;
    line.number("--steps", steps, 1, 9, Need::kRequired);
    line.flag("--json", json);
    line.parse();
  };
  EXPECT_ERROR(parse("--stpes 5"), "did you mean --steps?");
  EXPECT_ERROR(parse("--json"), "--steps is missing");
  EXPECT_ERROR(parse("--steps --json"), "--steps needs a value");
  EXPECT_ERROR(parse("--steps 10"), "from 1 to 9, not '10'");
  EXPECT_ERROR(parse("--steps 1 more"), "unexpected argument 'more'");
  EXPECT_ERROR(parse("--steps 1 --json=false"), "json");
}

}  // namespace
}  // namespace pleat

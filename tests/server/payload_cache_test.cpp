#include "pleat/server/dispatch/payload_cache.h"

#include "support/testing.h"

namespace pleat::server {
namespace {

Content on_disk(const TemporaryDirectory& folder, std::size_t size) {
  OutputFile(folder.path() / "file").truncate(size);
  return Content(InputFile(folder.path() / "file"));
}

TEST(PayloadCache, DropsTheOldestPastEachLimitButNeverTheNewest) {
  const TemporaryDirectory folder;
  PayloadCache shelf({.memory_bytes = 4, .disk_bytes = 100, .files = 2});
  const auto held = [&] {
    std::string names = "abcdef";
    std::erase_if(names, [&](char name) { return !shelf.find({name}); });
    return names;
  };

  for (const char* name : {"a", "b", "b", "c"}) {
    shelf.put(name, Content("xx"));
  }
  EXPECT_EQ(held(), "bc");
  for (const char* name : {"d", "e", "f"}) {
    shelf.put(name, on_disk(folder, 10));
  }
  EXPECT_EQ(held(), "ef");
  shelf.put("a", on_disk(folder, 101));
  EXPECT_EQ(held(), "a");

  shelf.clear();
  shelf.put("b", on_disk(folder, 50));
  shelf.put("c", on_disk(folder, 50));
  shelf.drop("b");
  shelf.put("d", on_disk(folder, 50));
  EXPECT_EQ(held(), "cd");
}

TEST(Content, IsTheSameInMemoryAndOnDiskAndLeavesNoFile) {
  const TemporaryDirectory folder;
  for (const std::size_t size : {ContentWriter::kMostInMemory, ContentWriter::kMostInMemory + 1}) {
    ContentWriter writer(folder.path());
    writer.write("head");
    writer.write(std::string(size - 8, '.'));
    writer.write("tail");
    const Content content = writer.finish();

    EXPECT_EQ(content.in_file(), size > ContentWriter::kMostInMemory);
    EXPECT_TRUE(fs::is_empty(folder.path()));
    ContentReader start(content.part(1, 4));
    EXPECT_EQ(read_all(start, 9, "it"), "ead.");
    ContentReader end(content.part(2, size - 2).part(size - 7, 5));
    EXPECT_EQ(read_all(end, 9, "it"), ".tail");
    EXPECT_ERROR(content.part(1, size), "there are only");
  }
}

TEST(Content, AFileThatShrinksIsThisMachinesFault) {
  const TemporaryDirectory folder;
  ContentReader reader(on_disk(folder, 10));
  on_disk(folder, 5);
  EXPECT_THROW(read_all(reader, 10, "it"), SystemError);
}

}  // namespace
}  // namespace pleat::server

#include "pleat/base/content.h"

#include "support/testing.h"

namespace pleat {
namespace {

Content on_disk(const TemporaryDirectory& folder, std::size_t size) {
  OutputFile(folder.path() / "file").truncate(size);
  return Content(InputFile(folder.path() / "file"));
}

TEST(Content, IsTheSameInMemoryAndOnDiskAndLeavesNoFile) {
  const TemporaryDirectory folder;
  for (const std::size_t size : {ContentWriter::kMostInMemory, ContentWriter::kMostInMemory + 1}) {
    ContentWriter writer(folder.path());
    writer.write("head");
    writer.write(std::string(size - 8, '.'));
    writer.write("tail");
    const Content content = writer.finish();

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
}  // namespace pleat

#include <SQLiteCpp/Database.h>

#include "pleat/base/files.h"
#include "pleat/store/database.h"

#include "support/testing.h"

namespace pleat::store {
namespace {

using namespace engine;

class Store : public testing::Test {
 protected:
  TemporaryDirectory folder_;
  fs::path path_ = folder_.path() / "pleat.db";
  UnitRecord unit_{{.id = "a"}, 2,    1,    Phase::kSending, Delivery::kHandedBack, 3, 40, 100,
                   "CUDA",      12.5, "why"};
};

TEST_F(Store, GivesBackWhatWasCommitted) {
  Database(path_).commit({unit_, SlotRecord{1, "gpu:01:00:00", Intent::kPause, "hash"},
                          TestResult{"kept", true}, TestResult{"dropped", true},
                          TestResult{"dropped", false}});

  const Restored restored = Database(path_).restored();

  const UnitRecord& unit = restored.units.at(0);
  EXPECT_EQ(std::tuple(unit.terms.id, unit.queue_id, unit.slot, unit.phase, unit.delivery, unit.errors),
            std::tuple("a", 2, 1, Phase::kSending, Delivery::kHandedBack, 3));
  EXPECT_EQ(std::tuple(unit.checkpoint_step, unit.total_steps, unit.platform, unit.ns_per_day, unit.failure),
            std::tuple(40, 100, "CUDA", 12.5, "why"));
  EXPECT_EQ(restored.slots.at(0).intent, Intent::kPause);
  EXPECT_THAT(restored.passed_tests, testing::ElementsAre("kept"));
}

TEST_F(Store, MovesAClosedUnitToTheHistory) {
  Database(path_).commit({unit_});
  Database(path_).commit({ClosedUnit{unit_}});

  const Database database(path_);

  EXPECT_TRUE(database.restored().units.empty());
  EXPECT_TRUE(database.is_closed("a"));
  EXPECT_FALSE(database.is_closed("b"));
}

TEST_F(Store, OpensWhereverTheFileIsCutOrOverwritten) {
  Database(path_).commit({unit_});
  const std::string sound = read_file(path_);

  int set_aside = 0;
  for (std::size_t at = 1; at < sound.size(); at += 2048) {
    for (const std::string& damaged : {sound.substr(0, at), std::string(sound).replace(at, 8, "damaged!")}) {
      write_file_atomically(path_, damaged);
      Database(path_).commit({unit_});
      EXPECT_EQ(Database(path_).restored().units.size(), 1) << "at byte " << at;
      set_aside += fs::remove(folder_.path() / "pleat.db.damaged") ? 1 : 0;
    }
  }
  EXPECT_GT(set_aside, 10);
}

TEST_F(Store, LeavesANewerFormatAlone) {
  Database(path_).commit({unit_});
  SQLite::Database(path_.string(), SQLite::OPEN_READWRITE).exec("PRAGMA user_version = 2");

  EXPECT_ERROR(Database{path_}, "was written by a newer Pleat");
  EXPECT_FALSE(fs::exists(folder_.path() / "pleat.db.damaged"));
}

}  // namespace
}  // namespace pleat::store

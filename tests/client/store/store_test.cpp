#include <SQLiteCpp/Database.h>

#include "pleat/base/files.h"
#include "pleat/client/store/database.h"

#include "support/testing.h"

namespace pleat::store {
namespace {

using namespace engine;

class Store : public testing::Test {
 protected:
  TemporaryDirectory folder_;
  fs::path path_ = folder_.path() / "pleat.db";
  UnitRecord unit_{{.id = "a", .server = "lab"},
                   2,
                   1,
                   Phase::kSending,
                   Delivery::kHandedBack,
                   3,
                   40,
                   100,
                   "CUDA",
                   12.5,
                   250.5,
                   "why",
                   33.5};
};

TEST_F(Store, AHistoryThatCannotBeReadIsNoReasonToStop) {
  const Database database(path_);
  SQLite::Database(path_.string(), SQLite::OPEN_READWRITE).exec("DROP TABLE history");
  EXPECT_TRUE(database.history(10).empty());
}

TEST_F(Store, GivesBackWhatWasCommitted) {
  Database(path_).commit(
      {unit_, SlotRecord{1, "gpu:01:00:00", Intent::kPause, "hash", WallTime(Duration(1234))},
       TestResult{"kept", true}, TestResult{"dropped", true}, TestResult{"dropped", false}});

  const Restored restored = Database(path_).restored();

  const UnitRecord& unit = restored.units.at(0);
  EXPECT_EQ(std::tuple(unit.terms.id, unit.queue_id, unit.slot, unit.phase, unit.delivery, unit.errors),
            std::tuple("a", 2, 1, Phase::kSending, Delivery::kHandedBack, 3));
  EXPECT_EQ(std::tuple(unit.checkpoint_step, unit.total_steps, unit.platform, unit.ns_per_day, unit.failure),
            std::tuple(40, 100, "CUDA", 12.5, "why"));
  EXPECT_EQ(restored.slots.at(0).intent, Intent::kPause);
  EXPECT_EQ(std::tuple(unit.energy_wh, unit.best_steps_per_s), std::tuple(250.5, 33.5));
  EXPECT_EQ(restored.slots.at(0).paused_until, WallTime(Duration(1234)));
  EXPECT_THAT(restored.passed_tests, testing::ElementsAre("kept"));
}

TEST_F(Store, MovesAClosedUnitToTheHistory) {
  Database(path_).commit({unit_});
  Database(path_).commit({ClosedUnit{unit_}});

  const Database database(path_);

  EXPECT_TRUE(database.restored().units.empty());
  EXPECT_TRUE(database.is_closed("a"));
  EXPECT_FALSE(database.is_closed("b"));
  const UnitRecord closed = database.history(1).at(0).record;
  EXPECT_EQ(std::tuple(closed.energy_wh, closed.total_steps, closed.terms.server),
            std::tuple(250.5, 100, "lab"));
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

TEST_F(Store, APauseOutlivesTheDatabase) {
  const SlotRecord paused{1, "gpu:01:00:00", Intent::kPause, "hash", WallTime(Duration(1234))};
  Database(path_).commit({paused});

  for (const char* remains : {"rubbish rubbish rubbish", ""}) {
    write_file_atomically(path_, remains);
    const Restored restored = Database(path_).restored();

    EXPECT_TRUE(restored.slots == std::vector{paused});
    EXPECT_FALSE(restored.pauses_lost);
  }
}

TEST_F(Store, CopiesTheSlotsOfADatabaseThatHasNoCopyAndSaysWhenBothAreLost) {
  const fs::path copy = folder_.path() / "pleat.db.slots";
  Database(path_).commit({SlotRecord{0, "cpu", Intent::kPause}});
  fs::remove(copy);
  EXPECT_EQ(Database(path_).restored().slots.size(), 1);
  fs::remove(path_);
  EXPECT_EQ(Database(path_).restored().slots.at(0).intent, Intent::kPause);

  write_file_atomically(path_, "rubbish rubbish rubbish");
  write_file_atomically(copy, "rubbish");

  EXPECT_TRUE(Database(path_).restored().pauses_lost);
}

TEST_F(Store, TakesOverEverythingFromTheFirstFormat) {
  SQLite::Database(path_.string(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE).exec(R"(
    CREATE TABLE units (
      id TEXT PRIMARY KEY, queue_id INTEGER NOT NULL, slot INTEGER NOT NULL, phase TEXT NOT NULL,
      delivery TEXT NOT NULL, errors INTEGER NOT NULL, checkpoint_step INTEGER NOT NULL,
      total_steps INTEGER NOT NULL, platform TEXT NOT NULL, ns_per_day REAL NOT NULL, failure TEXT NOT NULL);
    CREATE TABLE slots (id INTEGER PRIMARY KEY, device TEXT NOT NULL, intent TEXT NOT NULL, last_core TEXT NOT NULL);
    CREATE TABLE passed_tests (key TEXT PRIMARY KEY);
    CREATE TABLE history (
      id TEXT PRIMARY KEY, assigned TEXT NOT NULL, closed TEXT NOT NULL, outcome TEXT NOT NULL,
      credit REAL NOT NULL, project INTEGER NOT NULL, run INTEGER NOT NULL, clone INTEGER NOT NULL,
      gen INTEGER NOT NULL, slot INTEGER NOT NULL, platform TEXT NOT NULL, ns_per_day REAL NOT NULL,
      failure TEXT NOT NULL);
    INSERT INTO units VALUES ('old', 0, 1, 'ready', '', 2, 40, 100, 'CUDA', 9.5, '');
    INSERT INTO slots VALUES (1, 'cpu', 'pause', 'hash');
    INSERT INTO passed_tests VALUES ('kept');
    INSERT INTO history VALUES ('done', '2026-01-01T00:00:00Z', '2026-01-02T00:00:00Z', 'credited', 70, 5, 0, 0, 3, 1, 'CPU', 1, '');
    PRAGMA user_version = 1)");

  Database(path_).commit({ClosedUnit{unit_}});

  const Database database(path_);
  const UnitRecord unit = database.restored().units.at(0);
  const SlotRecord slot = database.restored().slots.at(0);
  const ClosedUnit old = database.history(2).at(1);
  EXPECT_EQ(std::tuple(unit.terms.id, unit.errors, unit.checkpoint_step, unit.energy_wh),
            std::tuple("old", 2, 40, std::nullopt));
  EXPECT_EQ(std::tuple(slot.intent, slot.last_core, slot.paused_until),
            std::tuple(Intent::kPause, "hash", std::nullopt));
  EXPECT_EQ(std::tuple(old.credit, old.record.terms.coordinates.gen, old.record.energy_wh),
            std::tuple(70, 3, std::nullopt));
  EXPECT_THAT(database.restored().passed_tests, testing::ElementsAre("kept"));
  EXPECT_EQ(database.history(1).at(0).record.energy_wh, 250.5);
}

TEST_F(Store, LeavesANewerFormatAlone) {
  Database(path_).commit({unit_});
  SQLite::Database(path_.string(), SQLite::OPEN_READWRITE).exec("PRAGMA user_version = 3");

  EXPECT_ERROR(Database{path_}, "was written by a newer Pleat");
  EXPECT_FALSE(fs::exists(folder_.path() / "pleat.db.damaged"));
}

}  // namespace
}  // namespace pleat::store

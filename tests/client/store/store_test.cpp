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
                   Sending{Delivery::kHandedBack, Departure::kNotNeeded},
                   3,
                   40,
                   100,
                   "CUDA",
                   12.5,
                   250.5,
                   "why",
                   33.5,
                   Duration(7000)};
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
  EXPECT_EQ(std::tuple(unit.terms.id, unit.queue_id, unit.slot, unit.phase(), unit.delivery(), unit.errors),
            std::tuple("a", 2, 1, Phase::kSending, Delivery::kHandedBack, 3));
  EXPECT_EQ(std::tuple(unit.checkpoint_step, unit.total_steps, unit.platform, unit.ns_per_day, unit.failure),
            std::tuple(40, 100, "CUDA", 12.5, "why"));
  EXPECT_EQ(restored.slots.at(0).intent, Intent::kPause);
  EXPECT_EQ(std::tuple(unit.energy_wh, unit.best_steps_per_s), std::tuple(250.5, 33.5));
  EXPECT_EQ(std::tuple(unit.departure(), unit.run_time), std::tuple(Departure::kNotNeeded, Duration(7000)));
  EXPECT_EQ(restored.slots.at(0).paused_until, WallTime(Duration(1234)));
  EXPECT_THAT(restored.passed_tests, testing::ElementsAre("kept"));
}

TEST_F(Store, KeepsWhatEachSlotOwesEachLabUntilTheLabIsGone) {
  Database(path_).commit(
      {LabAccountRecord{0, "a", -12.5, "core"}, LabAccountRecord{0, "b", 12.5}, LabAccountRecord{1, "b", 3}});
  Database(path_).commit({AccountsClosed{"b"}});

  const std::vector<LabAccountRecord> accounts = Database(path_).restored().accounts;

  ASSERT_EQ(accounts.size(), 1);
  EXPECT_EQ(std::tuple(accounts[0].slot, accounts[0].lab, accounts[0].owed_s, accounts[0].last_core),
            std::tuple(0, "a", -12.5, "core"));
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
  EXPECT_EQ(std::tuple(closed.checkpoint_step, closed.run_time), std::tuple(40, Duration(7000)));
}

TEST_F(Store, FindsTheDeparturesInFormat3) {
  Database(path_).commit({UnitRecord{.terms = {.id = "a"}, .stage = Ready{}},
                          UnitRecord{.terms = {.id = "b"}, .stage = Ready{Departure::kDump}},
                          UnitRecord{.terms = {.id = "c"}, .stage = Ready{Departure::kHandBack}},
                          UnitRecord{.terms = {.id = "d"},
                                     .stage = Ready{Departure::kNotNeeded},
                                     .failure = "fetched ahead, and not needed after all"}});
  SQLite::Database(path_.string(), SQLite::OPEN_READWRITE).exec(R"(
    DROP TABLE lab_accounts; DROP TABLE alerts;
    ALTER TABLE history DROP lab; ALTER TABLE history DROP title; ALTER TABLE history DROP simulated_ns;
    ALTER TABLE units DROP departure; ALTER TABLE units DROP run_time_ms;
    ALTER TABLE history DROP checkpoint_step; ALTER TABLE history DROP run_time_ms; PRAGMA user_version = 3)");

  const Restored restored = Database(path_).restored();

  std::vector<std::optional<Departure>> departures;
  std::ranges::transform(restored.units, std::back_inserter(departures), &UnitRecord::departure);
  EXPECT_THAT(departures, testing::ElementsAre(std::nullopt, Departure::kDump, Departure::kHandBack,
                                               Departure::kNotNeeded));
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

TEST_F(Store, LeavesANewerFormatAlone) {
  Database(path_).commit({unit_});
  SQLite::Database(path_.string(), SQLite::OPEN_READWRITE).exec("PRAGMA user_version = 6");

  EXPECT_ERROR(Database{path_}, "was written by a newer Pleat");
  EXPECT_FALSE(fs::exists(folder_.path() / "pleat.db.damaged"));
}

}  // namespace
}  // namespace pleat::store

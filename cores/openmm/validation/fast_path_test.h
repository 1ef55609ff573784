// The fast path's part of the self-test, and what is remembered of it for a card.
//
// The client remembers only that the card passed, which it does whatever happens here. So the core keeps a
// failure of this part in its kernel cache, and repeats the test by itself before a later unit.
#pragma once

#include <optional>
#include <string>

#include "process/session.h"

namespace pleat::core {

class FastPathTest {
 public:
  /// For the session's card. Without a kernel cache nothing is remembered.
  explicit FastPathTest(const Session& session);

  /// Runs it, unless the fast path is switched off or has lately failed.
  void join_self_test() const;

  /// Whether it was left out, cut short, or failed long enough ago.
  bool is_due() const;
  /// No CPU context may be in the making.
  void run() const;
  std::optional<std::string> failure() const;

 private:
  struct Record {
    /// In seconds since 1970.
    std::int64_t retest_at = 0;
    std::string reason;
  };

  std::optional<Record> read() const;
  void write(const Record& record) const;

  const Session& session_;
  fs::path file_;
};

}  // namespace pleat::core

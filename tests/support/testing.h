// Helpers for every GoogleTest program.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include <gmock/gmock.h>

#include "pleat/base/error.h"

/// Asserts that a statement throws a pleat::Error whose message contains `text`.
#define EXPECT_ERROR(statement, text) \
  EXPECT_THAT([&] { statement; }, ::testing::ThrowsMessage<::pleat::Error>(::testing::HasSubstr(text)))

/// Ends a test that lacks a public data set. It is skipped, but fails if CI was given ../shared.
#define REQUIRE_SHARED_DATA(name)                                \
  if (!std::filesystem::exists(::pleat::shared_data(name))) {    \
    if (::pleat::ci_has_shared_folder()) {                       \
      FAIL() << "../shared/data/" << (name) << " is absent";     \
    }                                                            \
    GTEST_SKIP() << "../shared/data/" << (name) << " is absent"; \
  }

namespace pleat {

inline std::filesystem::path shared_folder() {
  return std::filesystem::path(PLEAT_SOURCE_DIR).parent_path() / "shared";
}

inline std::filesystem::path shared_data(const std::string& name) {
  return shared_folder() / "data" / name;
}

inline bool ci_has_shared_folder() {
  const char* ci = std::getenv("CI");
  return ci != nullptr && *ci != '\0' && std::filesystem::exists(shared_folder());
}

}  // namespace pleat

// Helpers for every GoogleTest program.
#pragma once

#include <filesystem>
#include <string>

#include <gmock/gmock.h>

#include "pleat/base/error.h"

/// Asserts that a statement throws a pleat::Error whose message contains `text`.
#define EXPECT_ERROR(statement, text) \
  EXPECT_THAT([&] { statement; }, ::testing::ThrowsMessage<::pleat::Error>(::testing::HasSubstr(text)))

/// Skips the test when the public data sets are not beside the checkout.
#define REQUIRE_SHARED_DATA()                               \
  if (!std::filesystem::exists(::pleat::shared_data(""))) { \
    GTEST_SKIP() << "../shared/data is absent";             \
  }

namespace pleat {

inline std::filesystem::path shared_data(const std::string& name) {
  return std::filesystem::path(PLEAT_SOURCE_DIR).parent_path() / "shared/data" / name;
}

}  // namespace pleat

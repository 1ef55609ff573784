// The page's files, which the script `embed` puts in the program's read-only data.
#pragma once

#include <span>
#include <string_view>

namespace pleat::web {

struct Asset {
  std::string_view path;
  std::string_view type;
  /// Changes with the contents.
  std::string_view tag;
  std::string_view gzipped;
};

std::span<const Asset> assets();

}  // namespace pleat::web

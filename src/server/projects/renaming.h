// Messages name a file as the researcher knows it, and not by where the server has put it.
#pragma once

#include <boost/algorithm/string/replace.hpp>

#include "pleat/base/error.h"
#include "pleat/server/storage/site.h"

namespace pleat::server {

/// Returns `work(report)`, with `name` in the place of `path` in all that it reports or throws.
template <typename Work>
auto renaming(const std::string& path, const std::string& name, const Report& report, const Work& work) {
  const auto renamed = [&](const std::string& text) { return boost::replace_all_copy(text, path, name); };
  try {
    return work(Report([&](const std::string& line) { report(renamed(line)); }));
  } catch (Error& error) {
    // In place, so that it keeps its class.
    error = Error("{}", renamed(error.what()));
    throw;
  }
}

}  // namespace pleat::server

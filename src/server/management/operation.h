// What the API's operations are given, and what they give back.
#pragma once

#include <span>
#include <variant>

#include "pleat/base/json.h"
#include "pleat/server/management/lab.h"

namespace pleat::server {

struct Document {
  std::string type;
  Content content;
};

/// One call, on its way through an operation.
struct Invocation {
  Site& site;
  const Call& call;
  const Report& report;
  const GpuFinder& find_gpus;
  /// What stands in the path for each "*" of the operation's.
  std::vector<std::string> ids;
  WallTime now;

  /// One of `ids`, as a number.
  int id(std::size_t index) const;
  /// The one that the first id names. Throws NotFound.
  Project project() const { return site.database.catalog.required_project(id(0)); }
  /// From the query; empty if it is absent.
  std::string text(const std::string& name) const;
  std::optional<std::int64_t> number(const std::string& name, std::int64_t least, std::int64_t most) const;
  /// Whether the query has format=text.
  bool wants_text() const;
};

using Outcome = std::variant<Json, Document>;

Document plain_text(std::string text);

struct Operation {
  std::string_view method;
  std::string_view path;
  /// The names that its query may have, with spaces between them.
  std::string_view query;
  Outcome (*run)(const Invocation&);
};

std::span<const Operation> project_operations();
std::span<const Operation> result_operations();
std::span<const Operation> host_operations();
std::span<const Operation> upload_operations();

/// The path is known, but not with this method.
class WrongMethod : public Error {
 public:
  using Error::Error;
};

/// The JSON answer to anything but a GET also has the lines that `report` heard, as "messages".
Document perform_call(Site& site, const Call& call, const GpuFinder& find_gpus, const Report& report);

}  // namespace pleat::server

#include "operation.h"

#include <algorithm>
#include <limits>

#include "pleat/base/command_line.h"
#include "pleat/base/text.h"

namespace pleat::server {
namespace {

/// What stands for each "*"; nothing if the path does not fit.
std::optional<std::vector<std::string>> match_path(std::string_view pattern,
                                                   const std::vector<std::string>& parts) {
  std::vector<std::string> ids;
  const auto fits = [&](const std::string& wanted, const std::string& part) {
    if (wanted == "*") {
      ids.push_back(part);
    }
    return wanted == "*" || wanted == part;
  };
  return std::ranges::equal(split(pattern, "/"), parts, fits) ? std::optional(ids) : std::nullopt;
}

std::pair<Operation, std::vector<std::string>> find_operation(const Call& call) {
  const std::vector<std::string> parts = split(call.path, "/");
  std::vector<std::string> methods;
  for (const auto group :
       {project_operations(), result_operations(), host_operations(), upload_operations()}) {
    for (const Operation& operation : group) {
      const std::optional<std::vector<std::string>> ids = match_path(operation.path, parts);
      if (ids && operation.method == call.method) {
        return {operation, *ids};
      }
      if (ids) {
        methods.emplace_back(operation.method);
      }
    }
  }
  if (methods.empty()) {
    throw NotFound("the API has no path {}. {}/openapi.yaml lists them", printable(call.path, 200),
                   kApiPrefix);
  }
  throw WrongMethod("{} takes {}, and not {}", printable(call.path, 200), join(methods, " or "),
                    printable(call.method, 20));
}

class LocalLab : public Lab {
 public:
  LocalLab(const fs::path& folder, const Backends& backends, GpuFinder find_gpus)
      : site_(folder, backends), find_gpus_(std::move(find_gpus)) {}

  Content perform(const Call& call, const Report& report) override {
    return perform_call(site_, call, find_gpus_, report).content;
  }

  std::unique_ptr<ResultSource> results(std::int64_t project) override {
    return stored_results(site_, project);
  }

 private:
  Site site_;
  GpuFinder find_gpus_;
};

}  // namespace

int Invocation::id(std::size_t index) const {
  return static_cast<int>(
      whole_number("a number in the path", ids.at(index), 0, std::numeric_limits<int>::max()));
}

std::string Invocation::text(const std::string& name) const {
  const auto found = call.query.find(name);
  return found == call.query.end() ? "" : found->second;
}

std::optional<std::int64_t> Invocation::number(const std::string& name, std::int64_t least,
                                               std::int64_t most) const {
  return call.query.contains(name) ? std::optional(whole_number(name, text(name), least, most))
                                   : std::nullopt;
}

bool Invocation::wants_text() const {
  return call.query.contains("format") && one_of("format", text("format"), {"json", "text"}) == "text";
}

Document plain_text(std::string text) {
  return {"text/plain; charset=utf-8", Content(std::move(text))};
}

Document perform_call(Site& site, const Call& call, const GpuFinder& find_gpus, const Report& report) {
  const auto [operation, ids] = find_operation(call);
  for (const auto& [name, value] : call.query) {
    if (std::ranges::count(split(operation.query), name) == 0) {
      throw UsageError("{} takes no '{}' in its query", printable(call.path, 200), printable(name, 40));
    }
    if (value.empty()) {
      throw UsageError("'{}' in the query has no value", name);
    }
  }
  std::vector<std::string> messages;
  const Report keep = [&](const std::string& line) { report(messages.emplace_back(line)); };
  Outcome outcome = operation.run({site, call, keep, find_gpus, ids, wall_now()});
  Json* json = std::get_if<Json>(&outcome);
  if (json != nullptr && call.method != "GET") {
    (*json)["messages"] = messages;
  }
  return json != nullptr ? Document{"application/json", Content(dump_json(*json) + '\n')}
                         : std::get<Document>(std::move(outcome));
}

std::unique_ptr<Lab> local_lab(const fs::path& folder, const Backends& backends, GpuFinder find_gpus) {
  return std::make_unique<LocalLab>(folder, backends, std::move(find_gpus));
}

}  // namespace pleat::server

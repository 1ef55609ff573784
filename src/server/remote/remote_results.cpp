// A project's results, read through the API.
#include <algorithm>

#include "pleat/base/limits.h"
#include "pleat/base/text.h"

#include "api_client.h"
#include "projects/record_json.h"

namespace pleat::server {
namespace {

class RemoteResults : public ResultSource {
 public:
  RemoteResults(const ApiClient& client, std::int64_t project)
      : client_(client),
        path_(fmt::format("/projects/{}", project)),
        project_(client.json({.path = path_})) {}

  std::int64_t project() override { return project_.at("id"); }
  std::string identity() override { return project_.at("identity"); }
  bool has_results() override { return project_.at("done") > 0; }

  std::vector<Run> runs() override {
    // Every run has a clone 0, and the others' progress is not needed.
    const Json answer = client_.json({.path = path_ + "/runs", .query = {{"clone", "0"}}});
    std::vector<Run> runs;
    for (const Json& run : answer.at("runs")) {
      runs.push_back(run_from_json(run));
    }
    return runs;
  }

  CloneHistory history(int run, int clone) override {
    try {
      return history_from_json(client_.json({.path = fmt::format("{}/runs/{}/clones/{}", path_, run, clone)}),
                               {.project = project(), .run = run, .clone = clone});
    } catch (const NotFound&) {
      return {};
    }
  }

  unitfile::Settings settings(const Run& run) override {
    ContentReader text(input(run, "core.xml").value().content);
    return unitfile::parse_settings(read_all(text, limits::kXmlBytes, "core.xml"), "core.xml");
  }

  std::optional<archive::Member> input(const Run& run, const std::string& name) override {
    return member_if_any(name, {.path = fmt::format("{}/runs/{}/inputs/{}", path_, run.run, name)});
  }

  bool has_files(const Unit& unit) override { return client_.json(about(unit, "")).at("stored"); }

  std::string where(const Unit& unit) override { return client_.url_of(about(unit, "").path); }

  Content file(const Unit& unit, const std::string& name) override {
    return client_.send(about_file(unit, name));
  }

  ResultFiles files(const Unit& unit, const std::vector<std::string>& names) override {
    ResultFiles found;
    for (const std::string& name : names) {
      if (std::optional<archive::Member> member = member_if_any(name, about_file(unit, name))) {
        found.files.push_back(*std::move(member));
      }
    }
    return found;
  }

  std::vector<archive::Member> all_files(const Unit& unit) override {
    const Json answer = client_.json(about(unit, "/files"));
    std::vector<archive::Member> files;
    for (const Json& entry : answer.at("files")) {
      const fs::path name = entry.at("name").get<std::string>();
      if (name.empty() || !name.is_relative() || std::count(name.begin(), name.end(), "..") > 0) {
        throw Error("{} lists the file '{}', which would lie outside --out", where(unit),
                    printable(name.string()));
      }
      files.push_back({name, file(unit, name)});
    }
    return files;
  }

 private:
  Call about(const Unit& unit, std::string_view rest) const {
    return {
        .path = fmt::format("{}/runs/{}/clones/{}/gens/{}{}", path_, unit.run, unit.clone, unit.gen, rest),
        .query = {{"result", unit.result_key}}};
  }

  Call about_file(const Unit& unit, const std::string& name) const {
    Call call = about(unit, "/file");
    call.query["name"] = name;
    return call;
  }

  std::optional<archive::Member> member_if_any(const std::string& name, const Call& call) const {
    try {
      return archive::Member{name, client_.send(call)};
    } catch (const NotFound&) {
      return std::nullopt;
    }
  }

  const ApiClient& client_;
  std::string path_;
  Json project_;
};

}  // namespace

std::unique_ptr<ResultSource> remote_results(const ApiClient& client, std::int64_t project) {
  return std::make_unique<RemoteResults>(client, project);
}

}  // namespace pleat::server

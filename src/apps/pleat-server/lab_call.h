// Turns a command's options into a call of the API, for a lab in a folder or at a URL.
#pragma once

#include <memory>
#include <string>

#include "pleat/base/json.h"
#include "pleat/server/management/lab.h"

#include "commands.h"

namespace pleat::server {

/// Declares the word LAB. Each option that is declared here becomes the member of its name, with underscores.
class LabCall {
 public:
  explicit LabCall(CommandLine& line) : line_(line), place_(line) {}

  /// The lab checks the values' limits.
  void number(const std::string& option, Need need = Need::kOptional);
  void text(const std::string& option);
  /// Runs, clones or atoms. It may be given more than once, and may not be empty.
  void list(const std::string& option);
  void flag(const std::string& option);
  /// Declares --project.
  void project(Need need = Need::kRequired) { line_.number("--project", project_id, 1, kMostInt, need); }

  std::string project_path(std::string_view rest = "") const {
    return fmt::format("/projects/{}{}", project_id, rest);
  }
  /// Empty if it was not given.
  std::string given(const char* member) const { return members.value(member, ""); }

  // These are for after the line has been parsed.

  std::unique_ptr<Lab> open() const;
  /// With the members as its body. Prints what the lab says.
  void send(const std::string& method, const std::string& path, const fs::path& inputs = {}) const;
  /// With the members as its query. Prints the answer.
  void show(const std::string& path) const;

  Json members = Json::object();
  std::int64_t project_id = 0;

 private:
  CommandLine& line_;
  Place place_;
};

}  // namespace pleat::server

#include "lab_call.h"

#include <algorithm>

#include "pleat/base/environment.h"
#include "pleat/base/text.h"

#include "local_gpus.h"

namespace pleat::server {
namespace {

std::string member_for(std::string_view option) {
  std::string name(option.substr(2));
  std::ranges::replace(name, '-', '_');
  return name;
}

}  // namespace

void LabCall::number(const std::string& option, Need need) {
  line_.option(
      option,
      [=, this](const std::string& value) {
        const std::optional<std::int64_t> number = parse_number<std::int64_t>(value);
        if (!number) {
          throw UsageError("{} must be a whole number, not '{}'", option, printable(value, 40));
        }
        members[member_for(option)] = *number;
      },
      need);
}

void LabCall::text(const std::string& option) {
  line_.option(option, [=, this](const std::string& value) { members[member_for(option)] = value; });
}

void LabCall::list(const std::string& option) {
  line_.option(option, [=, this](const std::string& value) {
    if (trim(value).empty()) {
      throw UsageError("{} needs a value", option);
    }
    const std::string earlier = given(member_for(option).c_str());
    members[member_for(option)] = earlier.empty() ? value : earlier + "," + value;
  });
}

void LabCall::flag(const std::string& option) {
  line_.flag(option, [=, this] { members[member_for(option)] = true; });
}

std::unique_ptr<Lab> LabCall::open() const {
  if (!place_.is_url()) {
    return local_lab(place_.folder, place_.backends, local_gpus);
  }
  if (!place_.backends.database.empty() || !place_.backends.store.empty()) {
    throw UsageError("--database and --store go with a folder, and not with a URL");
  }
  const std::string token(trim(variable("PLEAT_TOKEN")));
  if (token.empty()) {
    throw UsageError(
        "a URL needs a token in the variable PLEAT_TOKEN. Make one on the server with add-token");
  }
  return remote_lab(place_.folder, token);
}

void LabCall::send(const std::string& method, const std::string& path, const fs::path& inputs) const {
  open()->perform({method, path, {}, dump_json(members), inputs}, print_line);
}

void LabCall::show(const std::string& path) const {
  Call call{.path = path};
  for (const auto& [name, value] : members.get_ref<const Json::object_t&>()) {
    call.query[name] = value.is_string() ? value.get<std::string>() : value.dump();
  }
  ContentReader answer(open()->perform(call, print_line));
  FunctionSink screen([](std::string_view text) { fmt::print("{}", text); });
  copy_stream(answer, screen);
}

}  // namespace pleat::server

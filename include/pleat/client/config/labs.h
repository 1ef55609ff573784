// The labs in config.xml. The main lab's options stand outside every element, and each further lab has a
// <lab name='...'>. Of the options outside, such a lab takes only the user and the team.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pleat/client/config/editor.h"

namespace pleat::config {

inline constexpr std::size_t kMaxLabs = 16;

/// Whether it may stand inside a <lab>.
bool is_lab_option(const Option& option);
/// In lower case. Throws an Error with an example.
std::string check_lab_name(std::string_view name);

/// Nothing if the options outside every element name no lab.
std::optional<std::string> main_lab_name(const Values& values);
/// Each with the values that apply to it, the main lab first.
std::vector<LabConfig> all_labs(const Config& config);
/// Throws an Error that lists the labs.
LabConfig lab_named(const Config& config, std::string_view name);

struct Joining {
  std::string name;
  std::vector<Edit> edits;
};

/// `given` holds assignment-servers and trust-root, and may hold lab-name and other options of a lab. A lab
/// that has this address already, or that `same_root` names, is changed and not added.
Joining plan_join(const Config& config, Values given, const std::optional<std::string>& same_root);

/// Throws if a flag or variable gives that lab's passkey or project key, which would outlast the lab.
void require_secrets_in_file(const Config& config, std::string_view lab);
/// The edit that tells the daemon to leave. Throws if the daemon could not then remove the lab from the file.
Edit plan_leave(const Config& config, std::string_view name, bool hand_back);

}  // namespace pleat::config

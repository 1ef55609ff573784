#include "serve_settings.h"

#include <algorithm>
#include <array>
#include <set>

#include "pleat/base/limits.h"
#include "pleat/base/option_xml/xml_text.h"
#include "pleat/contracts/protocol/lab_news.h"
#include "pleat/server/api/address.h"

#include "commands.h"

namespace pleat::server {
namespace {

/// One option's value, and where it was given.
struct Given {
  std::string name;
  std::string text;
  /// What a relative path starts from.
  fs::path folder;

  std::int64_t number(std::int64_t least = 0, std::int64_t most = kMostInt) const {
    return whole_number(name, text, least, most);
  }
  fs::path path() const { return text.empty() ? fs::path() : fs::absolute(folder / text); }
  std::string line() const {
    return printable(text, 100) == text
               ? text
               : throw UsageError("{} takes one line of up to 100 bytes of UTF-8", name);
  }
  std::string version() const {
    return protocol::is_version(text)
               ? text
               : throw UsageError("{} takes a version such as 0.3.1, not '{}'", name, printable(text, 40));
  }
  bool flag() const {
    const std::optional<bool> value = parse_bool(text);
    return value ? *value : throw UsageError("{} must be true or false, not '{}'", name, printable(text, 40));
  }
};

struct Setting {
  std::string_view name;
  void (*set)(ServeSettings&, const Given&);
  bool is_flag = false;
};

// clang-format off
constexpr auto kSettings = std::to_array<Setting>({
  {"listen", [](ServeSettings& to, const Given& given) { to.listen = parse_endpoint(given.text); }},
  {"tls-cert", [](ServeSettings& to, const Given& given) { to.http.tls_certificate = given.path(); }},
  {"tls-key", [](ServeSettings& to, const Given& given) { to.http.tls_key = given.path(); }},
  {"max-connections", [](ServeSettings& to, const Given& given) { to.http.max_connections = given.number(1, 100'000); }},
  {"connections-per-address", [](ServeSettings& to, const Given& given) { to.http.connections_per_address = given.number(); }},
  {"units-per-host", [](ServeSettings& to, const Given& given) { to.service.units_per_host = given.number(); }},
  {"units-per-address", [](ServeSettings& to, const Given& given) { to.service.units_per_address = given.number(); }},
  {"upload-mib-per-host", [](ServeSettings& to, const Given& given) { to.service.upload_mib_per_host = given.number(); }},
  {"upload-mib-per-address", [](ServeSettings& to, const Given& given) { to.service.upload_mib_per_address = given.number(); }},
  {"rate-limit", [](ServeSettings& to, const Given& given) { to.service.requests_per_second = static_cast<int>(given.number()); }},
  {"title", [](ServeSettings& to, const Given& given) { to.service.lab_title = given.line(); }},
  {"announce-client", [](ServeSettings& to, const Given& given) { to.service.client_version = given.version(); }},
  {"trust-proxy", [](ServeSettings& to, const Given& given) { to.service.trust_proxy = given.flag(); }, true},
  {"no-status-page", [](ServeSettings& to, const Given& given) { to.service.status_page = !given.flag(); }, true},
});
// clang-format on

const Setting& setting_named(const std::string& name) {
  std::vector<std::string> names;
  for (const Setting& setting : kSettings) {
    if (setting.name == name) {
      return setting;
    }
    names.emplace_back(setting.name);
  }
  const std::optional<std::string> meant = closest_match(name, names);
  throw Error("there is no option '{}'{}", printable(name, 60),
              meant ? "; did you mean " + *meant + "?" : ". pleat-server serve --help lists them");
}

/// Without its quotes, or any comment after it.
std::string value_in(std::string_view written) {
  const std::string text = config::trim_pasted(written);
  for (const auto& [open, close] : std::initializer_list<std::pair<std::string_view, std::string_view>>{
           {"\"", "\""}, {"'", "'"}, {"\u201c", "\u201d"}, {"\u2018", "\u2019"}}) {
    if (const std::size_t end = text.find(close, open.size());
        text.starts_with(open) && end != std::string::npos) {
      return text.substr(open.size(), end - open.size());
    }
  }
  return config::trim_pasted(text.substr(0, std::min(text.find(" #"), text.find("\t#"))));
}

void apply_line(const std::string& line, const fs::path& folder, std::set<std::string>& seen,
                ServeSettings& settings) {
  const std::size_t equals = line.find('=');
  std::string name = to_lower(config::trim_pasted(line.substr(0, equals)));
  name.erase(0, name.find_first_not_of('-'));
  std::ranges::replace(name, '_', '-');
  if (equals == std::string::npos) {
    throw Error("this line has no '='. Write it as NAME = VALUE");
  }
  const std::string value = value_in(line.substr(equals + 1));
  if (!seen.insert(name).second) {
    throw Error("{} is set twice. Remove one", name);
  }
  if (name != "format") {
    setting_named(name).set(settings, {name, value, folder});
  } else if (value != "1") {
    throw Error("this version of Pleat reads only format 1. Upgrade Pleat");
  }
}

}  // namespace

ServeSettings parse_serve_file(std::string_view bytes, const fs::path& file) {
  ServeSettings settings;
  std::string text = config::to_utf8(bytes, file.string());
  if (text.find('\n') == std::string::npos) {
    std::ranges::replace(text, '\r', '\n');
  }
  std::set<std::string> seen;
  for (std::size_t start = 0, number = 1; start < text.size(); ++number) {
    const std::size_t end = std::min(text.find('\n', start), text.size());
    const std::string line = config::trim_pasted(text.substr(start, end - start));
    start = end + 1;
    try {
      if (!line.empty() && line.front() != '#' && line.front() != ';') {
        apply_line(line, file.parent_path(), seen, settings);
      }
    } catch (const Error& error) {
      throw Error("{}:{}: {}", file.string(), number, error.what());
    }
  }
  return settings;
}

ServeOptions::ServeOptions(CommandLine& line) {
  line.text("--config", file_);
  for (const Setting& setting : kSettings) {
    const std::string flag = fmt::format("--{}", setting.name);
    const auto take = [this, &setting, flag](const std::string& text) {
      ServeSettings tried;
      setting.set(tried, {flag, text});
      given_.emplace_back(setting.name, text);
    };
    setting.is_flag ? line.flag(flag, [take] { take("true"); }) : line.option(flag, take);
  }
}

ServeSettings ServeOptions::read() const {
  ServeSettings settings =
      file_.empty() ? ServeSettings() : parse_serve_file(read_file(file_, limits::kMessageBytes), file_);
  for (const auto& [name, text] : given_) {
    setting_named(name).set(settings, {name, text});
  }
  if (settings.http.tls_certificate.empty() != settings.http.tls_key.empty()) {
    throw UsageError("--tls-cert and --tls-key go together");
  }
  if (settings.service.trust_proxy) {
    // Every connection is the proxy's.
    settings.http.connections_per_address = 0;
  }
  return settings;
}

}  // namespace pleat::server

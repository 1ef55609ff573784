// The options for running unattended, as a batch job or with alerts, and the grammar of their lengths of
// time.
#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/client/config/length.h"
#include "pleat/system/net/url.h"

#include "option_tables.h"

namespace pleat::config {
namespace {

std::string check_length(const Option& option, std::string_view text) {
  try {
    parse_length(text);
  } catch (const Error& error) {
    throw Error("{}: {}", option.name, error.what());
  }
  return join(split(to_lower(text)), "");
}

std::string check_length_or_never(const Option& option, std::string_view text) {
  return to_lower(text) == "never" || text == "0" ? "never" : check_length(option, text);
}

/// The URL is a secret, so the error does not repeat it.
std::string check_webhook(const Option& option, std::string_view text) {
  if (const std::optional<net::Url> url = net::Url::parse(text);
      !url || !url->is_http() || split(text).size() != 1) {
    throw Error("{} must be a whole URL that begins with https:// or http://; copy it again", option.name);
  }
  return std::string(text);
}

Option length(std::string_view name, std::string_view default_value, std::string_view help) {
  return checked({name, Type::kText, Scope::kDaemon, default_value, help}, check_length);
}

}  // namespace

Duration parse_length(std::string_view text) {
  constexpr double kYear = 365 * 86400;
  const std::string lower = to_lower(trim(text));
  double seconds = 0;
  for (std::string_view rest = lower; !rest.empty();) {
    const std::size_t end = rest.find_first_of("smhd");
    const std::optional<double> count = parse_number<double>(trim(rest.substr(0, end)));
    if (end == std::string_view::npos || !(count >= 0)) {
      seconds = 0;
      break;
    }
    seconds += *count * (rest[end] == 's' ? 1 : rest[end] == 'm' ? 60 : rest[end] == 'h' ? 3600 : 86400);
    rest.remove_prefix(end + 1);
  }
  if (!(seconds >= 1 && seconds <= kYear)) {
    throw Error("'{}' is not a length of time from a second to a year; write it like 30m, 2h or 1h30m",
                printable(text, 40));
  }
  return std::chrono::round<Duration>(std::chrono::duration<double>(seconds));
}

std::vector<Option> service_options() {
  using enum Type;
  using enum Scope;
  return {
      length("max-run-time", "",
             "Stop this long after the start, as on SIGTERM, and exit with 6; such as 3h50m"),
      {"exit-when-no-work", kBool, kDaemon, "false",
       "Exit when nothing has folded for no-work-wait: 3 for no work, 4 for no server, 5 for no device"},
      length("no-work-wait", "1m", "How long exit-when-no-work keeps trying"),
      {"hand-back-on-exit", kBool, kDaemon, "false",
       "Before exiting, return the units with their checkpoints for another machine to continue"},
      length("hand-back-timeout", "1m",
             "How long that may take; what is left is kept, and the exit code is 7"),
      checked({"alert-after", kText, kDaemon, "30m",
               "How long a slot that ought to fold may fail to before that is an alert, or never"},
              check_length_or_never),
      checked({"webhook", kSecret, kDaemon, "", "A URL of ntfy, Slack or Discord that is sent each alert"},
              check_webhook, Reach::kLocal),
      {"webhook-format", kChoice, kDaemon, "auto",
       "auto goes by the URL's host, and takes any unknown one for ntfy", "auto ntfy slack discord"},
  };
}

}  // namespace pleat::config

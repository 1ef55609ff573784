// Posts each alert's start and end to the user's webhook, in order. What makes an alert often stops the
// network too, so a message waits, in a file, until it is taken.
#include <deque>

#include <boost/algorithm/string/replace.hpp>

#include "pleat/base/json.h"
#include "pleat/base/text.h"
#include "pleat/client/engine/names.h"
#include "pleat/client/runner/membership.h"
#include "pleat/system/io/this_process.h"

#include "part.h"

namespace pleat::daemon {
namespace {

using config::WebhookFormat;

constexpr int kQueueFormat = 1;
constexpr std::size_t kMostWaitingMessages = 100;
/// Discord takes 2,000 characters, and its escapes may double the length.
constexpr std::size_t kLongestMessage = 900;
constexpr Duration kFirstPostDelay = std::chrono::seconds(2);
constexpr Duration kLongestPostDelay = std::chrono::minutes(10);

/// The text may hold a server's words, which must not become markup, a link's disguise or a mention.
std::string webhook_body(WebhookFormat format, std::string text) {
  if (format == WebhookFormat::kSlack) {
    for (const auto& [letter, entity] : {std::pair("&", "&amp;"), {"<", "&lt;"}, {">", "&gt;"}}) {
      boost::replace_all(text, letter, entity);
    }
    return dump_json({{"text", text}, {"mrkdwn", false}, {"unfurl_links", false}, {"unfurl_media", false}});
  }
  if (format == WebhookFormat::kDiscord) {
    for (const std::string letter : {"\\", "*", "_", "~", "`", "|", "<", "["}) {
      boost::replace_all(text, letter, "\\" + letter);
    }
    constexpr int kSuppressEmbeds = 4;
    return dump_json(
        {{"content", text}, {"allowed_mentions", {{"parse", Json::array()}}}, {"flags", kSuppressEmbeds}});
  }
  return text;
}

struct PostFailure {
  std::string cause;
  /// The service has refused the message itself, so to send it again is no use.
  bool is_final = false;
  Duration wait{};
};

std::optional<PostFailure> post_message(const config::Settings& settings, const std::string& text,
                                        const std::stop_token& stop) {
  const WebhookFormat format = settings.alerts.format;
  const std::string body = webhook_body(format, text);
  try {
    const net::ClientReply reply =
        net::perform({.method = "POST",
                      .url = settings.alerts.webhook,
                      .headers = {format == WebhookFormat::kNtfy ? "Content-Type: text/plain; charset=utf-8"
                                                                 : "Content-Type: application/json"},
                      .open_body = [&] { return std::make_unique<StringSource>(body); },
                      .body_size = body.size()},
                     runner::http_options(settings, {}), stop);
    if (reply.ok()) {
      return std::nullopt;
    }
    return PostFailure{
        fmt::format("{} answered with HTTP status {}", net::origin_of(settings.alerts.webhook), reply.status),
        reply.status < 500 && reply.status != 408 && reply.status != 429,
        reply.retry_after().value_or(Duration{})};
  } catch (const std::exception& error) {
    return PostFailure{printable(error.what())};
  }
}

std::deque<std::string> load_queue(const fs::path& file) {
  try {
    return !fs::exists(file) ? std::deque<std::string>()
                             : decode_json(read_file(file), file.string(), [&](const Json& json) {
                                 if (json.at("format") != kQueueFormat) {
                                   throw Error("{} is from a newer Pleat", file.string());
                                 }
                                 return json.at("messages").get<std::deque<std::string>>();
                               });
  } catch (const std::exception& error) {
    log::warning("The alerts that waited for the webhook will not be sent: {}", error.what());
    return {};
  }
}

void save_queue(const fs::path& file, const std::deque<std::string>& messages) {
  try {
    if (messages.empty()) {
      remove_tree(file);
    } else {
      write_file_atomically(file, dump_json({{"format", kQueueFormat}, {"messages", messages}}), 0600);
    }
  } catch (const std::exception& error) {
    log::warning("A restart may lose or repeat an alert for the webhook: {}", error.what());
  }
}

class Webhook : public Part {
 public:
  explicit Webhook(const Services& services)
      : services_(services),
        waiting_(load_queue(services.data.webhook_queue())),
        timer_(services.loop, [this] { post_next(); }) {
    if (!waiting_.empty()) {
      timer_.set(mono_now());
    }
  }

  void on_step(const engine::Event& /*event*/, const engine::Effects& effects) override {
    for (const engine::Change& change : effects.changes) {
      const auto* alert = std::get_if<engine::AlertChange>(&change);
      if (alert == nullptr || services_.settings()->alerts.webhook.empty() ||
          waiting_.size() >= kMostWaitingMessages) {
        continue;
      }
      waiting_.push_back(
          printable(fmt::format("Pleat on {}: {}: {}", io::host_name(), alert->ended ? "Alert over" : "Alert",
                                to_string(alert->alert.reason)),
                    kLongestMessage));
      save_queue(services_.data.webhook_queue(), waiting_);
      if (waiting_.size() == 1) {
        post_next();
      }
    }
  }

  void annotate(engine::Status& status) const override {
    if (problem_ && !services_.settings()->alerts.webhook.empty()) {
      status.problems.push_back(*problem_);
    }
  }

 private:
  void post_next() {
    const std::shared_ptr<const config::Settings> settings = services_.settings();
    if (settings->alerts.webhook.empty()) {
      waiting_.clear();
      save_queue(services_.data.webhook_queue(), waiting_);
    }
    if (!waiting_.empty()) {
      services_.workers.start([this, settings, text = waiting_.front()](const std::stop_token& stop) {
        services_.loop.post([this, failure = post_message(*settings, text, stop)] { on_posted(failure); });
      });
    }
  }

  void on_posted(const std::optional<PostFailure>& failure) {
    const std::optional<engine::Reason> before = std::exchange(problem_, std::nullopt);
    if (failure) {
      problem_ = {"the webhook did not take an alert: " + failure->cause,
                  failure->is_final ? "Check webhook and webhook-format"
                                    : "It will be sent again; if this lasts, check webhook"};
      if (problem_ != before) {
        log::warning("{}", to_string(*problem_));
      }
    }
    if (failure && !failure->is_final) {
      timer_.set(mono_now() + std::clamp(failure->wait, delay_, kLongestPostDelay));
      delay_ = std::min(2 * delay_, kLongestPostDelay);
      return;
    }
    delay_ = kFirstPostDelay;
    waiting_.pop_front();
    save_queue(services_.data.webhook_queue(), waiting_);
    post_next();
  }

  const Services& services_;
  /// The first is being sent, or waits for the timer.
  std::deque<std::string> waiting_;
  Duration delay_ = kFirstPostDelay;
  std::optional<engine::Reason> problem_;
  io::Timer timer_;
};

}  // namespace

std::unique_ptr<Part> make_webhook(const Services& services, control::Backend& /*backend*/) {
  return std::make_unique<Webhook>(services);
}

}  // namespace pleat::daemon

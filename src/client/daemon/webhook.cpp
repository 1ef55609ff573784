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
constexpr Duration kLate = std::chrono::minutes(1);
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

struct Message {
  WallTime time;
  std::string text;

  /// One that comes late must not read as news.
  std::string dated() const {
    return wall_now() - time < kLate ? text : fmt::format("{} (delayed since {})", text, format_iso(time));
  }
};

std::deque<Message> read_queue(const Json& json) {
  if (json.at("format") != kQueueFormat) {
    throw Error("their file is from a newer Pleat");
  }
  std::deque<Message> messages;
  for (const Json& message : json.at("messages")) {
    messages.push_back({WallTime(Duration(message.at("time_ms").get<std::int64_t>())), message.at("text")});
  }
  return messages;
}

std::deque<Message> load_queue(const fs::path& file) {
  try {
    return fs::exists(file) ? decode_json(read_file(file), file.string(), read_queue) : std::deque<Message>();
  } catch (const std::exception& error) {
    log::warning("The alerts that waited for the webhook will not be sent: {}", error.what());
    return {};
  }
}

void save_queue(const fs::path& file, const std::deque<Message>& messages) {
  Json list = Json::array();
  for (const Message& message : messages) {
    list.push_back({{"time_ms", message.time.time_since_epoch().count()}, {"text", message.text}});
  }
  try {
    if (messages.empty()) {
      remove_tree(file);
    } else {
      write_file_atomically(file, dump_json({{"format", kQueueFormat}, {"messages", list}}), 0600);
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
        timer_(services.loop, [this] { post_next(); }) {}

  void on_configured() override {
    const config::AlertSettings before = std::exchange(target_, services_.settings()->alerts);
    if (target_.webhook == before.webhook && target_.format == before.format) {
      return;
    }
    problem_.reset();
    retry_at_once();
  }

  void on_step(const engine::Event& event, const engine::Effects& effects) override {
    for (const engine::Change& change : effects.changes) {
      if (const auto* alert = std::get_if<engine::AlertChange>(&change); alert != nullptr && has_webhook()) {
        add(*alert);
      }
    }
    if (const auto* set = std::get_if<engine::SetIntent>(&event);
        set != nullptr && set->intent == engine::Intent::kFold) {
      retry_at_once();
    }
  }

  void annotate(engine::Status& status) const override {
    if (problem_ && has_webhook()) {
      status.problems.push_back(*problem_);
    }
  }

 private:
  bool has_webhook() const { return !services_.settings()->alerts.webhook.empty(); }

  void add(const engine::AlertChange& change) {
    if (waiting_.size() >= kMostWaitingMessages) {
      // The first may be on its way.
      log::warning("Too many alerts wait for the webhook, so this one is dropped: {}", waiting_[1].text);
      waiting_.erase(waiting_.begin() + 1);
    }
    waiting_.push_back({wall_now(), printable(fmt::format("Pleat on {}: {}: {}", io::host_name(),
                                                          change.ended ? "Alert over" : "Alert",
                                                          to_string(change.alert.reason)),
                                              kLongestMessage)});
    save_queue(services_.data.webhook_queue(), waiting_);
    if (waiting_.size() == 1) {
      post_next();
    }
  }

  void retry_at_once() {
    delay_ = kFirstPostDelay;
    post_next();
  }

  void post_next() {
    if (posting_ || waiting_.empty() || !has_webhook()) {
      return;
    }
    posting_ = true;
    services_.workers.start([this, settings = services_.settings(),
                             text = waiting_.front().dated()](const std::stop_token& stop) {
      services_.loop.post([this, failure = post_message(*settings, text, stop)] { on_posted(failure); });
    });
  }

  void on_posted(const std::optional<PostFailure>& failure) {
    posting_ = false;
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
  std::deque<Message> waiting_;
  bool posting_ = false;
  /// As when it was last configured.
  config::AlertSettings target_;
  Duration delay_ = kFirstPostDelay;
  std::optional<engine::Reason> problem_;
  io::Timer timer_;
};

}  // namespace

std::unique_ptr<Part> make_webhook(const Services& services, control::Backend& /*backend*/) {
  return std::make_unique<Webhook>(services);
}

}  // namespace pleat::daemon

// Asks each lab for its name, the volunteer's ranks and the client that it announces: at the start, after a
// result is credited, and a few times a day.
#include "pleat/client/runner/membership.h"

#include "part.h"

namespace pleat::daemon {
namespace {

using namespace std::chrono_literals;

constexpr Duration kNewsPeriod = 6h;
constexpr Duration kNewsRetry = 10min;
/// The server counts afresh at most once a second.
constexpr Duration kNewsAfterCredit = 2s;
/// However short the units are.
constexpr Duration kLeastTimeBetweenRanks = 1min;

class LabNewsWatch : public Part {
 public:
  explicit LabNewsWatch(const Services& services)
      : services_(services), timer_(services.loop, [this] { ask_due(); }) {}

  void on_configured() override {
    std::map<engine::LabId, Watched> before = std::exchange(labs_, {});
    for (const runner::Lab& lab : services_.labs()) {
      if (!lab.assignment_servers.empty()) {
        const Watched fresh{.question = {lab.assignment_servers, lab.user, lab.team},
                            .ca_file = lab.tls_ca_file};
        const Watched& old = before[lab.id()];
        labs_[lab.id()] = old.question == fresh.question && old.ca_file == fresh.ca_file ? old : fresh;
      }
    }
    ask_due();
  }

  void on_step(const engine::Event& /*event*/, const engine::Effects& effects) override {
    for (const engine::Change& change : effects.changes) {
      const auto* closed = std::get_if<engine::ClosedUnit>(&change);
      if (closed != nullptr && closed->outcome == engine::Outcome::kCredited &&
          closed->record.terms.extended && labs_.contains(closed->record.terms.lab)) {
        Watched& lab = labs_.at(closed->record.terms.lab);
        if (lab.ranks_due <= mono_now()) {
          lab.ranks_due = std::max(mono_now() + kNewsAfterCredit, lab.ranks_due + kLeastTimeBetweenRanks);
          lab.due = lab.ranks_due;
          ask_due();
        }
      }
    }
  }

 private:
  struct Question {
    std::vector<std::string> servers;
    std::string user;
    int team = 0;

    bool operator==(const Question&) const = default;
  };

  struct Watched {
    Question question;
    fs::path ca_file;
    MonoTime due;
    /// When it was, or will be, asked on account of a credit.
    MonoTime ranks_due;
    /// After a failure, the next server is asked.
    std::size_t failures = 0;
  };

  void ask_due() {
    MonoTime next = MonoTime::max();
    for (auto& [id, lab] : labs_) {
      if (lab.due <= mono_now()) {
        lab.due = mono_now() + kNewsPeriod;
        ask(id, lab);
      }
      next = std::min(next, lab.due);
    }
    labs_.empty() ? timer_.cancel() : timer_.set(next);
  }

  void ask(const engine::LabId& id, const Watched& lab) {
    services_.workers.start(
        [this, id, question = lab.question, failures = lab.failures,
         http = runner::http_options(*services_.settings(), lab.ca_file)](const std::stop_token& stop) {
          std::optional<protocol::LabNews> news;
          try {
            const std::string& server = question.servers[failures % question.servers.size()];
            news = runner::fetch_news(server, question.user, question.team, http, stop)
                       .value_or(protocol::LabNews{});
          } catch (const std::exception& error) {
            log::debug("No news from a lab: {}", error.what());
          }
          services_.loop.post([this, id, question, news] { hear(id, question, news); });
        });
  }

  void hear(const engine::LabId& id, const Question& question, const std::optional<protocol::LabNews>& news) {
    const auto lab = labs_.find(id);
    if (lab == labs_.end() || lab->second.question != question) {
      return;
    }
    if (news) {
      services_.emit(engine::NewsHeard{id, *news});
      return;
    }
    ++lab->second.failures;
    lab->second.due = std::min(lab->second.due, mono_now() + kNewsRetry);
    ask_due();
  }

  const Services& services_;
  std::map<engine::LabId, Watched> labs_;
  io::Timer timer_;
};

}  // namespace

std::unique_ptr<Part> make_lab_news(const Services& services, control::Backend& /*backend*/) {
  return std::make_unique<LabNewsWatch>(services);
}

}  // namespace pleat::daemon

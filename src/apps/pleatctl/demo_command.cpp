#include "demo_command.h"

#include <algorithm>
#include <cstdio>
#include <numeric>

#include "pleat/base/lines.h"
#include "pleat/base/text.h"
#include "pleat/host/gpus/probe.h"
#include "pleat/system/io/event_loop.h"
#include "pleat/system/io/process.h"
#include "pleat/system/io/screen.h"
#include "pleat/system/net/listening.h"

#include "bundled.h"

namespace pleat {
namespace {

using namespace std::chrono_literals;

constexpr int kDefaultUnits = 3;
constexpr int kBarWidth = 30;
constexpr std::size_t kMaxLineBytes = 4096;

template <typename... Args>
void say(fmt::format_string<Args...> format, Args&&... args) {
  fmt::print(format, std::forward<Args>(args)...);
  std::fflush(stdout);
}

void run_server_command(std::vector<std::string> arguments) {
  const std::string name = arguments.front();
  const io::Captured run = io::run_captured({bundled_program("pleat-server"), std::move(arguments)}, 10min);
  if (!run.status || !run.status->success()) {
    throw Error("pleat-server {} failed: {}", name, trim(run.errors));
  }
}

/// What stands in `line` between `before` and `after`.
std::optional<std::string_view> between(std::string_view line, std::string_view before,
                                        std::string_view after) {
  const std::size_t start = line.find(before);
  if (start == std::string_view::npos) {
    return std::nullopt;
  }
  line.remove_prefix(start + before.size());
  return after.empty() ? line : line.substr(0, line.find(after));
}

/// Turns the daemon's log into a few lines of live progress.
class Narrator {
 public:
  explicit Narrator(std::int64_t units) : units_(units) {}

  void read(std::string_view line) {
    if (const auto slot = between(line, "Initialized folding slot ", "")) {
      note(fmt::format("Slot {}", *slot));
    } else if (const auto address = between(line, ":The dashboard is at ", "")) {
      note(fmt::format("Watch it fold at {}", *address));
    } else if (line.find("Downloading core") != std::string_view::npos) {
      note("Downloading, verifying and testing the core");
    } else if (const auto generation = between(line, ", Gen ", ")")) {
      generation_ = parse_number<int>(*generation).value_or(0) + 1;
      shown_ = -1;
    } else if (const auto platform = between(line, ":  Using ", " ")) {
      platform_ = *platform;
    } else if (const auto percent = between(line, " steps (", "%)");
               percent && between(line, ":Completed ", "")) {
      show(parse_number<int>(*percent).value_or(0));
    } else if (const auto speed = between(line, "Average performance: ", " ")) {
      speeds_.push_back(parse_number<double>(*speed).value_or(0));
      note(fmt::format("  {:.1f} ns/day", speeds_.back()));
    } else if (const auto warning = between(line, ":WARNING:", "");
               warning && !between(line, " says: ", "")) {
      // A server's "no work", while one generation waits for the last, is routine.
      note(fmt::format("Warning: {}", *warning));
      in_trouble_ = in_trouble_ || line.find("Trying again") != std::string_view::npos;
    }
  }

  bool in_trouble() const { return in_trouble_; }
  double speed() const {
    return std::reduce(speeds_.begin(), speeds_.end()) / static_cast<double>(speeds_.size());
  }
  const std::string& platform() const { return platform_; }
  void forget_trouble() { in_trouble_ = false; }

 private:
  void note(const std::string& text) { say("{}{}\n", std::exchange(bar_open_, false) ? "\n" : "", text); }

  void show(int percent) {
    // In a file, a line for each fifth is enough.
    if (!terminal_ && shown_ >= 0 && percent / 20 == shown_ / 20) {
      return;
    }
    shown_ = percent;
    bar_open_ = terminal_;
    say("{}Generation {} of {} on {}  [{:.<{}}] {:3}%{}", terminal_ ? "\r" : "", generation_, units_,
        platform_, std::string(std::clamp(percent, 0, 100) * kBarWidth / 100, '#'), kBarWidth, percent,
        terminal_ ? "" : "\n");
  }

  std::int64_t units_;
  bool terminal_ = io::output_is_terminal();
  bool bar_open_ = false;
  bool in_trouble_ = false;
  int generation_ = 0;
  int shown_ = -1;
  std::string platform_;
  std::vector<double> speeds_;
};

/// A child whose output is read line by line. It is stopped gently when this object goes.
class Child {
 public:
  Child(io::EventLoop& loop, io::ProcessSpec spec, std::function<void(std::string_view)> on_line)
      : lines_(kMaxLineBytes, std::move(on_line)) {
    io::Pipe pipe = io::make_pipe();
    spec.output = spec.errors = &pipe.write;
    // Loopback must not go through the user's proxy.
    spec.environment["no_proxy"] = "127.0.0.1";
    process_.emplace(spec);
    output_.emplace(
        loop, std::move(pipe.read), [this](std::string_view bytes) { lines_.write(bytes); },
        [&loop] { loop.stop(); });
  }

  ~Child() { stop(); }

  bool stop() {
    process_->ask_to_stop();
    const std::optional<io::ExitStatus> status = process_->wait(30s);
    return status && status->success();
  }

 private:
  LineSplitter lines_;
  std::optional<io::Process> process_;
  std::optional<io::Stream> output_;
};

class Demo {
 public:
  explicit Demo(std::int64_t units) : units_(units), narrator_(units) {
    loop_.on(io::Notice::kStopRequested, [] { throw Error("the demo was stopped"); });
  }

  void start_server() {
    say("Starting a private server at {} with villin, a small protein in water\n", url_);
    run_server_command({"init", server_, "--url", url_, "--key-bits", "2048"});
    run_server_command({"publish-core", server_, bundled_core_archive().string()});
    run_server_command({"add-project", server_, bundled_demo_inputs().string(), "--id", "1", "--gens",
                        std::to_string(units_), "--no-trial"});
    serving_.emplace(loop_, io::ProcessSpec{bundled_program("pleat-server"), {"serve", server_}},
                     [this](std::string_view line) {
                       last_line_ = line;
                       if (line.find("Listening on") != std::string_view::npos) {
                         listening_ = true;
                         loop_.stop();
                       }
                     });
    loop_.run();
    if (!listening_) {
      throw Error("the server did not start: {}", last_line_);
    }
  }

  /// Returns whether every unit was folded; gives up at the first trouble.
  bool fold(bool use_gpus) {
    narrator_.forget_trouble();
    bool clean_exit = false;
    const Child daemon(
        loop_,
        {bundled_program("pleatd"),
         {"--data-directory", (scratch_.path() / (use_gpus ? "client" : "cpu-client")).string(),
          "--assignment-servers", url_, "--trust-root", server_ + "/root.pem", "--max-units",
          std::to_string(units_), "--exit-when-done", "--core-priority=normal", "--min-free-disk=50",
          // The core is the one that came with this program.
          "--sandbox=partial",
          // The usual ports are left to the machine's own daemon.
          "--command-enable=false", "--http-addresses=127.0.0.1:0", use_gpus ? "--gpu=true" : "--gpu=false"}},
        [&, this](std::string_view line) {
          last_line_ = line;
          clean_exit = line.ends_with(":Clean exit");
          narrator_.read(line);
          if (narrator_.in_trouble()) {
            loop_.stop();
          }
        });
    loop_.run();
    return clean_exit;
  }

  void finish(const fs::path& out) {
    run_server_command({"export", server_, "--project", "1", "--out", out.string()});
    say("\nFolded {} generation{} at {:.1f} ns/day on {}.\n", units_, units_ == 1 ? "" : "s",
        narrator_.speed(), narrator_.platform());
    for (const auto& [label, extension] :
         {std::pair("Topology:  ", ".pdb"), std::pair("Trajectory:", ".xtc")}) {
      for (const fs::directory_entry& entry : fs::recursive_directory_iterator(out)) {
        if (entry.path().extension() == extension) {
          say("{} {}\n", label, entry.path().string());
        }
      }
    }
  }

  /// Whether trouble came before any unit was taken, so that another device can still fold them all.
  bool can_start_over() const { return narrator_.platform().empty() && narrator_.in_trouble(); }
  const std::string& last_line() const { return last_line_; }

 private:
  std::int64_t units_;
  TemporaryDirectory scratch_{fs::temp_directory_path(), "pleat-demo-work-"};
  std::string server_ = (scratch_.path() / "server").string();
  std::string url_ = fmt::format("http://127.0.0.1:{}", net::port_of(net::listen_on("127.0.0.1", 0)));
  Narrator narrator_;
  io::EventLoop loop_;
  std::optional<Child> serving_;
  bool listening_ = false;
  std::string last_line_;
};

}  // namespace

int demo_command(CommandLine& line) {
  std::int64_t units = kDefaultUnits;
  fs::path out = fs::temp_directory_path() /
                 fmt::format("pleat-demo-{}-{}", format_time(wall_now(), "%Y%m%d-%H%M%S"), io::process_id());
  line.number("--units", units, 1, 10'000);
  line.text("--out", out);
  line.parse();

  Demo demo(units);
  demo.start_server();
  const bool has_gpu = std::ranges::any_of(host::probe_devices({}).gpus, &host::Gpu::usable);
  bool folded = demo.fold(has_gpu);
  if (!folded && has_gpu && demo.can_start_over()) {
    say("Folding on the processor instead; pleatctl doctor explains the GPUs\n");
    folded = demo.fold(false);
  }
  if (!folded) {
    throw Error("the demo could not finish: {}", demo.last_line());
  }
  demo.finish(fs::absolute(out));
  return 0;
}

}  // namespace pleat

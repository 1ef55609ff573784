#include "pleat/client/runner/core_process.h"

#include "pleat/base/error.h"
#include "pleat/base/overloaded.h"
#include "pleat/base/text.h"

namespace pleat::runner {
namespace {

using namespace std::chrono_literals;

constexpr Duration kPollInterval = 1s;
/// How long a core that is throttled from outside works at a stretch.
constexpr Duration kWorkSlice = 100ms;
constexpr std::size_t kMaxLogLineBytes = 1000;
constexpr std::uint64_t kMaxLogBytesPerPoll = 64 << 10;
constexpr std::size_t kMaxLastWords = 600;

std::uint64_t size_or_zero(const fs::path& path) {
  try {
    return InputFile(path, Links::kRefuse).size();
  } catch (const Error&) {
    return 0;
  }
}

std::optional<coreapi::UnitInfo> read_unit_info(const fs::path& path) {
  try {
    return coreapi::decode_unit_info(read_file(path, 64 << 10, Links::kRefuse));
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

LogTail::LogTail(fs::path path, std::function<void(std::string_view)> on_line)
    : path_(std::move(path)), lines_(kMaxLogLineBytes, std::move(on_line)), offset_(size_or_zero(path_)) {}

void LogTail::poll() {
  try {
    InputFile file(path_, Links::kRefuse);
    const std::uint64_t size = file.size();
    offset_ = size < offset_ ? 0 : offset_;
    if (size - offset_ > kMaxLogBytesPerPoll) {
      lines_.write(
          fmt::format("\n({} of this log skipped)\n", format_size(size - offset_ - kMaxLogBytesPerPoll)));
      offset_ = size - kMaxLogBytesPerPoll;
    }
    std::string text(size - offset_, '\0');
    file.seek(offset_);
    text.resize(read_fully(file, text));
    offset_ += text.size();
    bytes_read_ += text.size();
    lines_.write(text);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the core has not made it yet, or made it a link.
  }
}

void LogTail::finish() {
  poll();
  lines_.flush();
}

CoreProcess::CoreProcess(io::EventLoop& loop, CoreJob job, std::function<void(engine::Event)> emit)
    : job_(std::move(job)),
      emit_(std::move(emit)),
      log_(job_.folder / coreapi::kLogFile, job_.on_log),
      reports_(coreapi::kMaxLineBytes, [this](std::string_view line) { on_report(line); }),
      errors_(kMaxLastWords,
              [this](std::string_view line) {
                last_words_.append(last_words_.empty() ? "" : " ").append(line);
                last_words_.erase(0, last_words_.size() - std::min(last_words_.size(), kMaxLastWords));
              }),
      poll_timer_(loop, [this] { poll_files(); }),
      rest_timer_(loop, [this] { set_resting(!resting_); }) {
  io::Pipe error_pipe = io::make_pipe();
  io::Pipe channel = io::make_socket_pair();
  // Only the process keeps the confinement, which holds handles.
  io::ProcessSpec spec = std::exchange(job_.process, {});
  spec.errors = &error_pipe.write;
  if (job_.native) {
    spec.channel = &channel.write;
    spec.channel_variable = coreapi::kChannelVariable;
    channel_.emplace(
        loop, std::move(channel.read), [this](std::string_view bytes) { reports_.write(bytes); }, [] {});
  }
  process_.emplace(spec);
  error_pipe_.emplace(
      loop, std::move(error_pipe.read), [this](std::string_view bytes) { errors_.write(bytes); }, [] {});
  poll_timer_.set(mono_now() + kPollInterval);
}

void CoreProcess::release() {
  if (channel_) {
    channel_->send(coreapi::encode(coreapi::Command{coreapi::Command::Kind::kGo}));
  }
}

void CoreProcess::throttle(int percent) {
  if (channel_) {
    channel_->send(coreapi::encode(coreapi::Command{coreapi::Command::Kind::kThrottle, percent}));
  } else if (const int before = std::exchange(usage_percent_, percent); before == 100 || percent == 100) {
    set_resting(false);
  }
}

void CoreProcess::set_resting(bool resting) {
  if (std::exchange(resting_, resting) != resting) {
    process_->set_suspended(resting);
  }
  if (usage_percent_ == 100) {
    rest_timer_.cancel();
  } else {
    rest_timer_.set(mono_now() +
                    (resting ? kWorkSlice * (100 - usage_percent_) / usage_percent_ : kWorkSlice));
  }
}

void CoreProcess::stop() {
  if (channel_) {
    channel_->send(coreapi::encode(coreapi::Command{coreapi::Command::Kind::kStop}));
  } else {
    throttle(100);
    process_->ask_to_stop();
  }
}

void CoreProcess::kill() {
  process_->kill();
}

std::optional<engine::Event> CoreProcess::poll_exit() {
  const std::optional<io::ExitStatus> status = process_->wait(0ms);
  if (!status) {
    return std::nullopt;
  }
  if (channel_) {
    channel_->drain();
  }
  error_pipe_->drain();
  errors_.flush();
  log_.finish();
  if (refused_) {
    return engine::LaunchFailed{job_.run, *refused_};
  }
  return engine::CoreExited{.run = job_.run,
                            .code = status->code,
                            .cause = status->cause,
                            .ended_by = status->name(),
                            .verdict = verdict_,
                            .last_words = printable(last_words_)};
}

void CoreProcess::on_report(std::string_view line) {
  const std::optional<coreapi::Report> report = coreapi::decode_report(line);
  if (!report || refused_) {
    return;
  }
  std::visit(Overloaded{[&](const coreapi::Progress& progress) {
                          emit_(engine::CoreProgressed{job_.run, progress});
                        },
                        [&](const coreapi::Opened& opened) { check_identity(opened); },
                        [&](const coreapi::Verdict& verdict) { verdict_ = verdict; }},
             *report);
}

void CoreProcess::check_identity(const coreapi::Opened& opened) {
  const coreapi::GpuChoice wanted = job_.gpu.value_or(coreapi::GpuChoice{});
  const bool by_uuid = !wanted.uuid.empty() && !opened.uuid.empty();
  const std::string& asked = by_uuid ? wanted.uuid : wanted.pci;
  const std::string& got = by_uuid ? opened.uuid : opened.pci;
  const bool on_processor = opened.platform == "CPU" || opened.platform == "Reference";
  if (job_.gpu && (on_processor || (!asked.empty() && !got.empty() && asked != got))) {
    refused_ = {
        engine::Fault::kDevice,
        {fmt::format("the core opened {} {} instead of this slot's GPU {}", opened.device_name, got, asked),
         "Run pleatctl doctor, and report this to the lab"}};
    kill();
    return;
  }
  emit_(engine::CoreOpened{job_.run, opened});
}

void CoreProcess::poll_files() {
  poll_timer_.set(mono_now() + kPollInterval);
  log_.poll();
  if (job_.native) {
    return;
  }
  // Without the channel, a core shows its progress in whole frames, and that it is alive by its log.
  coreapi::Progress progress{.activity = static_cast<std::int64_t>(log_.bytes_read())};
  if (const auto info = read_unit_info(job_.folder / coreapi::kInfoFile);
      info && info->core_type == job_.core_type) {
    progress.phase = coreapi::Phase::kStepping;
    progress.step = progress.checkpoint_step = info->done;
    progress.total_steps = info->total;
  }
  emit_(engine::CoreProgressed{job_.run, progress});
}

}  // namespace pleat::runner

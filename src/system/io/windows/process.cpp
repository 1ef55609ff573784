#include "pleat/system/io/process.h"

#include <array>
#include <map>
#include <mutex>

#include "pleat/system/io/confinement.h"
#include "pleat/system/windows/api.h"

#include "command_line.h"
#include "notices.h"
#include "transfer.h"

extern "C" {
NTSYSAPI LONG NTAPI NtSuspendProcess(HANDLE process);  // NOLINT(readability-identifier-naming)
NTSYSAPI LONG NTAPI NtResumeProcess(HANDLE process);   // NOLINT(readability-identifier-naming)
}

namespace pleat::io {
namespace {

using namespace std::chrono_literals;
using windows::raw;

constexpr std::size_t kMaxCapturedBytes = 1 << 20;
/// What a shell on Linux gives for a killed program.
constexpr DWORD kKilledCode = 137;
constexpr DWORD kFirstErrorStatus = 0xC0000000;
/// The Task Manager and taskkill end a process with the first, and PowerShell with the second.
constexpr std::array<DWORD, 2> kKillersCodes{1, MAXDWORD};
constexpr DWORD kAbortCode = 3;

/// Any program may exit with 1 or 3, but none that has a channel does.
ExitCause cause_of(DWORD code, bool has_channel) {
  if (code == kKilledCode || (has_channel && std::ranges::count(kKillersCodes, code) > 0)) {
    return ExitCause::kKilled;
  }
  if (code == STATUS_CONTROL_C_EXIT || code == DBG_TERMINATE_PROCESS) {
    return ExitCause::kEndedFromOutside;
  }
  return (code >= kFirstErrorStatus && code != MAXDWORD) || (has_channel && code == kAbortCode)
             ? ExitCause::kCrashed
             : ExitCause::kExited;
}

OsHandle make_job(const ProcessSpec& spec) {
  OsHandle job = windows::own(CreateJobObjectW(nullptr, nullptr));
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  // The children of one that lives on are left outside, since a core's job limits the desktop and so may not
  // be nested in another.
  limits.BasicLimitInformation.LimitFlags =
      JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION |
      (spec.orphan == Orphan::kLivesOn ? JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK
                                       : JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE);
  JOBOBJECT_BASIC_UI_RESTRICTIONS desktop{JOB_OBJECT_UILIMIT_DESKTOP | JOB_OBJECT_UILIMIT_DISPLAYSETTINGS |
                                          JOB_OBJECT_UILIMIT_EXITWINDOWS | JOB_OBJECT_UILIMIT_READCLIPBOARD |
                                          JOB_OBJECT_UILIMIT_SYSTEMPARAMETERS |
                                          JOB_OBJECT_UILIMIT_WRITECLIPBOARD};
  if (!job ||
      SetInformationJobObject(raw(job), JobObjectExtendedLimitInformation, &limits, sizeof limits) == 0 ||
      (spec.confinement &&
       SetInformationJobObject(raw(job), JobObjectBasicUIRestrictions, &desktop, sizeof desktop) == 0)) {
    windows::throw_last_error("cannot make a job for {}", spec.program.string());
  }
  return job;
}

/// The handles that a child inherits, and the job in which it is born.
class Inheritance {
 public:
  explicit Inheritance(const OsHandle& job) : job_(raw(job)) {}
  Inheritance(const Inheritance&) = delete;
  Inheritance& operator=(const Inheritance&) = delete;

  ~Inheritance() {
    if (!list_.empty()) {
      DeleteProcThreadAttributeList(reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(list_.data()));
    }
  }

  /// Returns the handle as the child will know it.
  HANDLE add(const OsHandle& handle) {
    HANDLE copy = nullptr;
    if (DuplicateHandle(GetCurrentProcess(), raw(handle), GetCurrentProcess(), &copy, 0, TRUE,
                        DUPLICATE_SAME_ACCESS) == 0) {
      windows::throw_last_error("cannot prepare a child's handles");
    }
    owned_.push_back(windows::own(copy));
    return handles_.emplace_back(copy);
  }

  LPPROC_THREAD_ATTRIBUTE_LIST attributes() {
    SIZE_T size = 0;
    InitializeProcThreadAttributeList(nullptr, 2, 0, &size);
    list_.resize(size);
    auto* list = reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(list_.data());
    if (InitializeProcThreadAttributeList(list, 2, 0, &size) == 0 ||
        UpdateProcThreadAttribute(list, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST, handles_.data(),
                                  handles_.size() * sizeof(HANDLE), nullptr, nullptr) == 0 ||
        UpdateProcThreadAttribute(list, 0, PROC_THREAD_ATTRIBUTE_JOB_LIST, &job_, sizeof job_, nullptr,
                                  nullptr) == 0) {
      windows::throw_last_error("cannot prepare a child's handles");
    }
    return list;
  }

 private:
  HANDLE job_;
  std::vector<OsHandle> owned_;
  std::vector<HANDLE> handles_;
  std::vector<std::byte> list_;
};

PROCESS_INFORMATION start(const ProcessSpec& spec, const OsHandle& job) {
  const OsHandle nowhere = windows::open_file("NUL", GENERIC_READ | GENERIC_WRITE, OPEN_EXISTING);
  Inheritance inheritance(job);
  const auto stream = [&](const OsHandle* given) {
    return inheritance.add(given != nullptr ? *given : nowhere);
  };
  STARTUPINFOEXW startup{{.cb = sizeof startup,
                          .dwFlags = STARTF_USESTDHANDLES | STARTF_FORCEOFFFEEDBACK,
                          .hStdInput = stream(spec.input),
                          .hStdOutput = stream(spec.output),
                          .hStdError = stream(spec.errors)}};
  Environment environment = spec.environment;
  if (spec.channel != nullptr) {
    environment[spec.channel_variable] = std::to_string(HandleToLong(inheritance.add(*spec.channel)));
  }
  startup.lpAttributeList = inheritance.attributes();
  // Without a console of its own a hook would open one. A core needs none, and may not reach the parent's.
  const DWORD flags = EXTENDED_STARTUPINFO_PRESENT | CREATE_UNICODE_ENVIRONMENT |
                      (spec.confinement ? DETACHED_PROCESS : CREATE_NO_WINDOW) |
                      (spec.priority == Priority::kIdle  ? IDLE_PRIORITY_CLASS
                       : spec.priority == Priority::kLow ? BELOW_NORMAL_PRIORITY_CLASS
                                                         : 0);
  PROCESS_INFORMATION child{};
  if (CreateProcessAsUserW(spec.confinement ? raw(spec.confinement->token) : nullptr, spec.program.c_str(),
                           to_command_line(spec).data(), nullptr, nullptr, TRUE, flags,
                           to_block(environment).data(),
                           spec.working_directory.empty() ? nullptr : spec.working_directory.c_str(),
                           &startup.StartupInfo, &child) == 0) {
    windows::throw_last_error("cannot start {}", spec.program.string());
  }
  CloseHandle(child.hThread);
  return child;
}

void CALLBACK on_child_ended(void* /*context*/, BOOLEAN /*timed_out*/) {
  announce(Notice::kChildEnded);
}

/// Takes what has arrived, and returns whether there was any.
bool take_output(Transfer& pipe, std::string& text) {
  if (pipe.met_end() && !pipe.is_started()) {
    return false;
  }
  if (!pipe.is_started()) {
    pipe.start_reading();
  }
  if (!pipe.wait(0)) {
    return false;
  }
  text += pipe.bytes().substr(0, kMaxCapturedBytes - text.size());
  return true;
}

}  // namespace

std::string ExitStatus::name() const {
  return code < 0 || code > UINT16_MAX ? fmt::format("status 0x{:08X}", static_cast<DWORD>(code))
                                       : fmt::format("exit code {}", code);
}

std::string ExitStatus::describe() const {
  static const std::map<DWORD, const char*> meanings{
      {STATUS_ACCESS_VIOLATION, "Access violation"},  {STATUS_DLL_INIT_FAILED, "A library did not start"},
      {STATUS_DLL_NOT_FOUND, "A library is missing"}, {STATUS_ILLEGAL_INSTRUCTION, "Illegal instruction"},
      {STATUS_STACK_BUFFER_OVERRUN, "Aborted"},       {STATUS_STACK_OVERFLOW, "Stack overflow"}};
  const auto meaning = meanings.find(code);
  return meaning == meanings.end() ? name() : fmt::format("{} ({})", name(), meaning->second);
}

struct Process::Handles {
  OsHandle job;
  OsHandle process;
  HANDLE wait = nullptr;
  bool has_channel = false;
};

Process::Process(const ProcessSpec& spec)
    : handles_(
          std::make_shared<Handles>(Handles{.job = make_job(spec), .has_channel = spec.channel != nullptr})) {
  const PROCESS_INFORMATION child = start(spec, handles_->job);
  handles_->process = windows::own(child.hProcess);
  pid_ = static_cast<int>(child.dwProcessId);
  if (RegisterWaitForSingleObject(&handles_->wait, child.hProcess, on_child_ended, nullptr, INFINITE,
                                  WT_EXECUTEONLYONCE) == 0) {
    windows::throw_last_error("cannot wait for {}", spec.program.string());
  }
}

Process::~Process() {
  kill();
  // A process that is stuck inside a driver outlasts even this, and must not hold its parent.
  wait(2s);
  UnregisterWaitEx(handles_->wait, INVALID_HANDLE_VALUE);
}

void Process::ask_to_stop() {
  TerminateJobObject(raw(handles_->job), STATUS_CONTROL_C_EXIT);
}

void Process::kill() {
  TerminateJobObject(raw(handles_->job), kKilledCode);
}

void Process::set_suspended(bool suspended) {
  (suspended ? NtSuspendProcess : NtResumeProcess)(raw(handles_->process));
}

std::optional<ExitStatus> Process::reap(int patience) {
  DWORD code = 0;
  if (!status_ && WaitForSingleObject(raw(handles_->process), patience) == WAIT_OBJECT_0 &&
      GetExitCodeProcess(raw(handles_->process), &code) != 0) {
    kill();
    status_ = {static_cast<int>(code), cause_of(code, handles_->has_channel)};
  }
  return status_;
}

std::optional<ExitStatus> Process::wait(Duration timeout) {
  return reap(static_cast<int>(std::clamp<Duration::rep>(timeout.count(), 0, INT_MAX)));
}

ExitStatus Process::wait() {
  if (!reap(static_cast<int>(INFINITE))) {
    windows::throw_last_error("cannot wait for process {}", pid_);
  }
  return *status_;
}

Captured run_captured(ProcessSpec spec, Duration timeout) {
  const MonoTime deadline = mono_now() + timeout;
  Pipe output = make_pipe();
  Pipe errors = make_pipe();
  spec.output = &output.write;
  spec.errors = &errors.write;
  Process process(spec);
  output.write = {};
  errors.write = {};

  Captured captured;
  Transfer from_output(output.read);
  Transfer from_errors(errors.read);
  while (mono_now() < deadline) {
    const bool had_output = take_output(from_output, captured.output);
    if (!take_output(from_errors, captured.errors) && !had_output) {
      // What it wrote just before its end has now been taken too.
      if (captured.status) {
        break;
      }
      captured.status = process.wait(20ms);
    }
  }
  return captured;
}

std::optional<fs::path> find_program(const std::string& name) {
  std::array<wchar_t, MAX_PATH> found{};
  const std::wstring path = windows::widen(variable(current_environment(), "PATH"));
  const DWORD size =
      SearchPathW(path.c_str(), windows::widen(name).c_str(), L".exe", found.size(), found.data(), nullptr);
  return size > 0 && size < found.size() ? std::optional<fs::path>(found.data()) : std::nullopt;
}

OsHandle watch_process(int pid) {
  OsHandle process = windows::own(OpenProcess(SYNCHRONIZE | PROCESS_QUERY_LIMITED_INFORMATION, FALSE, pid));
  if (!process) {
    windows::throw_last_error("cannot watch process {}", pid);
  }
  return process;
}

}  // namespace pleat::io

#include <fcntl.h>

#include "pleat/system/io/event_loop.h"
#include "pleat/system/io/file_lock.h"
#include "pleat/system/io/local_socket.h"
#include "pleat/system/io/process.h"
#include "pleat/system/io/workers.h"

#include "support/testing.h"

namespace pleat::io {
namespace {

using namespace std::chrono_literals;

ProcessSpec shell(const std::string& script) {
  return {.program = "/bin/sh", .arguments = {"-c", script}};
}

TEST(Process, ReportsOutputErrorsAndHowItEnded) {
  const Captured run = run_captured(shell("echo out; echo err >&2; exit 3"), 60s);

  EXPECT_EQ(run.output, "out\n");
  EXPECT_EQ(run.errors, "err\n");
  EXPECT_EQ(run.status->code, 3);
  EXPECT_FALSE(run_captured(shell("exec sleep 600"), 10ms).status);
  EXPECT_ERROR(Process({.program = "/absent"}), "cannot start /absent: No such file");
}

TEST(Process, SaysWhyItEndedIfItDidNotExit) {
  const auto ending = [](const std::string& signal) {
    return Process(shell("ulimit -c 0; kill -" + signal + " $$")).wait();
  };

  EXPECT_EQ(ending("TERM").cause, ExitCause::kEndedFromOutside);
  EXPECT_EQ(ending("KILL").cause, ExitCause::kKilled);
  const ExitStatus crash = ending("ABRT");
  EXPECT_EQ(crash.cause, ExitCause::kCrashed);
  EXPECT_EQ(crash.code, 134);
  EXPECT_EQ(crash.name(), "signal 6");
  EXPECT_EQ(crash.describe(), "signal 6 (Aborted)");
}

TEST(Process, InheritsNoStrayDescriptor) {
  const OsHandle stray(fcntl(0, F_DUPFD, 7));

  EXPECT_EQ(run_captured(shell(fmt::format("test -e /proc/$$/fd/{}", stray.get())), 60s).status->code, 1);
}

TEST(FileLock, ExcludesOthersNamesItsHolderAndEndsWithIt) {
  const TemporaryDirectory folder;
  const fs::path path = folder.path() / "lock";
  std::optional<FileLock> lock = FileLock::try_acquire(path);

  EXPECT_FALSE(FileLock::try_acquire(path));
  EXPECT_EQ(FileLock::holder(path), fmt::format("process {}", getpid()));
  lock.reset();
  EXPECT_TRUE(FileLock::try_acquire(path));
}

TEST(Stream, DeliversEverythingBeforeItEndsOnASocketWithALongPath) {
  const TemporaryDirectory folder;
  const fs::path path = folder.path() / std::string(150, 'x') / "control.sock";
  make_directories(path.parent_path());
  const std::string sent(1 << 20, 'a');
  std::string received;
  EventLoop loop;
  std::optional<Stream> server;
  const Acceptor acceptor(loop, listen_at(path), [&](OsHandle fd) {
    server.emplace(
        loop, std::move(fd), [](std::string_view) {}, [&] { server.reset(); });
    server->send(sent);
    server->finish();
  });
  const Stream client(
      loop, connect_to(path, 60s), [&](std::string_view bytes) { received += bytes; }, [&] { loop.stop(); });

  loop.run();

  EXPECT_EQ(received, sent);
}

TEST(Stream, CutsOffAPeerThatNeverReads) {
  EventLoop loop;
  Pipe ends = make_socket_pair();
  bool ended = false;
  Stream stream(
      loop, std::move(ends.read), [](std::string_view) {},
      [&] {
        ended = true;
        loop.stop();
      });

  for (int i = 0; i < 10; ++i) {
    stream.send(std::string(1 << 20, 'a'));
  }
  loop.run();

  EXPECT_TRUE(ended);
}

TEST(Workers, PostBackToTheLoopAndStopOnRequest) {
  EventLoop loop;
  Workers workers;
  int answers = 0;
  for (int i = 0; i < 8; ++i) {
    workers.start([&](const std::stop_token& stop) {
      loop.post([&] { ++answers == 8 ? loop.stop() : void(); });
      std::mutex mutex;
      std::unique_lock lock(mutex);
      std::condition_variable_any().wait(lock, stop, [] { return false; });
    });
  }

  loop.run();

  EXPECT_EQ(answers, 8);
  EXPECT_TRUE(workers.stop(60s));
}

}  // namespace
}  // namespace pleat::io

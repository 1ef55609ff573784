// One thread's event loop. Only post() may be called from other threads. An object that is destroyed, even
// from its own callback, calls back no more.
#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "pleat/base/clock.h"
#include "pleat/base/files.h"

namespace pleat::io {

/// What the operating system can tell a program.
enum class Notice { kStopRequested, kReloadRequested, kChildEnded };

class EventLoop {
 public:
  EventLoop();
  ~EventLoop();

  /// Runs until stop().
  void run();
  void stop();
  void post(std::function<void()> task);
  /// One kChildEnded may stand for several children, or for none.
  void on(Notice notice, const std::function<void()>& handler);

 private:
  friend class Timer;
  friend class Stream;
  friend class Acceptor;
  friend class FileWatch;
  struct State;
  std::unique_ptr<State> state_;
};

class Timer {
 public:
  Timer(EventLoop& loop, std::function<void()> on_time);
  ~Timer();

  /// Replaces any earlier time.
  void set(MonoTime time);
  void cancel();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// A pipe or a connected socket.
class Stream {
 public:
  /// `on_end` comes once, when the peer has closed and all was written, or the stream has failed.
  Stream(EventLoop& loop, OsHandle fd, std::function<void(std::string_view)> on_data,
         std::function<void()> on_end);
  ~Stream();

  /// Never blocks. A peer that leaves too much unread is cut off.
  void send(std::string_view bytes);
  /// Stops reading, and ends once all is written.
  void finish();
  /// Delivers at once what has already arrived.
  void drain();

  std::size_t unsent() const;
  /// `on_written` comes when bytes that had to wait have all left.
  void on_written(std::function<void()> on_written);
  /// With this, the stream outlives the end of its input: it ends only after finish().
  void on_input_end(std::function<void()> on_input_end);
  /// While held, nothing is read, so a peer that goes on writing has to wait.
  void hold_input(bool held);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// Hands over each connection to a listening socket.
class Acceptor {
 public:
  Acceptor(EventLoop& loop, OsHandle listener, std::function<void(OsHandle)> on_connection);
  ~Acceptor();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace pleat::io

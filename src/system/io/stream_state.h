// The part of a stream that is the same on every system.
#pragma once

#include "loop_state.h"

namespace pleat::io {

struct Stream::State : std::enable_shared_from_this<State> {
  /// Each system defines it, and open_on(), which makes one.
  struct System;
  static std::shared_ptr<State> open_on(asio::io_context& context, OsHandle handle);

  explicit State(asio::io_context& own_context) : context(own_context) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  virtual ~State() = default;

  /// Returns whether there may be more at once.
  virtual bool read_once() = 0;
  virtual void when_readable(Completion completion) = 0;
  /// Writes what it can of `queued`. Returns whether that was all.
  virtual bool write_once() = 0;
  virtual void when_writable(Completion completion) = 0;
  virtual std::size_t unsent() const = 0;

  void await_data();
  void on_readable();
  void end_input();
  void write_some();
  void on_writable();
  void finish();
  /// Never from inside a call by the owner, which may be in the middle of something.
  void end_soon();
  void end();

  asio::io_context& context;
  std::function<void(std::string_view)> on_data;
  std::function<void()> on_end;
  std::function<void()> on_written;
  std::function<void()> on_input_end;
  std::string queued;
  bool open = true;
  bool reading = true;
  bool finishing = false;
  bool held = false;
  bool awaiting_data = false;
};

}  // namespace pleat::io

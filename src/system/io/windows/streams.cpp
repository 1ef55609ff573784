#include <utility>

#include "signal_wait.h"
#include "stream_state.h"
#include "transfer.h"

namespace pleat::io {

struct Stream::State::System final : State {
  System(asio::io_context& own_context, OsHandle own_handle)
      : State(own_context),
        handle(std::move(own_handle)),
        is_process(GetProcessId(windows::raw(handle)) != 0),
        readable(make_wait(context, is_process ? handle : input.event())),
        writable(make_wait(context, output.event())) {}

  bool read_once() override {
    if (is_process) {
      if (WaitForSingleObject(windows::raw(handle), 0) == WAIT_OBJECT_0) {
        end_input();
      }
      return false;
    }
    if (!input.is_started()) {
      input.start_reading();
    }
    if (!input.wait(0)) {
      return false;
    }
    if (input.met_end()) {
      end_input();
      return false;
    }
    if (!input.bytes().empty()) {
      // The owner may start the next read.
      on_data(std::string(input.bytes()));
    }
    return true;
  }

  void when_readable(Completion completion) override {
    if (!is_process && !input.is_started()) {
      input.start_reading();
    }
    readable.async_wait(std::move(completion));
  }

  bool write_once() override {
    if (output.is_started()) {
      output.wait(INFINITE);
    }
    if (queued.empty()) {
      return true;
    }
    output.start_writing(std::exchange(queued, {}));
    return output.wait(0);
  }

  void when_writable(Completion completion) override { writable.async_wait(std::move(completion)); }

  std::size_t unsent() const override {
    return queued.size() + (output.is_started() ? output.bytes().size() : 0);
  }

  OsHandle handle;
  /// From watch_process().
  bool is_process;
  Transfer input{handle};
  Transfer output{handle};
  SignalWait readable;
  SignalWait writable;
};

std::shared_ptr<Stream::State> Stream::State::open_on(asio::io_context& context, OsHandle handle) {
  return std::make_shared<System>(context, std::move(handle));
}

}  // namespace pleat::io

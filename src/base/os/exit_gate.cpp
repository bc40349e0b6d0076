#include "base/os/exit_gate.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <thread>

#include "base/fail.hpp"

namespace tilemint {
namespace {

using namespace std::chrono_literals;

// No mutex, since a forked child must be able to exit whatever the parent's other threads held.
std::atomic<int> inside = 0;
std::atomic<pid_t> exiting_thread = 0;
thread_local bool is_background = false;
thread_local int own_gates = 0;

void close_gate() {
  if (exiting_thread.exchange(::gettid()) != 0) return;
  const auto deadline = std::chrono::steady_clock::now() + 10s;
  while (inside > own_gates && std::chrono::steady_clock::now() < deadline) std::this_thread::sleep_for(1ms);
}

/// NVRTC adds exit handlers all through its first compile, and those would run before ours. But the exiting thread's
/// own variables are destroyed before any handler runs.
void watch_main_thread() {
  struct Watch {
    ~Watch() { close_gate(); }  // NOLINT(cppcoreguidelines-special-member-functions)
  };
  if (::gettid() == ::getpid()) thread_local const Watch watch;
}

[[gnu::constructor]] void at_load() {
  watch_main_thread();
  ::pthread_atfork(nullptr, nullptr, [] { inside = own_gates; });
}

}  // namespace

ExitGate::ExitGate() {
  watch_main_thread();
  ++inside;
  if (is_exiting() && exiting_thread != ::gettid()) {
    --inside;
    if (is_background) fail(Status::internal, "the process is exiting");
    std::this_thread::sleep_for(2s);  // and no longer, since a destructor may be waiting for this very thread
    ++inside;
  }
  ++own_gates;
}

ExitGate::~ExitGate() {
  --own_gates;
  --inside;
}

void ExitGate::arm() {
  static std::atomic<int> times = 0;
  if (times++ < 16) std::atexit(close_gate);
}

void ExitGate::mark_background_thread() { is_background = true; }
bool ExitGate::is_background_thread() { return is_background; }
bool ExitGate::is_exiting() { return exiting_thread != 0; }

}  // namespace tilemint

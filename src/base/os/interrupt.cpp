#include "base/os/interrupt.hpp"

#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/fail.hpp"

namespace tilemint {
namespace {

// A plain pointer, since static destructors may call in after the thread's variables are gone.
thread_local const InterruptCheck* own_check = nullptr;
thread_local bool is_checking = false;

}  // namespace

void set_interrupt_check(InterruptCheck check) {
  struct Holder {
    InterruptCheck check;
    ~Holder() { own_check = nullptr; }
  };
  thread_local Holder holder;
  holder.check = std::move(check);
  own_check = holder.check ? &holder.check : nullptr;
}

bool is_interrupted() {
  if (own_check == nullptr || is_checking) return false;
  struct Checking {
    Checking() { is_checking = true; }
    ~Checking() { is_checking = false; }
  };
  const Checking checking;
  return (*own_check)();
}

void check_interrupt() {
  if (is_interrupted()) fail(Status::interrupted, "the call was interrupted");
}

void check_interrupt_in_loop() {
  thread_local std::chrono::steady_clock::time_point due;
  if (own_check == nullptr || std::chrono::steady_clock::now() < due) return;
  check_interrupt();
  due = std::chrono::steady_clock::now() + poll_interval;
}

void rethrow_if_interrupt(const Error& error) {
  if (error.status() == Status::interrupted) throw error;
}

void InterruptibleMutex::lock() {
  using namespace std::chrono_literals;
  const Owner self{::getpid(), ::gettid()};
  for (auto pause = 10us;; pause = std::min(2 * pause, 2000us)) {
    Owner owner = owner_;
    if (owner.process != self.process && owner_.compare_exchange_strong(owner, self)) {
      depth_ = 1;
      return;
    }
    if (owner.process == self.process && owner.thread == self.thread) {
      ++depth_;
      return;
    }
    if (pause == 2000us) check_interrupt_in_loop();
    std::this_thread::sleep_for(pause);
  }
}

void InterruptibleMutex::unlock() {
  if (--depth_ == 0) owner_ = Owner{0, 0};
}

}  // namespace tilemint

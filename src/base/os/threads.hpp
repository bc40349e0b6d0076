#pragma once

#include <pthread.h>

#include <csignal>
#include <system_error>
#include <thread>
#include <utility>

namespace tilemint {

/// A thread that takes none of the host program's signals. It is not joinable if the system has no thread to give.
template <class F>
std::jthread start_thread_without_signals(F&& f) {
  sigset_t all;
  sigset_t previous;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &previous);
  std::jthread thread;
  try {
    thread = std::jthread(std::forward<F>(f));
  } catch (const std::exception&) {
  }
  ::pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  return thread;
}

}  // namespace tilemint

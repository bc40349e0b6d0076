#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>

#include "cli/commands.hpp"

namespace tilemint::cli {
namespace {

std::atomic<int> caught = 0;

void end_by_signal(int /*alarm*/ = 0) {
  if (caught == 0) return;
  std::signal(caught, SIG_DFL);
  std::raise(caught);
}

/// The alarm is for a wait that the library cannot break, such as for a kernel that never ends.
void note_signal(int number) {
  if (caught.exchange(number) != 0) return end_by_signal();
  std::signal(SIGALRM, end_by_signal);
  ::alarm(1);
}

}  // namespace

void end_if_signalled() { end_by_signal(); }

void end_cleanly_on_signals() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action {};
    if (::sigaction(number, nullptr, &action) != 0 || action.sa_handler == SIG_IGN) continue;  // as under nohup
    action.sa_handler = note_signal;
    ::sigaction(number, &action, nullptr);
  }
  set_interrupt_check([] { return caught != 0; });
  std::atexit([] { end_by_signal(); });  // after the library's own handlers, which are added later
}

}  // namespace tilemint::cli

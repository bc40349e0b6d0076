#include "compiler/host_guard.hpp"

#include <sys/resource.h>

#include <csignal>

#include "base/os/imports.hpp"

namespace tilemint::compiler {
namespace {

thread_local bool is_guarded = false;

int guarded_sigaction(int number, const struct sigaction* wanted, struct sigaction* old) {
  return ::sigaction(number, is_guarded ? nullptr : wanted, old);
}

sighandler_t guarded_signal(int number, sighandler_t handler) {
  return is_guarded ? SIG_DFL : std::signal(number, handler);
}

int guarded_setrlimit(int resource, const rlimit* limit) { return is_guarded ? 0 : ::setrlimit(resource, limit); }

}  // namespace

HostGuard::HostGuard() { is_guarded = true; }
HostGuard::~HostGuard() { is_guarded = false; }
bool HostGuard::is_active() { return is_guarded; }

void HostGuard::cover(const void* inside) {
  redirect_import(inside, "sigaction", reinterpret_cast<void*>(guarded_sigaction));
  redirect_import(inside, "signal", reinterpret_cast<void*>(guarded_signal));
  redirect_import(inside, "setrlimit", reinterpret_cast<void*>(guarded_setrlimit));
}

}  // namespace tilemint::compiler

// NVRTC takes over SIGINT, SIGTERM and SIGXFSZ while it parses, restores them with other flags, and changes the stack's
// limit. It has no option against that. So where it must run in the host program, its calls for those do nothing.
#pragma once

namespace tilemint::compiler {

/// While one lives, the libraries given to `cover` cannot change signal handlers or limits from this thread.
class HostGuard {
 public:
  HostGuard();
  HostGuard(const HostGuard&) = delete;
  HostGuard& operator=(const HostGuard&) = delete;
  ~HostGuard();

  /// `inside` is any address in the library. The host program's own use of it stays as it was.
  static void cover(const void* inside);
  static bool is_active();
};

}  // namespace tilemint::compiler

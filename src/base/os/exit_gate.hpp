#pragma once

namespace tilemint {

/// Keeps the process's exit from destroying NVRTC or the driver under a thread that is inside them. While one lives,
/// exit() waits, for a few seconds at most.
class ExitGate {
 public:
  /// Once the exit has begun, a background thread gets an Error here, and any other but the exiting one is held back.
  ExitGate();
  ExitGate(const ExitGate&) = delete;
  ExitGate& operator=(const ExitGate&) = delete;
  ~ExitGate();

  /// Exit handlers run in reverse order, so this follows anything that may have added some.
  static void arm();

  /// Says that nobody waits for this thread's work.
  static void mark_background_thread();
  static bool is_background_thread();
  static bool is_exiting();
};

}  // namespace tilemint

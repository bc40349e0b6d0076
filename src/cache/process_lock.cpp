#include "cache/process_lock.hpp"

#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <random>

#include "base/os/interrupt.hpp"
#include "base/os/threads.hpp"

namespace tilemint::cache {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto beat_interval = 250ms;
constexpr auto longest_silence = 3s;

/// It tells the process and the time. It is above 1, the length of a lock that has no heartbeat.
std::uint64_t present_length() {
  static const std::uint32_t seed = std::random_device()();
  const std::uint32_t process = seed + static_cast<std::uint32_t>(::getpid()) * 0x9E3779B9U;
  return 2 + std::uint64_t{process} + Clock::now().time_since_epoch() / beat_interval;
}

/// The last length that stood still. All locks of a stopped process have about the same, so it is waited for once.
std::atomic<std::uint64_t> stopped_length = 0;

void beat(const std::stop_token& stop, File& file, std::uint64_t slot) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleep;
  while (!sleep.wait_for(lock, stop, beat_interval, [&] { return stop.stop_requested(); }))
    file.try_lock(slot, present_length());
}

}  // namespace

ProcessLock::ProcessLock(std::unique_ptr<File> locks, std::uint64_t slot, Seconds timeout) : file(std::move(locks)) {
  const Clock::time_point start = Clock::now();
  Clock::time_point last_beat = start;
  std::uint64_t last_length = 0;
  for (auto pause = 50us; (state = file->try_lock(slot, present_length())) == File::Lock::busy;
       pause = std::min(2 * pause, 10000us)) {
    const std::uint64_t length = file->length_of_lock(slot);
    if (length <= 1 || length != last_length) last_beat = Clock::now();
    last_length = length;
    if (Clock::now() - last_beat > longest_silence) stopped_length = length;
    const std::uint64_t stopped = stopped_length;
    is_holder_stopped = length > 1 && length + 1 >= stopped && length <= stopped + 1;
    if (is_holder_stopped || Clock::now() - start >= timeout) return;
    check_interrupt_in_loop();
    std::this_thread::sleep_for(pause);
  }
  if (state == File::Lock::held)
    heartbeat_ = start_thread_without_signals(
        [held = file.get(), slot](const std::stop_token& stop) { beat(stop, *held, slot); });
}

}  // namespace tilemint::cache

#include "compiler/helper_pool.hpp"

#include <pthread.h>

#include <algorithm>
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <mutex>

#include "base/immortal.hpp"
#include "base/os/threads.hpp"

namespace tilemint::compiler {
namespace {

class IdleHelpers {
 public:
  IdleHelpers() {
    const auto resume = [] { immortal<IdleHelpers>().entry_.unlock(); };
    ::pthread_atfork([] { immortal<IdleHelpers>().end_all().release(); }, resume, resume);
    std::atexit([] { immortal<IdleHelpers>().end_all(); });
  }

  Helper take(std::uint64_t memory_limit) {
    const std::lock_guard entry(entry_);
    const std::lock_guard lock(mutex_);
    if (idle_.empty() || idle_.back().memory_limit != memory_limit) return nullptr;
    Helper helper = std::move(idle_.back().helper);
    idle_.pop_back();
    return helper;
  }

  void keep(Helper helper, std::uint64_t memory_limit) {
    const std::lock_guard entry(entry_);
    const std::lock_guard lock(mutex_);
    if (!is_reaping_) {
      reaper_ = start_thread_without_signals([this] { reap(); });
      is_reaping_ = reaper_.joinable();
    }
    if (is_reaping_) idle_.push_back({std::move(helper), memory_limit, Clock::now() + std::chrono::seconds(2)});
  }

 private:
  using Clock = std::chrono::steady_clock;

  struct Idle {
    Helper helper;
    std::uint64_t memory_limit;
    Clock::time_point until;
  };

  /// This process ends them, since one that ended itself would stay behind as a zombie.
  void reap() {
    std::unique_lock lock(mutex_);
    while (!idle_.empty()) {
      const Clock::time_point until = idle_.front().until;
      if (Clock::now() < until) {
        is_emptied_.wait_until(lock, until);
      } else {
        idle_.pop_front();
      }
    }
    is_reaping_ = false;
  }

  /// There is no idle helper and no thread of ours for as long as the result is held.
  std::unique_lock<std::mutex> end_all() {
    std::unique_lock entry(entry_);
    {
      const std::lock_guard lock(mutex_);
      for (const Idle& idle : idle_) idle.helper->kill();  // so that they end together
      idle_.clear();
      is_emptied_.notify_all();
    }
    reaper_ = {};
    return entry;
  }

  std::mutex entry_;  ///< For all but the reaper, which can so be joined under it.
  std::mutex mutex_;
  std::condition_variable is_emptied_;
  std::deque<Idle> idle_;
  std::jthread reaper_;
  bool is_reaping_ = false;
};

}  // namespace

Helper take_idle_helper(std::uint64_t memory_limit) { return immortal<IdleHelpers>().take(memory_limit); }

void keep_idle_helper(Helper helper, std::uint64_t memory_limit) {
  immortal<IdleHelpers>().keep(std::move(helper), memory_limit);
}

}  // namespace tilemint::compiler

#include "runtime/background.hpp"

#include <pthread.h>

#include <condition_variable>
#include <deque>
#include <map>
#include <thread>

#include "base/access.hpp"
#include "base/immortal.hpp"
#include "base/log.hpp"
#include "base/os/exit_gate.hpp"
#include "base/os/interrupt.hpp"
#include "base/os/parallel.hpp"
#include "base/os/threads.hpp"
#include "runtime/loaded.hpp"
#include "tilemint/cache.hpp"

namespace tilemint::runtime {
namespace {

/// Here, and not in the Workers, so that a forked child can read it and start again from 0.
std::atomic<std::size_t> pending = 0;

class Workers {
 public:
  Workers() {
    ::pthread_atfork(nullptr, nullptr, [] { pending = 0; });
  }

  Progress request(const Kernel& kernel, Device device, const std::string& problem) {
    const Key key{&state_of(kernel), device.index(), &settings()};
    const std::lock_guard lock(mutex_);
    if (const auto known = states_.find(key); known != states_.end()) return known->second;
    if (threads_ == 0 && !start_thread()) return Progress::failed;
    queue_.push_back({key, kernel, device, problem});
    ++pending;
    has_work_.notify_one();
    return states_[key] = Progress::pending;
  }

  void wait() {
    for (; pending > 0; check_interrupt()) {
      std::unique_lock lock(mutex_);
      if (is_done_.wait_for(lock, poll_interval, [] { return pending == 0; })) return;
    }
  }

 private:
  using Key = std::tuple<const detail::KernelState*, int, const Settings*>;

  struct Job {
    Key key;
    Kernel kernel;
    Device device;
    std::string problem;
  };

  bool start_thread() {
    std::jthread thread = start_thread_without_signals([this] { serve(); });
    if (!thread.joinable()) return false;
    thread.detach();
    ++threads_;
    return true;
  }

  /// The first thread starts the others, so that no caller has to. Half the cores stay the host program's.
  void start_others() {
    const int wanted = std::min(compile_threads() / 2, 8);
    for (bool goes_on = true; goes_on;) {
      const std::lock_guard lock(mutex_);
      goes_on = threads_ < wanted && start_thread();
    }
  }

  static bool run(const Job& job) {
    try {
      const ProblemScope problem_scope(job.problem);
      load(job.kernel, job.device);
      return true;
    } catch (const std::exception& error) {
      if (!ExitGate::is_exiting() && std::get<const Settings*>(job.key)->log <= LogLevel::warn)
        write_log(LogLevel::warn, fmt::format("for {}, {}", job.problem, error.what()));
      return false;
    }
  }

  [[noreturn]] void serve() {
    ::pthread_setname_np(::pthread_self(), "tilemint");
    ExitGate::mark_background_thread();
    try {
      if (!has_others_.exchange(true)) start_others();
    } catch (const Error&) {  // a setting has turned bad, which the callers will hear of
    }
    for (std::unique_lock lock(mutex_);;) {
      // A plain wait() would need libstdc++ 12 at run time, and conda's environments often bring an older one.
      while (queue_.empty()) has_work_.wait_for(lock, std::chrono::hours(24));
      const Job job = std::move(queue_.front());
      queue_.pop_front();
      lock.unlock();
      const bool is_loaded = run(job);
      lock.lock();
      if (is_loaded) {
        states_.erase(job.key);
      } else {
        states_[job.key] = Progress::failed;
      }
      if (--pending == 0) is_done_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable is_done_;
  std::deque<Job> queue_;
  std::map<Key, Progress> states_;
  int threads_ = 0;
  std::atomic<bool> has_others_ = false;
};

}  // namespace

Progress load_in_background(const Kernel& kernel, Device device, const std::string& problem) {
  return is_loaded(kernel, device) ? Progress::loaded : immortal<Workers>().request(kernel, device, problem);
}

std::size_t count_pending() { return pending; }

}  // namespace tilemint::runtime

void tilemint::wait_for_background() {
  if (runtime::count_pending() > 0) immortal<runtime::Workers>().wait();
}

#include "base/os/parallel.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <system_error>
#include <thread>

#include "base/integers.hpp"
#include "base/os/filesystem.hpp"
#include "base/os/interrupt.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"

namespace tilemint {
namespace {

std::string read_or_empty(const fs::path& path) {
  try {
    return std::string(trim(read_file(path, 0, 4096)));
  } catch (const std::system_error&) {
    return "";
  }
}

/// From "quota period", as a control group gives them.
std::int64_t cores_in(const std::string& limit) {
  const auto words = words_of(limit);
  const std::int64_t quota = words.size() == 2 ? parse_integer(words[0]).value_or(0) : 0;
  const std::int64_t period = words.size() == 2 ? parse_integer(words[1]).value_or(0) : 0;
  return quota > 0 && period > 0 ? ceil_div(quota, period) : INT32_MAX;
}

/// Throws an interrupt, and returns any other failure.
std::exception_ptr failure_of(std::future<void>& result) {
  try {
    result.get();
    return nullptr;
  } catch (const Error& error) {
    rethrow_if_interrupt(error);
    return std::current_exception();
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace

int compile_threads() {
  if (settings().threads > 0) return settings().threads;
  cpu_set_t set;
  std::int64_t cores =
      ::sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : std::thread::hardware_concurrency();
  const fs::path root = "/sys/fs/cgroup";
  cores = std::min(cores, cores_in(read_or_empty(root / "cpu/cpu.cfs_quota_us") + " " +
                                   read_or_empty(root / "cpu/cpu.cfs_period_us")));
  const std::string group = read_or_empty("/proc/self/cgroup");
  for (fs::path own = group.starts_with("0::/") ? group.substr(4) : "";; own = own.parent_path()) {
    cores = std::min(cores, cores_in(read_or_empty(root / own / "cpu.max")));
    if (!own.has_relative_path()) return static_cast<int>(std::max<std::int64_t>(cores, 1));
  }
}

void in_parallel(std::size_t count, const std::function<void(std::size_t)>& work,
                 const std::function<void(std::size_t)>& finished) {
  std::vector<std::packaged_task<void()>> tasks;
  std::vector<std::future<void>> results;
  for (std::size_t i = 0; i < count; ++i) results.push_back(tasks.emplace_back([&work, i] { work(i); }).get_future());
  std::atomic<std::size_t> next = 0;
  std::stop_source stop;
  const auto serve = [&] {
    set_interrupt_check([&] { return stop.stop_requested(); });
    for (std::size_t i = 0; !stop.stop_requested() && (i = next++) < count;) tasks[i]();
  };
  std::vector<std::jthread> threads;
  try {
    const std::size_t wanted = count > 1 ? std::min<std::size_t>(count, compile_threads()) : 0;
    while (threads.size() < wanted) threads.emplace_back(serve);
  } catch (const std::system_error&) {  // fewer threads will do
  }

  std::exception_ptr failure;
  try {
    for (std::size_t i = 0; i < count; ++i) {
      if (threads.empty()) tasks[i]();
      while (results[i].wait_for(poll_interval) != std::future_status::ready) check_interrupt();
      const std::exception_ptr own = failure_of(results[i]);
      check_interrupt();
      if (!failure) failure = own;
      if (!own && finished) finished(i);
    }
  } catch (...) {
    stop.request_stop();
    throw;
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace tilemint

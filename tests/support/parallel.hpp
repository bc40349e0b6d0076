#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

namespace test {

/// Calls f(0), ..., f(count - 1) on all cores, or on a given number of threads, and passes on an exception.
template <class F>
void in_parallel(std::size_t count, F f, unsigned threads = std::max(std::thread::hardware_concurrency(), 1U)) {
  std::atomic<std::size_t> next = 0;
  std::vector<std::future<void>> workers;
  for (unsigned i = 0; i < threads; ++i) {
    workers.push_back(std::async(std::launch::async, [&] {
      for (std::size_t number = next++; number < count; number = next++) f(number);
    }));
  }
  for (auto& worker : workers) worker.get();
}

}  // namespace test

#pragma once

#include <cstddef>
#include <functional>

namespace tilemint {

/// The setting, or else the cores that this process may use, by its affinity and its container's quota.
int compile_threads();

/// Calls work(0), ..., work(count - 1) on as many threads as the settings allow, and on this thread finished(i) for
/// each in turn that did not throw. Once all have run, it throws the first failure. An interrupt of this thread, or a
/// failure of `finished`, interrupts the others.
void in_parallel(std::size_t count, const std::function<void(std::size_t)>& work,
                 const std::function<void(std::size_t)>& finished = {});

}  // namespace tilemint

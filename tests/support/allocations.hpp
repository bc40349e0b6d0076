#pragma once

#include <cstddef>

namespace test {

/// How many times this thread has called operator new.
std::size_t allocations();

}  // namespace test

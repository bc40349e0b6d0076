// Runs a kernel that is written at the thread level on the CPU, with a fiber for each thread.
//
// One block runs at a time, so that shared memory can be static. The schedule is random, and as uneven as CUDA allows:
// a lane runs alone up to its next shuffle, vote or barrier, and a warp up to its next barrier. So a missing barrier
// shows as a wrong result.
#pragma once

#include <cstdint>
#include <functional>
#include <random>
#include <vector>

namespace simt {

struct Grid {
  std::int64_t blocks;
  int threads;
  bool ascending = false;  ///< For blocks that wait for lower numbers. Otherwise they come in any order.
  int shared_bytes = 0;
};

/// Exactly the bytes that the launch asked for.
inline std::vector<char> dynamic_shared;

/// Calls `kernel` in each thread. Throws std::logic_error for a deadlock, and if the threads of a warp or a block do
/// not all come to the same shuffle, vote or barrier.
void launch(std::mt19937_64& random, Grid grid, const std::function<void()>& kernel);

struct Dimension {
  unsigned x;
};

/// As a default argument, it is the place of the call.
struct Site {
  explicit Site(const char* file = __builtin_FILE(), int line = __builtin_LINE()) : file(file), line(line) {}
  const char* file;
  int line;
};

/// Waits for the whole warp, and gives each lane's word.
const unsigned* exchange_in_warp(unsigned mask, unsigned word, Site site);
/// Waits for the whole block, and tells whether any thread's predicate holds.
bool block_barrier(bool predicate, Site site);

/// A relaxed store stays hidden from the first few loads, so that a reader has to wait for it as on a GPU.
void store_relaxed(unsigned long long* to, unsigned long long word);
unsigned long long load_relaxed(const unsigned long long* from, Site site);

/// The 16 bytes arrive only when the thread waits for them.
void copy_async(void* to, const void* from);
void wait_for_copies();

}  // namespace simt

inline simt::Dimension threadIdx, blockIdx, blockDim, gridDim;

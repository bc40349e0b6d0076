// The scheduler must catch the mistakes that the other tests trust it to catch.
#include "simt/data.hpp"

using namespace test;

bool can_run_tests() { return true; }

TEST_CASE("threads that do not all come to a barrier or a shuffle fail the launch") {
  SEEDED(1);
  const auto error_of_block = [&](void (*kernel)()) {
    return error_of([&] { simt::launch(random, {1, 64}, kernel); });
  };
  const auto one_exits = [] {
    if (threadIdx.x != 40) __syncthreads();
  };
  const auto two_barriers = [] {
    if (threadIdx.x < 32) __syncthreads();
    if (threadIdx.x >= 32) __syncthreads();
  };
  const auto one_skips_a_shuffle = [] {
    if (threadIdx.x != 7) __shfl_sync(~0U, 0, 0);
    __syncthreads();
  };
  CHECK_CONTAINS(error_of_block(one_exits), "divergence", "scheduler_test.cpp:", "thread 40 of block 0 has exited");
  CHECK_CONTAINS(error_of_block(two_barriers), "divergence", "thread 32 of block 0 waits at");
  CHECK_CONTAINS(error_of_block(one_skips_a_shuffle), "divergence", "thread 7 of block 0 waits at");
}

TEST_CASE("a block must wait for an earlier one's word, and deadlocks if it waits for a later one's") {
  SEEDED(1);
  std::vector<u64> words;
  int waits = 0;
  const auto pass_on_from = [&](int distance) {
    words.assign(20, 0);
    simt::launch(random, {20, 1, true}, [&] {
      const u64 other = static_cast<int>(blockIdx.x) + distance;
      u64 word = 0;
      while (other < words.size() && (word = ptx::load_relaxed(&words[other])) == 0) ++waits;
      ptx::store_relaxed(&words[blockIdx.x], word + 1);
    });
  };
  CHECK_FAILS(pass_on_from(1), "deadlock", "thread 0 of block 0 waits at");
  waits = 0;
  pass_on_from(-1);
  CHECK(words.back() == 20);
  CHECK(waits > 0);
}

TEST_CASE("a missing barrier or wait gives stale data") {
  SEEDED(2);
  const auto stale_reads = [&](unsigned distance, void (*synchronise)()) {
    std::vector<int> written(64);
    int stale = 0;
    simt::launch(random, {1, 64}, [&] {
      written[threadIdx.x] = 1;
      synchronise();
      stale += 1 - written[threadIdx.x ^ distance];
    });
    return stale;
  };
  CHECK(stale_reads(1, [] {}) == 32);
  CHECK(stale_reads(1, [] { __syncwarp(); }) == 0);
  CHECK(stale_reads(32, [] { __syncwarp(); }) == 32);
  CHECK(stale_reads(32, [] { __syncthreads(); }) == 0);

  std::vector<u32> seen;
  simt::launch(random, {1, 1}, [&] {
    __shared__ Vector<u32, 4> copy;
    const Vector<u32, 4> original{{1, 2, 3, 4}};
    ptx::copy_async(static_cast<u32>(__cvta_generic_to_shared(&copy)), &original);
    seen.push_back(copy.at[3]);
    ptx::copy_wait<0>();
    seen.push_back(copy.at[3]);
  });
  CHECK(seen == std::vector<u32>{~0U, 4});
}

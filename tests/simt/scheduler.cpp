// This file is compiled without sanitizers, which would take each jump for an exception and wipe a stack's red zones.
#include "simt/scheduler.hpp"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

extern "C" void __sanitizer_start_switch_fiber(void** fake_stack, const void* bottom, std::size_t size);
extern "C" void __sanitizer_finish_switch_fiber(void* fake_stack, const void** old_bottom, std::size_t* old_size);

namespace simt {
namespace {

constexpr std::size_t stack_bytes = 128 << 10;
constexpr int max_polls = 10000;

struct Context {
  std::array<void*, 5> registers{};
  const void* stack = nullptr;
  std::size_t stack_size = 0;
};

enum class State { ready, at_warp_sync, at_barrier, exited };

struct Thread {
  Context context;
  std::unique_ptr<char[]> stack;
  State state = State::exited;
  Site site;
  unsigned word = 0;
  int polls = 0;
  std::vector<std::pair<void*, const void*>> copies;
};

struct Machine {
  Context scheduler;
  std::array<Thread, 1024> threads;
  std::array<std::array<unsigned, 32>, 32> exchanged{};
  bool any_predicate = false;
  std::unordered_map<const unsigned long long*, unsigned long long> hidden_stores;
  const std::function<void()>* kernel = nullptr;
  std::mt19937_64* random = nullptr;
  std::exception_ptr error;
};

std::unique_ptr<Machine> machine;

Thread& running() { return machine->threads[threadIdx.x]; }

[[gnu::noinline]] void jump_to(Context& to) { __builtin_longjmp(to.registers.data(), 1); }

/// swapcontext would make a system call each time, so a ucontext serves only to enter a new stack.
[[gnu::noinline]] void switch_context(Context& from, Context& to, const ucontext_t* entry = nullptr) {
  void* fake_stack = nullptr;
  __sanitizer_start_switch_fiber(&fake_stack, to.stack, to.stack_size);
  if (__builtin_setjmp(from.registers.data()) == 0) {
    if (entry != nullptr) setcontext(entry);
    jump_to(to);
  }
  __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
}

void suspend(State state, Site site) {
  running().state = state;
  running().site = site;
  switch_context(running().context, machine->scheduler);
}

/// A fiber serves the thread of its number in block after block.
void fiber_main() {
  __sanitizer_finish_switch_fiber(nullptr, &machine->scheduler.stack, &machine->scheduler.stack_size);
  while (true) {
    try {
      (*machine->kernel)();
    } catch (...) {
      machine->error = std::current_exception();
    }
    suspend(State::exited, Site());
  }
}

void start_fiber(Thread& thread) {
  thread.stack = std::make_unique_for_overwrite<char[]>(stack_bytes);
  thread.context = {{}, thread.stack.get(), stack_bytes};
  ucontext_t entry;
  getcontext(&entry);
  entry.uc_link = nullptr;
  entry.uc_stack = {.ss_sp = thread.stack.get(), .ss_flags = 0, .ss_size = stack_bytes};
  makecontext(&entry, fiber_main, 0);
  switch_context(machine->scheduler, thread.context, &entry);
}

void resume(Thread& thread) {
  threadIdx.x = static_cast<unsigned>(&thread - machine->threads.data());
  thread.stack ? switch_context(machine->scheduler, thread.context) : start_fiber(thread);
  if (machine->error) std::rethrow_exception(machine->error);
}

std::string describe(const Thread& thread) {
  const std::string place = std::string(thread.site.file) + ":" + std::to_string(thread.site.line);
  return "thread " + std::to_string(&thread - machine->threads.data()) + " of block " + std::to_string(blockIdx.x) +
         (thread.state == State::exited ? " has exited" : " waits at " + place);
}

/// Lets the threads go on if they all wait in this way. False if none does, or if one is still polling.
bool release(std::span<Thread> threads, State state) {
  const auto waiter = std::ranges::find(threads, state, &Thread::state);
  if (waiter == threads.end() || std::ranges::count(threads, State::ready, &Thread::state) > 0) return false;
  for (const Thread& other : threads) {
    if (other.state != state || other.site.line != waiter->site.line || other.site.file != waiter->site.file)
      throw std::logic_error("divergence: " + describe(*waiter) + ", but " + describe(other));
  }
  for (Thread& thread : threads) thread.state = State::ready;
  return true;
}

void run_warp(unsigned warp) {
  const std::span lanes(&machine->threads[32 * warp], std::min(blockDim.x - 32 * warp, 32U));
  while (true) {
    const std::uint64_t order = (*machine->random)() % 32;
    for (unsigned i = 0; i < 32; ++i) {
      if ((i ^ order) < lanes.size() && lanes[i ^ order].state == State::ready) resume(lanes[i ^ order]);
    }
    if (!release(lanes, State::at_warp_sync)) return;
    std::ranges::transform(lanes, machine->exchanged[warp].begin(), &Thread::word);
  }
}

std::vector<unsigned> numbers_below(unsigned count, bool shuffled) {
  std::vector<unsigned> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  if (shuffled) std::shuffle(numbers.begin(), numbers.end(), *machine->random);
  return numbers;
}

void run_block() {
  const std::span threads(machine->threads.data(), blockDim.x);
  for (Thread& thread : threads) {
    thread.state = State::ready;
    thread.polls = 0;
    thread.copies.clear();
  }
  while (std::ranges::count(threads, State::exited, &Thread::state) < blockDim.x) {
    for (const unsigned warp : numbers_below((blockDim.x + 31) / 32, true)) run_warp(warp);
    if (release(threads, State::at_barrier))
      machine->any_predicate = std::ranges::count(threads, 1U, &Thread::word) > 0;
  }
}

}  // namespace

void launch(std::mt19937_64& random, Grid grid, const std::function<void()>& kernel) {
  if (grid.blocks < 1 || grid.threads < 1 || grid.threads > 1024) throw std::logic_error("no GPU takes such a grid");
  if (!machine) machine = std::make_unique<Machine>();
  machine->kernel = &kernel;
  machine->random = &random;
  gridDim.x = static_cast<unsigned>(grid.blocks);
  blockDim.x = static_cast<unsigned>(grid.threads);
  try {
    for (const unsigned block : numbers_below(gridDim.x, !grid.ascending)) {
      blockIdx.x = block;
      dynamic_shared = std::vector<char>(grid.shared_bytes, 0x5A);
      run_block();
    }
  } catch (...) {
    machine.reset();  // its fibers are stuck within the kernel
    throw;
  }
  for (const auto& [to, word] : machine->hidden_stores) *const_cast<unsigned long long*>(to) = word;
  machine->hidden_stores.clear();
}

const unsigned* exchange_in_warp(unsigned mask, unsigned word, Site site) {
  if (mask != ~0U || threadIdx.x / 32 >= blockDim.x / 32) throw std::logic_error("only whole warps can synchronise");
  running().word = word;
  suspend(State::at_warp_sync, site);
  return machine->exchanged[threadIdx.x / 32].data();
}

bool block_barrier(bool predicate, Site site) {
  running().word = predicate ? 1 : 0;
  suspend(State::at_barrier, site);
  return machine->any_predicate;
}

void store_relaxed(unsigned long long* to, unsigned long long word) { machine->hidden_stores[to] = word; }

unsigned long long load_relaxed(const unsigned long long* from, Site site) {
  suspend(State::ready, site);
  if (++running().polls > max_polls) throw std::logic_error("deadlock: " + describe(running()));
  const auto store = machine->hidden_stores.find(from);
  if (store != machine->hidden_stores.end() && (*machine->random)() % 4 == 0) {
    *const_cast<unsigned long long*>(from) = store->second;
    machine->hidden_stores.erase(store);
  }
  return *from;
}

void copy_async(void* to, const void* from) { running().copies.emplace_back(to, from); }

void wait_for_copies() {
  for (const auto& [to, from] : running().copies) std::memcpy(to, from, 16);
  running().copies.clear();
}

}  // namespace simt

// Runs candidates on copies of a call's tensors, to compare their results and to time them.
#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "tilemint/kernel.hpp"

namespace tilemint::runtime {

class Testbed {
 public:
  struct Slot {
    Tensor tensor;
    bool is_written;
  };

  /// Queues one call, with these tensors in the place of the slots'.
  using Launch = std::function<void(std::span<const Tensor>)>;

  /// Compiles the kernels that a testbed with this slot needs; or without one, those that all need.
  static void prepare(Device device, std::optional<DType> written);

  /// The slots' memory is only read, and must stay as it is. Slots that overlap do so in the copies too.
  Testbed(StreamRef stream, std::vector<Slot> slots, std::optional<double> tolerance);

  /// The copies of the slots' tensors that the calls of a timed batch take in turn.
  [[nodiscard]] const std::vector<std::vector<Tensor>>& sets() const { return sets_; }

  /// Takes this launch's results as the reference.
  void record_reference(const Launch& launch);
  /// Empty if its results are near those; otherwise the end of a sentence about it.
  std::string check(const Launch& launch);
  /// The time of one call among several back to back, in microseconds, with a cold L2.
  double time(const Launch& launch);

 private:
  /// The memory of one or more slots.
  struct Region {
    const std::byte* begin;
    const std::byte* end;
    bool is_written;
    int slot_count = 1;
    std::vector<std::byte*> copies{};
    std::array<std::byte*, 2> references{};  ///< For each Start.
  };

  /// What the written tensors hold before a checked launch. A candidate that skips part of its output would pass
  /// with the first alone, if the caller's tensor held the result already.
  enum Start { as_given, poisoned };

  void find_regions();
  std::byte* allocate_like(const Region& region);
  [[nodiscard]] const Region& region_of(const Slot& slot) const;
  void restore(std::size_t copy);
  void run(const Launch& launch, Start start);
  double count_wrong(const Slot& slot, Start start);

  StreamRef stream_;
  std::vector<Slot> slots_;
  std::optional<double> tolerance_;
  std::vector<Region> regions_;
  std::deque<RawBuffer> memory_;
  std::vector<std::vector<Tensor>> sets_;
  Buffer<std::uint64_t> flush_buffer_;
  double queueing_us_ = 200;
};

}  // namespace tilemint::runtime

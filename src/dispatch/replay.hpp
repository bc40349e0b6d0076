// A call's launches with their parameters written out, so that a later call has only to put in its own addresses.
#pragma once

#include "base/tensor/overlap.hpp"
#include "dispatch/signature.hpp"
#include "runtime/launch.hpp"

namespace tilemint::dispatch {

class Replay {
 public:
  /// For a call whose memory has been checked, and the scratch that it takes. `usual_scratch_bytes` are those of the
  /// default plan. The device's context is current for this and all below.
  Replay(const Signature& call, Scratch scratch, std::size_t usual_scratch_bytes);

  /// Each tensor among the arguments lies within one of the call's or its scratch, or is the device's fault word.
  void add_launch(const runtime::Loaded& kernel, const driver::LaunchShape& shape, std::span<const Argument> arguments);
  void add_clear(const Tensor& words);
  [[nodiscard]] std::size_t size() const { return steps_.size(); }
  /// Forgets the steps so far.
  void clear();

  /// Queues the steps as they were last recorded or moved.
  void queue(StreamRef stream);
  /// Makes them use other memory: an address for each tensor, laid out as check_memory() allows, and the scratch.
  void move_to(std::span<void* const> tensors, void* scratch);

  /// Queues them for a call with the same key. False, with nothing done, if its memory needs check_memory().
  bool repeat(StreamRef stream, const Signature& call);

 private:
  struct alignas(64) Line : std::array<std::byte, 64> {};

  /// One of the call's tensors, or its scratch.
  struct Region {
    std::intptr_t address;
    ByteRange range;  ///< From that address. It is empty for a tensor without elements.
  };

  /// Two regions that the next call must keep as far apart as they are, if they meet; or else just apart.
  struct Pair {
    std::uint8_t first;
    std::uint8_t second;
    bool meets;
  };

  struct Relocation {
    const tile::abi::Parameter* parameter;
    std::size_t block;
    std::size_t region;
    std::intptr_t offset;
  };

  struct Step {
    const runtime::Loaded* kernel;  ///< Null for a clear, whose block holds its address.
    driver::LaunchShape shape;
    std::size_t block;
    std::size_t words;
  };

  std::size_t add_block(std::size_t bytes);
  void add_relocation(const tile::abi::Parameter& parameter, std::size_t block, const Tensor& tensor);
  [[nodiscard]] std::byte* block_at(std::size_t line) { return reinterpret_cast<std::byte*>(blocks_.data() + line); }
  [[nodiscard]] bool keeps_pairs(std::span<void* const> tensors) const;
  [[nodiscard]] bool suits(StreamRef stream, const Signature& call) const;

  std::vector<Region> regions_;
  std::vector<Pair> pairs_;
  std::vector<Relocation> relocations_;
  std::vector<Step> steps_;
  std::vector<Line> blocks_;
  std::vector<void*> tensors_;  ///< The addresses that the blocks now hold.
  void* scratch_;
  std::size_t usual_scratch_bytes_;
};

/// Scratch that was enough before the problem was tuned is no fault of the caller's. The pool then serves instead.
inline Scratch lent_or_own(Scratch lent, std::size_t needed, std::size_t usually_needed) {
  return lent.bytes < needed && lent.bytes >= usually_needed ? Scratch{} : lent;
}

}  // namespace tilemint::dispatch

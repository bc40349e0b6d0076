#include "driver/device_fault.hpp"

#include <array>
#include <atomic>
#include <bit>
#include <mutex>

#include "base/immortal.hpp"
#include "fault.cuh"
#include "tilemint/pinned.hpp"

namespace tilemint::driver {
namespace {

using kernels::Fault;

std::array<std::atomic<std::uint64_t*>, max_devices> fault_words{};
thread_local bool is_within_call = false;

std::string describe_fault(const Fault& fault) {
  const auto say = [&](std::string_view text) { return fmt::format(fmt::runtime(text), fault.entry, fault.value); };
  const auto setting = [&](std::string_view name, std::string_view range) {
    return fmt::format("sample: the {} of row {} was {}, but must be {}, so that row got the token -1", name,
                       fault.entry, std::bit_cast<float>(fault.value), range);
  };
  switch (fault.kind) {
    case Fault::key_length:
      return say("attention: key_lengths[{}] was {}, more keys than that sequence has room for, so it got NaN");
    case Fault::key_offsets:
      return say("attention: key_offsets[{}] was {}, which is out of order or outside k, so its sequence got NaN");
    case Fault::query_offsets:
      return say("attention: query_offsets[{}] was {}, which is out of order or outside q, so every row got NaN");
    case Fault::page:
      return say("attention: page_table[{}] listed page {}, which the cache does not have, so that sequence got NaN");
    case Fault::cache_row:
      return say("attention: cache_rows[{}] was {}, a row that the cache does not have, so that sequence got NaN");
    case Fault::left_padding:
      return say("attention: left_padding[{}] was {}, which is negative or beyond the cache, so that sequence got NaN");
    case Fault::appended_row:
      return say("append_kv: cache_rows[{}] was {}, a row that the cache does not have, so tokens were lost");
    case Fault::scattered_slot:
      return say("scatter_kv: slots[{}] was {} or more, which the cache does not have, so that token was lost");
    case Fault::appended_length:
      return say("append_kv: key_lengths[{}] was {}, more keys than that sequence has room for, so tokens were lost");
    case Fault::appended_offsets:
      return say("append_kv: offsets[{}] was {}, which is out of order or outside k, so no token was written");
    case Fault::scan_offsets:
      return say("scan: offsets[{}] was less than the one before, so segments were lost and the results are wrong");
    case Fault::sort_offsets: return say("sort: offsets[{}] was less than the one before, so nothing was sorted");
    case Fault::pivot:
      return say("lu_solve: pivots[{}] was {}, but pivots count the rows from 1, so the result is wrong");
    case Fault::group_size:
      return say(
          "pack_weights: g_idx gave group {} {} columns, but each must have the group size, or the last what is left");
    case Fault::gate_order:
      return say("gemm: the gate of matrix {} was packed with another g_idx than the weights beside it, so it got NaN");
    case Fault::expert: return say("moe: expert_ids[{}] listed expert {}, which does not exist, so that token got NaN");
    case Fault::position:
      return say("rope: the position of token {} was {}, a row that cos and sin do not have, so that token got NaN");
    case Fault::logits:
      return say("sample: row {} of the logits had a NaN, or nothing above minus infinity, so it got the token -1");
    case Fault::target:
      return say("cross_entropy: target {} was {}, which is neither a class nor ignore_index, so that row got NaN");
    case Fault::temperature: return setting("temperature", "finite and not negative");
    case Fault::top_p: return setting("top_p", "from 0 to 1");
    case Fault::min_p: return setting("min_p", "from 0 to 1");
    default: return say("append_kv: page_table[{}] listed page {}, which the cache does not have, so tokens were lost");
  }
}

}  // namespace

Tensor fault_word(Device device) {
  auto& word = fault_words[static_cast<std::size_t>(device.index())];
  if (word.load(std::memory_order_acquire) == nullptr) {
    struct Owners {
      std::mutex mutex;
      std::vector<RawPinnedBuffer> buffers;
    };
    auto& owners = immortal<Owners>();
    const std::lock_guard lock(owners.mutex);
    if (word.load() == nullptr) word = new (owners.buffers.emplace_back(device, 1, 8).data()) std::uint64_t{0};
  }
  return {word.load(), DType::u64, {1}};
}

CallScope::CallScope(Device device, Kind kind) : device_(device), guard_(device), is_outermost_(!is_within_call) {
  if (kind == queues) raise_fault();
  is_within_call = true;
}

CallScope::~CallScope() { is_within_call = !is_outermost_; }

void CallScope::raise_fault() const {
  std::uint64_t* const address = fault_words[static_cast<std::size_t>(device_.index())].load(std::memory_order_acquire);
  if (!is_outermost_ || address == nullptr || std::atomic_ref(*address).load(std::memory_order_relaxed) == 0) return;
  if (const std::uint64_t word = std::atomic_ref(*address).exchange(0))
    refuse("an earlier call on device {} had bad input: {}", device_.index(), describe_fault(Fault::from_word(word)));
}

}  // namespace tilemint::driver

#include <algorithm>

#include "ops/attention/plan.hpp"
#include "runtime/lowering.hpp"

namespace tilemint::ops {
namespace {

using kernels::KvLayout;

constexpr int reserved_bytes = 3072;

/// The head sizes as a kernel has them.
struct TileDims {
  int keys;
  int values;

  explicit TileDims(const AttentionProblem& p)
      : keys(static_cast<int>(round_up(p.dim, p.has_wide_heads() ? 64 : 32))),
        values(static_cast<int>(round_up(p.value_dim, p.has_wide_heads() ? 128 : 32))) {
    if (p.values_in_keys) keys = std::max(keys, values);
  }

  [[nodiscard]] int most() const { return std::max(keys, values); }
  /// Of the queries, and two stages of keys and values.
  [[nodiscard]] int shared_bytes(const AttentionTiling& t) const {
    return 2 * (t.query_stages * t.queries * keys + 2 * t.keys * (keys + values)) + reserved_bytes;
  }
};

/// Whether the loader converts fp8.
bool widens(const AttentionProblem& p) { return is_fp8(p.cache) && p.widened_bytes() == 0; }
/// Whether it is a warpgroup that copies rows.
bool gathers(const AttentionProblem& p) { return p.layout() == KvLayout::gathered || widens(p); }

/// Work on the scores, or a loader that copies rows, wants the registers that a third warpgroup would take.
bool has_simple_scores(const AttentionProblem& p) {
  return !p.has_user_code() && !p.alibi && !p.drops && !p.has_masks() && !gathers(p);
}

/// So does the loader's arithmetic for ragged batches and pages, though fewer.
bool is_plain(const AttentionProblem& p) {
  return has_simple_scores(p) && p.layout() == KvLayout::dense && p.dim == p.value_dim;
}

/// Tiles that run through a KV head's query heads waste fewer rows at the end of a sequence and on a causal diagonal,
/// and can decode too. And their output takes no shared memory.
bool packs_large_tiles(const AttentionProblem& p) {
  if (!p.aligned[Role::q] || widens(p) || p.has_masks()) return false;
  if (p.group() > 1 && (p.ragged_queries || p.page > 0)) return true;
  const int size = TileDims(p).most();
  return has_simple_scores(p) && (size == 128 || (size <= 64 && (p.group() > 1 || !is_plain(p))));
}

/// A thread holds its accumulator, scores and weights; a block, its queries, keys, values and staging.
bool fits_hopper(const AttentionProblem& p, const AttentionTiling& t, const Target& target) {
  const TileDims dims(p);
  const int registers = dims.values / 2 + 3 * t.keys / 4 + 28;
  const int most = t.queries == 192 ? (is_plain(p) ? 160 : 140)
                   : widens(p)      ? (dims.values <= 128 ? 196 : 204)
                   : is_plain(p)    ? 224
                                    : 208;
  return registers <= most && dims.shared_bytes(t) + 128 * t.queries <= target.shared_bytes;
}

/// Two warpgroups ping-pong at the tensor cores. Small heads have the registers for a third, which the softmax needs
/// there.
AttentionTiling widest(const AttentionProblem& p, const Target& target) {
  const TileDims dims(p);
  const bool has_light_mask = p.mask == Addend::boolean && p.mask_block == 0 && !p.has_user_code() && !p.alibi;
  if (dims.most() <= 64 && has_light_mask && p.layout() == KvLayout::dense && !gathers(p))
    return {.queries = 192, .keys = 96, .query_stages = 2};
  if (dims.most() <= 64) return {.queries = is_plain(p) ? 192 : 128, .keys = 128, .query_stages = 2};
  if (dims.most() == 96 && is_plain(p)) return {192, 96};
  for (const int keys : {128, 96}) {
    // A kernel that skips tiles keeps its queries to the end, so the next need another stage.
    const AttentionTiling ahead{.queries = 128, .keys = keys, .query_stages = 2};
    if (p.skips_tiles() && fits_hopper(p, ahead, target)) return ahead;
    if (fits_hopper(p, {128, keys}, target)) return {128, keys};
  }
  return {128, 64};
}

/// A stage has about 32 KiB. Two blocks on a multiprocessor read memory faster with two stages each than with three.
AttentionTiling by_warps(const AttentionProblem& p, bool shares) {
  const TileDims dims(p);
  const auto row_bytes = static_cast<unsigned>(dims.keys + dims.values) * static_cast<unsigned>(size_of(p.cache));
  const int keys = std::clamp(static_cast<int>(std::bit_floor(32768 / row_bytes)), 64, 256);
  return {.queries = 16,
          .keys = keys,
          .pack_gqa = true,
          .resident = shares ? 2 : 1,
          .loop = AttentionLoop::by_warps,
          .key_stages = shares ? 2 : 0};
}

bool can_go_by_warps(const AttentionProblem& p) { return widens(p) && !p.has_masks() && !p.batch_invariant; }

std::vector<AttentionTiling> hopper_configs(const AttentionProblem& p, const Target& target) {
  const TileDims dims(p);
  const AttentionTiling wide = widest(p, target);
  // Each query then meets the same tiles of keys in any plan.
  if (p.batch_invariant) return {wide, {.queries = 64, .keys = wide.keys, .pack_gqa = true}};
  std::vector<AttentionTiling> configs;
  if (packs_large_tiles(p)) {
    AttentionTiling packed = wide;
    if (dims.most() <= 64 && has_simple_scores(p)) packed = {.queries = 192, .keys = 112, .query_stages = 2};
    packed.pack_gqa = true;
    configs.push_back(packed);
  }
  if (configs.empty() || p.layout() == KvLayout::dense) configs.push_back(wide);
  const bool has_light_steps = !p.has_masks() || (!p.skips_tiles() && wide.queries == 192);
  const bool can_share = dims.most() <= (gathers(p) ? 64 : 128) && !is_fp8(p.cache);
  if (can_go_by_warps(p)) configs.push_back(by_warps(p, dims.most() <= 128 && p.layout() != KvLayout::gathered));
  for (const bool pack_gqa : {false, true}) {
    configs.push_back({.queries = 64, .keys = dims.most() <= 160 ? 128 : 64, .pack_gqa = pack_gqa});
    if (can_share && (pack_gqa || !gathers(p)))
      configs.push_back({.queries = 64,
                         .keys = dims.most() <= 64 && (pack_gqa ? has_simple_scores(p) : has_light_steps) ? 128 : 64,
                         .pack_gqa = pack_gqa,
                         .resident = 2});
  }
  return configs;
}

bool fits_shared_memory(const AttentionProblem& p, const AttentionTiling& t, const Target& target) {
  return t.resident * (TileDims(p).shared_bytes(t) + 1024) - 1024 <= target.shared_bytes;
}

/// Those for many queries on mma.sync, the best first.
std::vector<AttentionTiling> wide_on_mma_sync(const AttentionProblem& p, const Target& target) {
  const int size = TileDims(p).most();
  std::vector<AttentionTiling> configs;
  if (!runtime::uses_tma(target)) {
    // A warp of 32 rows reads half as much shared memory for each, and one block's softmax runs beside the other's
    // products.
    const bool is_dense = p.layout() == KvLayout::dense;
    if (has_simple_scores(p) && !is_fp8(p.dtype) && (size <= 64 || (size <= 128 && is_dense && p.out != DType::f32))) {
      for (const int keys : {64, 48, 32}) {
        if (keys < 64 || (is_dense && p.aligned[Role::o]))
          configs.push_back({.queries = 128, .keys = keys, .resident = 2, .warps = 4});
      }
    }
    if (size <= 64 && is_dense && !gathers(p) && !p.has_masks() && !p.has_user_code())
      configs.push_back({.queries = 128, .keys = 64, .resident = 2});
  }
  // The longest steps, since each has its barriers.
  for (const int keys : {128, 64, 32}) {
    if (keys <= 64 || size <= 128) configs.push_back({128, keys});
  }
  std::erase_if(configs, [&](const AttentionTiling& one) { return !fits_shared_memory(p, one, target); });
  return configs;
}

std::vector<AttentionTiling> mma_sync_configs(const AttentionProblem& p, const Target& target) {
  const TileDims dims(p);
  const int narrow_keys = dims.most() <= 128 ? 64 : 32;
  std::vector<AttentionTiling> configs;
  for (const AttentionTiling& wide : wide_on_mma_sync(p, target)) {
    if (configs.empty() && (!p.batch_invariant || wide.keys == narrow_keys)) configs.push_back(wide);
  }
  if (can_go_by_warps(p)) configs.push_back(by_warps(p, false));
  const AttentionTiling two{.queries = 64, .keys = narrow_keys, .resident = 2};
  const bool can_share =
      fits_shared_memory(p, two, target) && (!runtime::uses_tma(target) || (dims.most() <= 128 && !gathers(p)));
  configs.push_back(can_share ? two : AttentionTiling{64, narrow_keys});
  configs.push_back({.queries = 64, .keys = narrow_keys, .pack_gqa = true});
  return configs;
}

AttentionTiling side_by_side(const AttentionProblem& p, const Target& target) {
  const TileDims dims(p);
  int bytes = 0;
  for (const auto& [keys, stages] : {std::pair(64, 2), std::pair(32, 2), std::pair(32, 1)}) {
    bytes = 128 * (dims.keys + keys) + 2 * stages * keys * (dims.keys + (p.values_in_keys ? 0 : dims.values)) +
            reserved_bytes;
    if (bytes <= target.shared_bytes)
      return {.queries = 64,
              .keys = keys,
              .pack_gqa = true,
              .loop = AttentionLoop::side_by_side,
              .key_stages = stages == 1 ? 1 : 0};
  }
  refuse("attention: heads of {} and {} need {} bytes of shared memory, but {} has {}", p.dim, p.value_dim, bytes,
         target.name(), target.shared_bytes);
}

std::vector<AttentionTiling> candidate_configs(const AttentionProblem& p, const Target& target) {
  if (p.has_wide_heads()) return {side_by_side(p, target)};
  std::vector<AttentionTiling> configs =
      runtime::uses_wgmma(target) ? hopper_configs(p, target) : mma_sync_configs(p, target);
  // Only without GQA packing do the tensor cores multiply fp8, and they round its sums differently.
  if (p.batch_invariant && is_fp8(p.dtype)) configs.erase(configs.begin(), configs.end() - 1);
  return configs;
}

}  // namespace

AttentionTiling completed(const AttentionProblem& p, AttentionTiling tiling) {
  const TileDims dims(p);
  tiling.dim = dims.keys;
  tiling.value_dim = dims.values;
  tiling.staged = p.aligned[Role::o] && !tiling.pack_gqa;
  tiling.values_in_keys = p.values_in_keys;
  tiling.aligned_steps = p.has_masks() || p.batch_invariant;
  tiling.gathers_queries = tiling.pack_gqa && (tiling.queries > 64 || tiling.loop == AttentionLoop::side_by_side);
  tiling.chunked = p.chunk > 0;
  tiling.whole_heads =
      tiling.pack_gqa && p.aligned[Role::q] && p.aligned[Role::o] && p.dim == dims.keys && p.value_dim == dims.values;
  return tiling;
}

std::vector<AttentionTiling> tile_configs(const AttentionProblem& p, const Target& target) {
  std::vector<AttentionTiling> configs = candidate_configs(p, target);
  // With even lengths, the kernel for a short decode serves a large batch too.
  if (p.is_uniform() && has_short_decode(p, target))
    std::erase_if(configs, [](const AttentionTiling& one) { return is_for_decode(one) && one.resident > 1; });
  return configs;
}

std::vector<AttentionTiling> wide_tile_configs(const AttentionProblem& p, const Target& target) {
  std::vector<AttentionTiling> configs = candidate_configs(p, target);
  if (p.has_wide_heads() || p.batch_invariant) return configs;
  const auto add = [&](const AttentionTiling& tiling) {
    if (std::ranges::count(configs, tiling) == 0) configs.push_back(tiling);
  };
  if (!runtime::uses_wgmma(target)) {
    std::ranges::for_each(wide_on_mma_sync(p, target), add);
    return configs;
  }
  if (can_go_by_warps(p)) {
    add(by_warps(p, false));
    if (TileDims(p).most() <= 128 && p.layout() != KvLayout::gathered) add(by_warps(p, true));
  }
  for (const int queries : {128, 192}) {
    for (const int keys : {64, 80, 96, 112, 128, 160, 176, 192}) {
      for (const int query_stages : {1, 2}) {
        AttentionTiling tiling{.queries = queries, .keys = keys, .query_stages = query_stages};
        const bool has_registers =
            queries == 128 || is_plain(p) || (has_simple_scores(p) && p.layout() == KvLayout::paged);
        if (!has_registers || !fits_hopper(p, tiling, target) || (p.mask == Addend::boolean && keys % 32 != 0))
          continue;
        add(tiling);
        tiling.pack_gqa = true;
        if (packs_large_tiles(p) && keys <= (queries == 128 ? 128 : TileDims(p).most() <= 64 ? 112 : 0)) add(tiling);
      }
    }
  }
  return configs;
}

}  // namespace tilemint::ops

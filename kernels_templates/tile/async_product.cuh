// Matmuls that run beside the code that follows them. Only Hopper's are asynchronous; elsewhere they end at once.
#pragma once

#include "tile/product.cuh"

namespace tile {

/// Until wait() names a result, only another mma() may use it, and the shared operands must stay as they are. Make
/// this outside the loop that uses it.
template <class Block>
class AsyncMatmuls {
 public:
  TILE_INLINE explicit AsyncMatmuls(Block /*block*/) {
#if TILE_HAS_WGMMA
    if constexpr (Block::computes) warpgroup_ = Block::Plan::warp() / 4;
#endif
  }

  /// Starts acc += left * right.
  template <class Acc, class Left, class Right>
  TILE_INLINE auto mma(Acc& acc, const Left& left, const Right& right) const {
    start<true>(acc, left, right);
  }

  /// Starts left * right, in the layout that `of_result` gives its tiles.
  template <class Of, class Left, class Right>
  TILE_INLINE auto dot(Of /*of_result*/, const Left& left, const Right& right) const {
    detail::TileIn<Of, float, Left::rows, Right::cols> acc{};
    start<false>(acc, left, right);
    return acc;
  }

  /// Waits for all but the last `pending` that were started. The tiles are the results that will now be used.
  template <int pending = 0, class... Results>
  TILE_INLINE auto wait([[maybe_unused]] Results&... results) const {
    static_assert((detail::is_tile<Results> && ...) && pending >= 0 && pending <= 7,
                  "wait<pending>() takes results of AsyncMatmuls, and leaves at most 7 pending");
#if TILE_HAS_WGMMA
    if constexpr (Block::computes) {
      ptx::wgmma_wait<pending>();
      (lowering::fence_operand(results), ...);
    }
#endif
  }

  /// A hint to compute this tile of float now. ptxas would otherwise put that off until after the next wait.
  template <class ATile>
  TILE_INLINE void compute_now([[maybe_unused]] const ATile& tile) const {
#if TILE_HAS_WGMMA
    if constexpr (Block::computes) {
      u32 all = 0;
      detail::each_register<ATile>([&](int i, int j) { all |= bit_cast<u32>(tile.registers.at[i][j]); });
      ptx::branch_on(all);
    }
#endif
  }

 private:
  template <bool add, class Acc, class Left, class Right>
  TILE_INLINE auto start([[maybe_unused]] Acc& acc, [[maybe_unused]] const Left& left,
                         [[maybe_unused]] const Right& right) const {
    static_assert(detail::check_product<Acc, Left, Right>());
    static_assert(detail::is_half<typename Right::Element>, "AsyncMatmuls multiply bf16 or f16");
    if constexpr (Block::computes) {
#if TILE_HAS_WGMMA
      if constexpr (add) lowering::fence_operand(acc);
      lowering::issue_wgmma<add>(acc, lowering::left_operand<Acc>(left), right, warpgroup_);
#else
      lowering::multiply<add>(acc, left, right);
#endif
    }
  }

  u32 warpgroup_ = 0;  // NOLINT(clang-diagnostic-unused-private-field): only wgmma needs it
};

/// A hint that two warpgroups should start their AsyncMatmuls in turn, so that one's matmuls run beside the other's
/// arithmetic. Make it once, outside the loops.
template <class Block>
class Turns {
 public:
  TILE_INLINE explicit Turns(Block /*block*/) {
#if TILE_HAS_WGMMA
    if constexpr (applies()) {
      warpgroup_ = Block::Plan::warp() / 4;
      if (warpgroup_ == 1) give();
    }
#endif
  }
  Turns(const Turns&) = delete;
  TILE_INLINE ~Turns() {
    if (warpgroup_ == 0) take();
  }

  TILE_INLINE void take() const {
#if TILE_HAS_WGMMA
    if constexpr (applies()) ptx::named_barrier(lowering::first_ping_pong_barrier + warpgroup_, 256);
#endif
  }

  TILE_INLINE void give() const {
#if TILE_HAS_WGMMA
    if constexpr (applies()) ptx::named_barrier_arrive(lowering::first_ping_pong_barrier + 1 - warpgroup_, 256);
#endif
  }

 private:
#if TILE_HAS_WGMMA
  static constexpr bool applies() {
    if constexpr (Block::computes) return Block::Plan::warpgroups == 2 && !Block::Plan::ping_pongs;
    return false;
  }
#endif

  u32 warpgroup_ = 0;
};

}  // namespace tile

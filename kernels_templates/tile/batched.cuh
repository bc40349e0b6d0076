// Batched products: a tile of 64 rows as four matrices of 16, each with its own quarter of the right operand. A warp
// multiplies its own by mma.sync, so few rows waste little, and fp8 is widened in registers.
#pragma once

#include "tile/product.cuh"
#include "tile/reshape.cuh"

#if TILE_ON_GPU
#include "tile/ptx/mma.cuh"
#include "tile/ptx/pairs.cuh"
#endif

namespace tile {
namespace detail {

template <class Block, class Left, class Right>
constexpr bool check_batched() {
  using T = typename Left::Element;
  static_assert(
      is_tile<Left> && Left::rows == 64 && Block::Signature::warpgroups == 1 && Block::Signature::whole_rows,
      "a batched product takes a left operand of 64 rows in registers, in a kernel with 4 warps and whole_rows");
  static_assert(is_shared_tile<Right>, "the right operand of a batched product is in shared memory");
  static_assert(
      is_fp8<typename Right::Element> ? is_same_v<T, f16> : is_half<T> && is_same_v<T, typename Right::Element>,
      "a batched product multiplies bf16 by bf16, or f16 by f16 or fp8");
  return true;
}

/// A lane's four bytes of fp8 are neighbouring columns, where its two words of 16-bit floats are eight apart.
template <class Right>
inline constexpr int run_beside = is_fp8<typename Right::Element> ? 4 : 2;

}  // namespace detail

/// The tile whose rows 16 b, ... are quarter b of the columns of a shared one. That has 16 rows, or one that is
/// repeated. Words get the layout of deinterleave().
template <class Block, class T, int Rows, int Cols, Order order, int pitch>
TILE_INLINE auto batched_load([[maybe_unused]] const SharedTile<Block, T, Rows, Cols, order, pitch>& shared) {
  using namespace detail;
  constexpr int at_once = (Rows == 1 ? 64 : 32) / sizeof(T);
  static_assert((Rows == 16 ? is_half<T> || is_same_v<T, u32> : Rows == 1 && is_half<T>)&&Cols % (4 * at_once) == 0 &&
                    order == row_major,
                "batched_load() takes a row_major tile: 16 rows of bf16, f16 or u32 and a multiple of 128 bytes, or "
                "one of bf16 or f16 and a multiple of 256");
  static_assert(Block::Signature::warpgroups == 1 && Block::Signature::whole_rows,
                "batched_load() needs a kernel with 4 warps and whole_rows");
  using Result = Tile<WithRun<typename Block::OfTiles, 4 / sizeof(T)>, T, 64, Cols / 4>;
#if TILE_ON_GPU
  Result result{};
  if constexpr (Block::computes) {
    const u32 lane = threadIdx.x % 32;
    const u32 col = threadIdx.x / 32 % 4 * Result::cols + lane / (Rows == 1 ? 8 : 16) * (16 / sizeof(T));
    static_for<0, Result::cols / at_once>([&](int n) {
      u32 words[4];
      ptx::ldmatrix(words, shared.address_of(lane % Rows, col + at_once * n));
      if constexpr (Rows == 1) {
        unpack_fragment(result, 0, 2 * n, {words[0], words[0], words[1], words[1]});
        unpack_fragment(result, 0, 2 * n + 1, {words[2], words[2], words[3], words[3]});
      } else if constexpr (is_half<T>) {
        unpack_fragment(result, 0, n, words);
      } else {
        static_for<0, 4>([&](int i) { result.registers.at[i % 2][2 * n + i / 2] = words[i]; });
      }
    });
  }
  return result;
#else
  return generate<Result>([&](int i, int j) { return shared.element(i % Rows, i / 16 * Result::cols + j); });
#endif
}

/// Adds to rows 16 b, ... of `acc` those of `left` times the transpose of the first 8 of those of `right`. All are in
/// registers.
template <class Acc, class Operand>
TILE_INLINE auto batched_mma_transposed([[maybe_unused]] Acc& acc, [[maybe_unused]] const Operand& left,
                                        [[maybe_unused]] const Operand& right) {
  using namespace detail;
  using T = typename Operand::Element;
  static_assert(is_same_v<typename Acc::Element, float> && Acc::rows == 64 && Acc::cols == 8 && is_half<T> &&
                    Operand::rows == 64 && Operand::cols % 16 == 0 && Acc::Block::layout.run == 2 &&
                    Operand::Block::layout.run == 2 && Acc::Block::Signature::warpgroups == 1 &&
                    Acc::Block::Signature::whole_rows,
                "batched_mma_transposed() adds products of two tiles of 64 x k bf16 or f16 to floats of 64 x 8, where "
                "16 divides k, in a kernel with 4 warps and whole_rows");
  if constexpr (Acc::Block::computes) {
#if TILE_ON_GPU
    static_for<0, Operand::cols / 16>([&](int slice) {
      u32 a[4];
      u32 b[4];
      pack_fragment<T>(a, left, 0, slice);
      pack_fragment<T>(b, right, 0, slice);
      ptx::mma<T>(acc.registers.at[0], acc.registers.at[1], a, b[0], b[2]);
    });
#else
    each_register<Acc>([&](int i, int j) {
      for (int k = 0; k < Operand::cols; ++k)
        acc.registers.at[i][j] += float{left.registers.at[i][k]} * float{right.registers.at[i / 16 * 16 + j][k]};
    });
#endif
  }
}

/// Rows 16 b, ... of the result are those of `left` times quarter b of the columns of `right`. If that is fp8, `left`
/// has the layout of interleave().
template <class Left, class Right>
TILE_INLINE auto batched_dot([[maybe_unused]] const Left& left, [[maybe_unused]] const Right& right) {
  using namespace detail;
  using Block = WithRun<typename Left::Block, 2>;
  static_assert(check_batched<Block, Left, Right>());
  static_assert(Right::order == column_major, "batched_dot() takes a column_major shared tile");
  static_assert(Left::cols == Right::rows && Left::cols % 32 == 0 && Right::cols % 64 == 0,
                "batched_dot() multiplies 64 x k by k x n, where 32 divides k and 64 divides n");
  static_assert(Left::Block::layout.run == run_beside<Right>,
                "the left operand has the layout of interleave() if the right one is fp8, and else that of the block");
  constexpr int width = Right::cols / 4;
  Tile<Block, float, 64, width> result{};
  if constexpr (Block::computes) {
#if TILE_ON_GPU
    using T = typename Right::Element;
    constexpr int depth = 32 / sizeof(T);
    const u32 lane = threadIdx.x % 32;
    const u32 col = threadIdx.x / 32 % 4 * width + lane / 16 * 8 + lane % 8;
    static_for<0, Right::rows / depth*(width / 16)>([&](int n) {
      const int slice = n / (width / 16);
      const int block = n % (width / 16);
      u32 words[4];
      ptx::ldmatrix(words, right.address_of(slice * depth + lane / 8 % 2 * (depth / 2), col) +
                               16 * block * Right::SharedLayout::width);
      static_for<0, depth / 16>([&](int half) {
        u32 a[4];
        pack_fragment<typename Left::Element>(a, left, 0, slice * (depth / 16) + half);
        static_for<0, 2>([&](int j) {
          float* const top = &result.registers.at[0][4 * block + 2 * j];
          float* const bottom = &result.registers.at[1][4 * block + 2 * j];
          if constexpr (is_fp8<T>) {
            const u32 four = words[2 * j + half];
            ptx::mma<f16>(top, bottom, a, ptx::from_fp8_pair<f16, T>(four, 0), ptx::from_fp8_pair<f16, T>(four, 1));
          } else {
            ptx::mma<T>(top, bottom, a, words[2 * j], words[2 * j + 1]);
          }
        });
      });
    });
#else
    each_register<decltype(result)>([&](int i, int j) {
      for (int k = 0; k < Left::cols; ++k)
        result.registers.at[i][j] += float{left.registers.at[i][k]} * float{right.element(k, i / 16 * width + j)};
    });
#endif
  }
  return result;
}

/// Adds to rows 16 b, ... of `acc` those of `left` times quarter b of the rows of `right`. If that is fp8, `acc` has
/// the layout of interleave().
template <class Acc, class Left, class Right>
TILE_INLINE auto batched_mma([[maybe_unused]] Acc& acc, [[maybe_unused]] const Left& left,
                             [[maybe_unused]] const Right& right) {
  using namespace detail;
  static_assert(check_batched<typename Acc::Block, Left, Right>());
  static_assert(Right::order == row_major || !is_fp8<typename Right::Element>,
                "batched_mma() takes fp8 only as a row_major shared tile");
  static_assert(is_same_v<typename Acc::Element, float> && Acc::rows == 64 && Acc::cols == Right::cols &&
                    4 * Left::cols == Right::rows && Left::cols % 16 == 0,
                "batched_mma() adds 64 x k times 4 k x n to floats of 64 x n, where 16 divides k");
  static_assert(Left::Block::layout.run == 2 && Acc::Block::layout.run == run_beside<Right>,
                "the sum has the layout of interleave() if the right operand is fp8; all else has that of the block");
  if constexpr (Acc::Block::computes) {
#if TILE_ON_GPU
    using T = typename Right::Element;
    constexpr int width = 32 / sizeof(T);
    const u32 lane = threadIdx.x % 32;
    const u32 first = threadIdx.x / 32 % 4 * Left::cols;
    static_for<0, Left::cols / 16 * (Acc::cols / width)>([&](int n) {
      const int slice = n / (Acc::cols / width);
      const int block = n % (Acc::cols / width);
      u32 a[4];
      pack_fragment<typename Left::Element>(a, left, 0, slice);
      u32 words[4];
      if constexpr (Right::order == row_major) {
        ptx::ldmatrix_trans(words, right.address_of(first + lane % 16, block * width + lane / 16 * (width / 2)) +
                                       16 * slice * Right::SharedLayout::width);
      } else {
        ptx::ldmatrix(words, right.address_of(first + 16 * slice + lane / 8 % 2 * 8, lane / 16 * 8 + lane % 8) +
                                 16 * block * Right::SharedLayout::width);
      }
      static_for<0, 2>([&](int j) {
        float* const top = &acc.registers.at[0][(2 * block + j) * width / 8];
        float* const bottom = &acc.registers.at[1][(2 * block + j) * width / 8];
        if constexpr (is_fp8<T>) {
          // A word has two neighbouring columns of two rows, so the even and the odd columns are multiplied apart.
          const u32 near = __byte_perm(words[2 * j], 0, 0x3120);
          const u32 far = __byte_perm(words[2 * j + 1], 0, 0x3120);
          static_for<0, 2>([&](int odd) {
            float sums[] = {top[odd], top[odd + 2], bottom[odd], bottom[odd + 2]};
            ptx::mma<f16>(sums, sums + 2, a, ptx::from_fp8_pair<f16, T>(near, odd),
                          ptx::from_fp8_pair<f16, T>(far, odd));
            static_for<0, 4>([&](int i) { (i < 2 ? top : bottom)[odd + i % 2 * 2] = sums[i]; });
          });
        } else {
          ptx::mma<T>(top, bottom, a, words[2 * j], words[2 * j + 1]);
        }
      });
    });
#else
    each_register<Acc>([&](int i, int j) {
      for (int k = 0; k < Left::cols; ++k)
        acc.registers.at[i][j] += float{left.registers.at[i][k]} * float{right.element(i / 16 * Left::cols + k, j)};
    });
#endif
  }
}

}  // namespace tile

// The second half of an emulated GEMM (the Ozaki scheme II): multiplies the i8 planes, and rebuilds each sum from
// its residues by the Chinese remainder theorem.
#pragma once

#include "emulation/state.cuh"
#include "gemm/kernel.cuh"

namespace tilemint::kernels {

/// Raises `shortfall` to 2^31 - 1 less the least element of a * b within a Band.
template <Tiling tiling>
struct least_product : GemmTraits<tiling, Layout{}> {
  using A = OperandA<i8, tiling, Layout{}>;
  using B = OperandB<i8, tiling, Layout{}>;

  static void run(auto block, Ring<A, B> ring, A a, B b, Tensor<i32, 1> shortfall, Index below, Index above) {
    constexpr int most = 0x7FFFFFFF;
    for (const Position at : tiles(block, a.rows(), b.cols())) {
      if (!Band{below, above}.is_near(at.row, at.col)) continue;
      auto acc = zeros<i32>(block);
      accumulate(acc, ring, part_of(block, steps(a.cols(), tiling.k)), [&](Index k) {
        return Loads{a.at(Position{at.batch, at.row, k}), b.at(Position{at.batch, k, at.col})};
      });
      combine(acc, ring);
      const auto of_rows = row_min(keep_before(Bounds::from(at.col, b.cols()).end, acc, most));
      const auto is_inside = row_indices(block) < Bounds::from(at.row, a.rows()).end;
      atomic_max(shortfall.at(0), most - col_min(select(is_inside, of_rows, most)));
    }
  }
};

/// The epilogue that leaves a byte with the accumulator's residue. Over several parts of k, it adds the residue so far.
struct ToResidue {
  static constexpr bool swapped = false;
  static constexpr int columns_at_once = 32;
  static constexpr Spread spreads[] = {Spread::element, Spread::element, Spread::matrix};

  TILE_INLINE static int apply(int value, int /*gate*/, Index /*batch*/, Index /*row*/, Index /*col*/, int modulus,
                               int inverse, int so_far = 0) {
    // Only the modulus 256 can overflow, and it does not mind. The quotient is within 1/4 of the true one.
    const auto sum = static_cast<int>(static_cast<u32>(value) + static_cast<u32>(so_far));
    const auto quotient = static_cast<u32>(i64{sum} * inverse >> 32);
    const auto rest = static_cast<int>(static_cast<u32>(sum) - quotient * static_cast<u32>(modulus));
    return rest > 127 ? rest - modulus : rest;
  }
};

/// The integer nearest to 0 that has the residues from which these limbs were summed. Only the last steps round.
TILE_INLINE f64 rebuilt(f64 (&limb)[limbs], const Emulation& all) {
  const auto joined = [&] { return ::fma(::fma(::fma(limb[3], 0x1p40, limb[2]), 0x1p40, limb[1]), 0x1p40, limb[0]); };
  const auto whole = [](f64 value, f64 factor) { return ::fma(value, factor, 0x1.8p52) - 0x1.8p52; };
  const f64 excess = whole(joined(), all.inverse_of_product);
  meta::static_for<0, limbs>([&](int i) { limb[i] = ::fma(-excess, all.weights[most_moduli][i], limb[i]); });
  meta::static_for<0, limbs - 1>([&](int i) {
    const f64 carry = whole(limb[i], 0x1p-40);
    limb[i] = ::fma(carry, -0x1p40, limb[i]);
    limb[i + 1] += carry;
  });
  return joined();
}

struct Four {
  f64 at[4];
};

/// The four integers whose residues lie at `from` in each of `count` planes.
template <int most>
TILE_INLINE Four rebuilt_four(const i8* from, Index stride, int count, const Emulation& all) {
  u32 words[most];
  meta::static_for<0, most>(
      [&](int p) { words[p] = p < count ? *reinterpret_cast<const u32*>(from + p * stride) : 0; });
  f64 sums[4][limbs] = {};
  TILE_UNROLL
  for (int p = 0; p < most; ++p) {
    if (p >= count) break;
    meta::static_for<0, 4>([&](int j) {
      const f64 residue = static_cast<i8>(words[p] >> 8 * j);
      meta::static_for<0, limbs>([&](int i) { sums[j][i] = ::fma(residue, all.weights[p][i], sums[j][i]); });
    });
  }
  return {rebuilt(sums[0], all), rebuilt(sums[1], all), rebuilt(sums[2], all), rebuilt(sums[3], all)};
}

/// Computes the part of c from (top, left) on. The planes' rows are padded to 4 bytes; `rows` and `cols` are the
/// exponents of that part's lines.
template <class T, class Out, int rank, class Epilogue = NoEpilogue, class... Extras>
struct rebuild {
  static constexpr Shape shape{8, 128};
  static constexpr int longest_run = 4;

  static void run(auto block, Tensor<const i8, 3> planes, Tensor<const u8, 1> state, Tensor<const i32, 1> rows,
                  Tensor<const i32, 1> cols, Index batch, Index top, Index left, Index below, Index above,
                  Tensor<Out, rank> c, Extras... extras) {
    const Emulation& all = *reinterpret_cast<const Emulation*>(state.data);
    const int count = all.moduli;
    const auto unit = [&](int exponent) { return bit_cast<f64>(i64{1023 + exponent - all.bits} << 52); };
    for (const Position at : tiles(block, planes.rows(), planes.cols(), count > 0 ? 1 : 0)) {
      if (!Band{below, above}.is_near(at.row, at.col)) continue;
      const auto units =
          map(unit, load<0, 1>(block, transposed(rows.at(at.row)))) * map(unit, load<1, 0>(block, cols.at(at.col)));
      // Four neighbours come from one word of each plane.
      const auto rebuild_four = [&](int down, int across) {
        const Index row = tile::min(at.row + down, planes.rows() - 1);
        const Index col = tile::min(at.col + across, (planes.cols() - 1) / 4 * 4);
        return rebuilt_four<most_moduli_for(sizeof(T))>(planes.data + row * planes.strides[1] + col, planes.strides[0],
                                                        count, all);
      };
      const auto fours =
          map(rebuild_four, row_indices(block), deinterleave(deinterleave(col_indices(block)).even).even);
      const auto every_fourth = [&](int first) { return map([&](const Four& four) { return four.at[first]; }, fours); };
      auto values = cast<T>(
          interleave(interleave(every_fourth(0), every_fourth(2)), interleave(every_fourth(1), every_fourth(3))) *
          units);
      const Position to{batch, top + at.row, left + at.col};
      apply_epilogue<Epilogue>(values, T{}, to, extras...);
      store(c.at(to), values);
    }
  }
};

/// The fallback for an emulation that cannot be done, if gemm would have to repack an operand. It takes no scratch.
template <class T, class Out, int rank, class Epilogue = NoEpilogue, class... Extras>
struct strided_product {
  static constexpr Shape shape{64, 64};

  static void run(auto block, Scratch<T, 64, 32> left, Scratch<T, 64, 32> right, Tensor<const T, rank> a,
                  Tensor<const T, rank> b, Tensor<Out, rank> c, Tensor<const i32, 1> count, Extras... extras) {
    for (const Position at : tiles(block, c.rows(), c.cols(), tile::min<Index>(count(0), c.batches()))) {
      auto acc = zeros<T>(block);
      for (const Index k : steps(a.cols(), 32)) {
        const auto rows = load<64, 32>(block, a.at(Position{at.batch, at.row, k}));
        const auto cols = load<64, 32>(block, transposed(b.at(Position{at.batch, k, at.col})));
        mma(acc, share(left, rows), transposed(share(right, cols)));
      }
      apply_epilogue<Epilogue>(acc, T{}, at, extras...);
      store(c.at(at), acc);
    }
  }
};

}  // namespace tilemint::kernels

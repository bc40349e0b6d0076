// The Householder QR factorization of a panel (LAPACK's geqr2). The products of a column with itself and with all later
// ones are summed in one exchange, which gives both its reflector and what that does to the others.
#pragma once

#include "linalg/panel.cuh"

namespace tilemint::kernels {

/// `tau` is [teams, the lesser extent]. `reflectors`, unless absent, gets them in full: with their ones and zeros.
template <class T, bool resident>
__global__ void __launch_bounds__(256, 1)
    factor_qr_panel(Tensor<T, 3> a, u32 blocks, Tensor<T, 3> spill, u64* mailboxes, u32 first_tag, Tensor<T> tau,
                    Tensor<T, 3> reflectors) {
  // Columns are scaled to a greatest magnitude near 1, so that no square overflows. One whose squares have since
  // shrunk below this is far under the rounding error of what it was, and is taken as zero.
  constexpr T negligible = sizeof(T) == 8 ? 0x1p-900 : 0x1p-90;
  constexpr int most_exponent = sizeof(T) == 8 ? 1022 : 126;
  __shared__ Vector<T, 32> columns[8];
  __shared__ T partials[2][8][32];
  __shared__ T gathered[8][32];
  __shared__ T top_rows[2][32];
  follow_previous_kernel();
  Panel<T, resident> panel(a, blocks, spill);
  const int lane = lane_index();
  Mailbox mailbox = panel.mailbox(mailboxes, blocks, first_tag);
  const auto steps = static_cast<int>(tau.cols());

  // Combines the team's values for each column from j on, in a fixed order. It also hands row j to all.
  T top_element = 0;
  const auto all_reduce = [&](T own, int j, auto combine) {
    const auto of_warps = [&](const T(&values)[8][32]) {
      const auto pair = [&](int warp) { return combine(values[warp][lane], values[warp + 1][lane]); };
      return combine(combine(pair(0), pair(2)), combine(pair(4), pair(6)));
    };
    const u32 parity = mailbox.tag % 2;
    const bool is_wanted = lane >= j && lane < static_cast<int>(a.cols());
    partials[parity][warp_index()][lane] = own;
    if (panel.has_top()) {
      const T element = top_rows[parity][lane] = panel.element_of(j);
      if (blocks > 1) mailbox.post(blocks * 32 + lane, payload_of(element));
    }
    __syncthreads();
    T total = of_warps(partials[parity]);
    if (blocks > 1) {
      if (warp_index() == 0) mailbox.post(panel.block * 32 + lane, payload_of(total));
      total = 0;
      // The row comes like the values of one more block.
      for (u32 sender = warp_index(); sender <= blocks && is_wanted; sender += 8 * 9) {
        u32 slots[9];
        u64 sent[9];
        TILE_UNROLL
        for (u32 i = 0; i < 9; ++i) slots[i] = (sender + 8 * i) * 32 + lane;
        mailbox.take(slots, static_cast<int>(blocks - sender) / 8 + 1, sent);
        TILE_UNROLL
        for (u32 i = 0; i < 9; ++i) {
          if (sender + 8 * i < blocks) total = combine(total, number_in<T>(sent[i]));
          if (sender + 8 * i == blocks) top_rows[parity][lane] = number_in<T>(sent[i]);
        }
      }
      gathered[warp_index()][lane] = total;
      __syncthreads();
      total = of_warps(gathered);
    }
    ++mailbox.tag;
    top_element = is_wanted ? top_rows[parity][lane] : 0;
    return total;
  };

  T greatest = 0;
  panel.template for_each_slab<panel.first>([&](int /*top*/) {
    TILE_UNROLL
    for (const T element : panel.rows) greatest = ::fmax(greatest, ::fabs(element));
  });
  greatest = all_reduce(greatest, 0, [](T one, T other) { return ::fmax(one, other); });
  const int exponent = greatest == 0 ? 0 : clamp(::ilogb(greatest), -most_exponent, most_exponent);
  const T scale = ::scalbn(T{1}, -exponent);

  // x is the slab's part of column j below the diagonal.
  const Vector<T, 32>& x = columns[warp_index()];
  const auto take_column = [&](int top, int j) {
    T* const column = columns[warp_index()].at;
    panel.share_column(j, column);
    if (top == 0) {
      if (lane <= j) column[lane] = 0;
      __syncwarp();
    }
  };
  T product = 0;
  const auto add_products = [&](int top, int j) {
    take_column(top, j);
    T sums[4] = {};
    TILE_UNROLL
    for (int i = 0; i < 32; ++i) sums[i % 4] = ::fma(x.at[i], panel.rows[i], sums[i % 4]);
    product += (sums[0] + sums[1]) + (sums[2] + sums[3]);
  };
  panel.template for_each_slab<panel.middle>([&](int top) {
    TILE_UNROLL
    for (T& element : panel.rows) element *= scale;
    add_products(top, 0);
  });

  T own_tau = 0;
  T own_factor = 0;  // turns this lane's column into its reflector, when it is stored
  for (int j = 0; j < steps; ++j) {
    const T total = all_reduce(product, j, [](T one, T other) { return one + other; });
    const T squares = shuffle(total, j);
    const T alpha = shuffle(top_element, j);
    const T all_squares = ::fma(alpha, alpha, squares);
    const bool reflects = squares != 0 && !(all_squares < negligible);
    const T beta = reflects ? -::copysign(::sqrt(all_squares), alpha) : alpha;
    const T factor = reflects ? 1 / (alpha - beta) : 0;
    const T this_tau = reflects ? (beta - alpha) / beta : 0;
    // What each later column loses: so many times the reflector, which is 1 on the diagonal and x * factor below.
    const T loss = lane > j && reflects ? this_tau * ::fma(total, factor, top_element) : 0;
    if (lane == j) {
      own_tau = this_tau;
      own_factor = factor;
    }
    product = 0;
    panel.template for_each_slab<panel.middle>([&](int top) {
      if (!resident) take_column(top, j);
      TILE_UNROLL
      for (int i = 0; i < 32; ++i) panel.rows[i] = ::fma(-x.at[i], loss * factor, panel.rows[i]);
      if (top == 0) panel.with_row(j, [&](T& held) { held = lane == j ? beta : held - loss; });
      if (j + 1 < steps) add_products(top, j + 1);
    });
  }

  const T unscale = ::scalbn(T{1}, exponent);
  panel.template for_each_slab<panel.last>([&](int top) {
    TILE_UNROLL
    for (int i = 0; i < 32; ++i) panel.rows[i] *= top + i > lane ? own_factor : unscale;
    panel.store(a, top);
    if (reflectors.cols() == 0) return;
    TILE_UNROLL
    for (int i = 0; i < 32; ++i) panel.rows[i] = top + i > lane ? panel.rows[i] : top + i == lane ? 1 : 0;
    panel.store(reflectors, top);
  });
  if (panel.has_top() && lane < steps) tau.data[panel.matrix * tau.strides[0] + lane * tau.strides[1]] = own_tau;
}

}  // namespace tilemint::kernels

// The LU factorization of a panel with partial pivoting (LAPACK's getf2), and the row interchanges (laswp).
#pragma once

#include "fault.cuh"
#include "linalg/panel.cuh"

namespace tilemint::kernels {

/// The first lane with the greatest key.
TILE_INLINE int lane_of_greatest(u64 key) {
  const bool is_high = key >> 32 == __reduce_max_sync(~0U, static_cast<u32>(key >> 32));
  const u32 low = __reduce_max_sync(~0U, is_high ? static_cast<u32>(key) : 0);
  return __ffs(__ballot_sync(~0U, is_high && static_cast<u32>(key) == low)) - 1;
}

/// `first` is the number of the panel's first row and column in the whole matrix. `pivots` is [teams, the lesser
/// extent].
template <class T, bool resident>
__global__ void __launch_bounds__(256, 1)
    factor_lu_panel(Tensor<T, 3> a, u32 blocks, Tensor<T, 3> spill, u64* mailboxes, u32 first_tag, Tensor<i32> pivots,
                    int first, Tensor<i32, 1> status) {
  __shared__ Vector<T, 32> columns[8];
  __shared__ u64 keys[8];
  __shared__ T pivot_row[32];
  __shared__ T top_rows[2][32];
  __shared__ int pivot_at;
  follow_previous_kernel();
  Panel<T, resident> panel(a, blocks, spill);
  const int lane = lane_index();
  T* const column = columns[warp_index()].at;
  Mailbox mailbox = panel.mailbox(mailboxes, blocks, first_tag);
  const auto steps = static_cast<int>(pivots.cols());
  // The blocks' keys come first. Then each has its candidate row, that row's number, and the row that it will replace.
  const auto slot_of = [&](u32 block, u32 number) { return ceil_div(blocks, 4) * 4 + block * 68 + number; };
  const u32 each = ceil_div(blocks, 32);
  const u32 end = detail::min((lane + 1) * each, blocks);
  T own_pivot = 0;  // of this lane's column
  int own_pivot_at = 0;

  // The warp's best candidate for the pivot of column j: the first of the greatest magnitude.
  u64 best_key = 0;
  int best_row = 0;
  T x = 0;  // this lane's row of that column
  const auto search = [&](int top, int j) {
    panel.share_column(j, column);
    x = column[lane];
    const u64 key = top + lane >= j && top + lane < panel.height ? payload_of(::fabs(x)) + 1 : 0;
    const int winner = lane_of_greatest(key);
    if (const u64 greatest = shuffle(key, winner); greatest > best_key) {
      best_key = greatest;
      best_row = top + winner;
    }
  };

  // Interchanges the rows, and subtracts multiples of the pivot row. Column j is divided only when it is stored.
  const auto eliminate = [&](int top, int j) {
    if (!resident) {
      panel.share_column(j, column);
      x = column[lane];
    }
    const T* const top_row = top_rows[j % 2];
    if (pivot_at >= top && pivot_at < top + 32) panel.with_row(pivot_at & 31, [&](T& held) { held = top_row[lane]; });
    if (top == 0) panel.with_row(j, [&](T& held) { held = pivot_row[lane]; });
    if (top + lane == pivot_at) x = top_row[j];
    const T pivot = pivot_row[j];
    __syncwarp();
    column[lane] = top + lane > j && x != 0 ? x / pivot : 0;
    __syncwarp();
    const T factor = lane > j ? pivot_row[lane] : 0;
    const Vector<T, 32> multipliers = columns[warp_index()];
    TILE_UNROLL
    for (int i = 0; i < 32; ++i) panel.rows[i] = ::fma(-multipliers.at[i], factor, panel.rows[i]);
  };

  panel.template for_each_slab<panel.first>([&](int top) { search(top, 0); });
  for (int j = 0; j < steps; ++j, ++mailbox.tag) {
    if (lane == 0) keys[warp_index()] = best_key;
    if (panel.has_top()) {
      const T element = top_rows[j % 2][lane] = panel.element_of(j);
      if (blocks > 1) mailbox.post(slot_of(0, 36 + lane), payload_of(element));
    }
    __syncthreads();

    // The warp with the block's best candidate speaks for the block.
    if (warp_index() == lane_of_greatest(lane < 8 ? keys[lane] : 0)) {
      if (lane == 0 && blocks > 1) mailbox.post(panel.block, best_key);
      T element = panel.element_of(best_row);
      if (blocks > 1) {
        mailbox.post(slot_of(panel.block, lane), payload_of(element));
        if (lane == 0) mailbox.post(slot_of(panel.block, 32), best_row);
        // A lane takes neighbouring blocks, so that the first lane with the greatest key has the first such row.
        u64 greatest = 0;
        u32 winner = 0;
        for (u32 next = lane * each; next < end; next += 5) {
          const u32 senders[] = {next, next + 1, next + 2, next + 3, next + 4};
          u64 sent[5];
          mailbox.take(senders, static_cast<int>(end - next), sent);
          TILE_UNROLL
          for (int i = 0; i < 5; ++i) {
            winner = sent[i] > greatest ? senders[i] : winner;
            greatest = detail::max(sent[i], greatest);
          }
        }
        winner = shuffle(winner, lane_of_greatest(greatest));
        const u32 slots[] = {slot_of(winner, lane), slot_of(winner, 32), slot_of(0, 36 + lane)};
        u64 sent[3];
        mailbox.take(slots, 3, sent);
        element = number_in<T>(sent[0]);
        best_row = static_cast<int>(sent[1]);
        top_rows[j % 2][lane] = number_in<T>(sent[2]);
      }
      pivot_row[lane] = element;
      if (lane == 0) pivot_at = best_row;
    }
    __syncthreads();

    if (lane == j) {
      own_pivot = pivot_row[j];
      own_pivot_at = pivot_at;
    }
    best_key = 0;
    panel.template for_each_slab<panel.middle>([&](int top) {
      eliminate(top, j);
      if (j + 1 < steps) search(top, j + 1);
    });
  }

  panel.template for_each_slab<panel.last>([&](int top) {
    TILE_UNROLL
    for (int i = 0; i < 32; ++i) {
      if (top + i > lane && panel.rows[i] != 0) panel.rows[i] /= own_pivot;
    }
    panel.store(a, top);
  });
  if (!panel.has_top()) return;
  if (lane < steps) pivots.data[panel.matrix * pivots.strides[0] + lane * pivots.strides[1]] = first + own_pivot_at + 1;
  const u32 zeros = __ballot_sync(~0U, lane < steps && own_pivot == 0);
  if (lane == 0 && zeros != 0 && status.data[panel.matrix] == 0) status.data[panel.matrix] = first + __ffs(zeros);
}

/// Interchanges row `first` + j with row pivots[j] - 1 for each j in turn, or in `reverse`. It leaves `skipped` columns
/// alone, from column `first` on. A block takes 32 columns, and composes 32 interchanges at a time into one
/// permutation.
template <class T>
__global__ void __launch_bounds__(256) interchange_rows(Tensor<T, 3> a, Tensor<const i32> pivots, int first,
                                                        bool reverse, Index skipped, Tensor<u64, 1> faults) {
  __shared__ int sources[64];
  __shared__ int targets[64];
  follow_previous_kernel();
  const auto across = static_cast<u32>(ceil_div(a.cols(), 32));
  const Index batch = blockIdx.x / across;
  const Index left = Index{blockIdx.x % across} * 32;
  const bool is_column_major = a.strides[1] < a.strides[2];
  const auto rounds = static_cast<int>(ceil_div(pivots.cols(), 32));
  for (int round = 0; round < rounds; ++round) {
    if (warp_index() < 2) {
      const int j = 32 * (reverse ? rounds - 1 - round : round) + lane_index();
      // Beyond the last pivot, a row is interchanged with itself.
      const int row = first + static_cast<int>(detail::min<Index>(j, pivots.cols() - 1));
      int other = j < pivots.cols() ? pivots.data[batch * pivots.strides[0] + j * pivots.strides[1]] : row + 1;
      if (other < 1 || other > a.rows()) {
        *faults.data = Fault{Fault::pivot, static_cast<u32>(j), other}.word();
        other = row + 1;
      }
      int source = targets[threadIdx.x] = warp_index() == 0 ? row : other - 1;
      TILE_UNROLL
      for (int step = 0; step < 32; ++step) {
        const int one = shuffle(row, reverse ? step : 31 - step);
        const int another = shuffle(other - 1, reverse ? step : 31 - step);
        source = source == one ? another : source == another ? one : source;
      }
      sources[threadIdx.x] = source;
    }
    __syncthreads();
    T moved[8];
    T* to[8];
    TILE_UNROLL
    for (u32 i = 0; i < 8; ++i) {
      const u32 slot = is_column_major ? threadIdx.x % 64 : warp_index() + 8 * i;
      const Index col = left + (is_column_major ? threadIdx.x / 64 + 4 * i : lane_index());
      T* const column = a.data + (batch * a.strides[0] + col * a.strides[2]);
      const bool is_wanted = col < a.cols() && (col < first || col >= first + skipped);
      to[i] = is_wanted && sources[slot] != targets[slot] ? column + targets[slot] * a.strides[1] : nullptr;
      if (to[i] != nullptr) moved[i] = column[sources[slot] * a.strides[1]];
    }
    __syncthreads();
    TILE_UNROLL
    for (int i = 0; i < 8; ++i) {
      if (to[i] != nullptr) *to[i] = moved[i];
    }
  }
}

}  // namespace tilemint::kernels

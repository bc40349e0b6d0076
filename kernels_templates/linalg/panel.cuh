// A tall panel of LU or QR, spread over a team of blocks that all run at one time. Each column takes one exchange among
// them, through L2.
#pragma once

#include "linalg/config.cuh"
#include "threads/collectives.cuh"

namespace tilemint::kernels {

/// Messages of 64 bits. Each half travels in one word with the step's tag, so neither side needs a fence. Two sets of
/// slots suffice: a block posts for the next step but one only after it has heard from all in the next.
struct Mailbox {
  u64* words;  ///< The team's.
  u32 blocks;
  u32 tag;  ///< No earlier step has had it, and it is not 0.

  TILE_INLINE void post(u32 slot, u64 payload) const {
    ptx::store_relaxed(address(slot), u64{tag} << 32 | static_cast<u32>(payload), u64{tag} << 32 | payload >> 32);
  }

  /// Waits for the first `wanted` slots. It asks for all that are missing at once, so that one round trip follows the
  /// last of them. The other payloads are 0.
  template <int count>
  TILE_INLINE void take(const u32 (&slots)[count], int wanted, u64 (&payloads)[count]) const {
    u64 low[count];
    u64 high[count];
    TILE_UNROLL
    for (int i = 0; i < count; ++i) low[i] = high[i] = u64{i < wanted ? 0 : tag} << 32;
    const auto is_missing = [&](int i) { return ((low[i] >> 32 ^ tag) | (high[i] >> 32 ^ tag)) != 0; };
    for (bool waits = true; waits;) {
      TILE_UNROLL
      for (int i = 0; i < count; ++i) {
        if (is_missing(i)) ptx::load_relaxed(address(slots[i]), low[i], high[i]);
      }
      waits = false;
      TILE_UNROLL
      for (int i = 0; i < count; ++i) waits |= is_missing(i);
    }
    TILE_UNROLL
    for (int i = 0; i < count; ++i) payloads[i] = high[i] << 32 | static_cast<u32>(low[i]);
  }

 private:
  TILE_INLINE u64* address(u32 slot) const {
    return reinterpret_cast<Vector<u64, 2>*>(words)[tag % 2 * blocks * mailbox_slots + slot].at;
  }
};

template <class T>
TILE_INLINE u64 payload_of(T value) {
  return bit_cast<conditional_t<sizeof(T) == 8, u64, u32>>(value);
}
template <class T>
TILE_INLINE T number_in(u64 payload) {
  return bit_cast<T>(static_cast<conditional_t<sizeof(T) == 8, u64, u32>>(payload));
}

/// A warp works on a slab of 32 rows at a time, with a column in each lane's registers. In a `resident` panel it has
/// only one slab, which stays there. Otherwise the slabs wait in scratch, with dense rows, between the steps.
template <class T, bool resident>
class Panel {
 public:
  const u32 matrix;
  const u32 block;  ///< In the team.
  const int height;
  T rows[32];

  /// `spill` is [teams, rows, width].
  TILE_INLINE Panel(const Tensor<T, 3>& a, u32 blocks, const Tensor<T, 3>& spill)
      : matrix(blockIdx.x / blocks),
        block(blockIdx.x % blocks),
        height(static_cast<int>(a.rows())),
        a_(a),
        spill_(spill),
        slabs_(resident ? 1 : static_cast<int>(ceil_div(a.rows(), Index{blocks} * panel_block_rows))),
        begin_(static_cast<int>(block * 8 + warp_index()) * slabs_ * 32) {}

  TILE_INLINE Mailbox mailbox(u64* all, u32 blocks, u32 tag) const {
    return {as_base(all + Index{matrix} * blocks * mailbox_slots * 4), blocks, tag};
  }
  /// Whether this warp has the first 32 rows.
  TILE_INLINE bool has_top() const { return begin_ == 0; }

  /// Calls f(its first row) with each of the warp's slabs in `rows`. The first pass reads them from the matrix, and the
  /// last keeps nothing.
  enum Pass { first, middle, last };
  template <Pass pass, class F>
  TILE_INLINE void for_each_slab(F f) {
    TILE_NO_UNROLL
    for (int slab = 0; slab < (resident ? 1 : slabs_); ++slab) {
      const int top = begin_ + 32 * slab;
      if (pass == first || !resident) load(pass == first ? a_ : spill_, top);
      f(top);
      if (pass != last && !resident) store(spill_, top);
    }
  }

  TILE_INLINE void store(const Tensor<T, 3>& to, int top) const {
    const int count = count_in(to, top);
    T* address = address_in(to, top);
    TILE_UNROLL
    for (int i = 0; i < 32; ++i, address += to.strides[1]) {
      if (i < count) *address = rows[i];
    }
  }

  /// Calls f with this lane's element of a row of the slab. Registers have no index, so this branches to it.
  template <int low = 0, int count = 32, class F>
  TILE_INLINE void with_row(int row, F f) {
    if constexpr (count == 1) {
      f(rows[low]);
      keep_in_register(rows[low]);
    } else if (row < low + count / 2) {
      with_row<low, count / 2>(row, f);
    } else {
      with_row<low + count / 2, count / 2>(row, f);
    }
  }

  /// This lane's element of a row that the warp holds, between two passes.
  TILE_INLINE T element_of(int row) {
    T element = 0;
    if constexpr (resident) {
      with_row(row & 31, [&](T held) { element = held; });
    } else if (count_in(spill_, row) > 0) {
      element = *address_in(spill_, row);
    }
    return element;
  }

  /// Shows a column of the slab to the whole warp.
  TILE_INLINE void share_column(int col, T* shared) const {
    __syncwarp();
    if (lane_index() == col) {
      TILE_UNROLL
      for (int i = 0; i < 32; ++i) shared[i] = rows[i];
    }
    __syncwarp();
  }

 private:
  TILE_INLINE int count_in(const Tensor<T, 3>& tensor, int top) const {
    return lane_index() < static_cast<int>(tensor.cols()) ? height - top : 0;
  }
  TILE_INLINE T* address_in(const Tensor<T, 3>& tensor, Index row) const {
    return tensor.data + (matrix * tensor.strides[0] + row * tensor.strides[1] + lane_index() * tensor.strides[2]);
  }
  TILE_INLINE void load(const Tensor<T, 3>& from, int top) {
    const int count = count_in(from, top);
    const T* address = address_in(from, top);
    TILE_UNROLL
    for (int i = 0; i < 32; ++i, address += from.strides[1]) rows[i] = i < count ? *address : 0;
  }

  const Tensor<T, 3>& a_;
  const Tensor<T, 3>& spill_;
  int slabs_;
  int begin_;
};

}  // namespace tilemint::kernels

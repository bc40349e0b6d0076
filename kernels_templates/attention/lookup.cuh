// Tensors as a user's expressions see them.
#pragma once

#include "attention/sequences.cuh"

namespace tilemint::kernels {

/// The library writes a Rule for each Scoring of a user's. Its functions `score` and `mask` both take (score, batch,
/// head, query, key, query_length, key_length, extras...).
struct NoRule {};

/// A tensor as a rule sees it: zero out of bounds. It reads with no branch, so that equal reads are made only once.
template <class T, int rank>
struct Lookup {
  const Tensor<const T, rank>& tensor;  ///< It has at least one element.

  template <class... Integers>
  TILE_INLINE meta::Widened<T> operator()(Integers... where) const {
    static_assert(sizeof...(where) == rank, "give one coordinate for each dimension of the tensor");
    static_assert((meta::is_integer<Integers> && ...), "coordinates must be integers");
    const Index at[] = {static_cast<Index>(where)...};
    bool inside = true;
    Index offset = 0;
    meta::static_for<0, rank>([&](int d) {
      const bool holds = static_cast<u64>(at[d]) < static_cast<u64>(tensor.extents[d]);
      offset += (holds ? at[d] : 0) * tensor.strides[d];
      inside &= holds;
    });
    const meta::Widened<T> value = tensor.data[offset];
    return inside ? value : meta::Widened<T>{};
  }

  TILE_INLINE auto operator[](Index i) const { return (*this)(i); }
};

template <class T>
TILE_INLINE T for_rule(T number) {
  return number;
}
template <class T, int rank>
TILE_INLINE Lookup<T, rank> for_rule(const Tensor<const T, rank>& tensor) {
  return {tensor};
}

}  // namespace tilemint::kernels

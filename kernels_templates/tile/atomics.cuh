// Atomic updates of global memory, each of one element, and relaxed: they order nothing else.
#pragma once

#include "tile/indexed.cuh"
#include "tile/reduce.cuh"

#if TILE_ON_GPU
#include "tile/ptx/atomic.cuh"
#endif

namespace tile {
namespace detail {

enum class Atomic { add, min, max, bit_and, bit_or, bit_xor, exchange, compare_exchange };

template <class T>
using BitsOf = conditional_t<sizeof(T) == 2, u16, conditional_t<sizeof(T) == 4, u32, u64>>;

template <class T>
struct Comparison {
  T expected;
  T desired;
};

template <Atomic op, class T>
constexpr bool check_atomic() {
  static_assert((sizeof(T) >= 4 && !is_same_v<T, tf32>) || is_half<T>,
                "an atomic needs f16, bf16, f32, f64, or an integer of 32 or 64 bits");
  static_assert(is_integer<T> || op < Atomic::bit_and || op > Atomic::bit_xor, "a bitwise atomic needs integers");
  return true;
}

template <Atomic op, class T, class Value>
TILE_INLINE T updated(T old, Value value) {
  if constexpr (op == Atomic::add && is_integer<T>) return static_cast<T>(bit_cast<BitsOf<T>>(old) + value);
  if constexpr (op == Atomic::add && !is_integer<T>) return convert_to<T>(old + value);
  if constexpr (op == Atomic::min) return convert_to<T>(Min{}(old, value));
  if constexpr (op == Atomic::max) return convert_to<T>(Max{}(old, value));
  if constexpr (op == Atomic::bit_and) return old & value;
  if constexpr (op == Atomic::bit_or) return old | value;
  if constexpr (op == Atomic::bit_xor) return old ^ value;
  if constexpr (op == Atomic::exchange) return value;
  if constexpr (op == Atomic::compare_exchange)
    return bit_cast<BitsOf<T>>(old) == bit_cast<BitsOf<T>>(value.expected) ? value.desired : old;
}

/// Gives the element's value from before. Without an instruction for the update, it compares and swaps until it wins.
template <Atomic op, class T, class Value>
TILE_INLINE T update(T* to, Value value) {
#if TILE_ON_GPU
  using Bits = BitsOf<T>;
  using Integer = conditional_t<is_integer<T> && type_code<T>() != type_code<Bits>(),
                                conditional_t<sizeof(T) == 4, i32, i64>, Bits>;
  Bits* const bits = reinterpret_cast<Bits*>(to);
  if constexpr (op == Atomic::compare_exchange) {
    return bit_cast<T>(atomicCAS(bits, bit_cast<Bits>(value.expected), bit_cast<Bits>(value.desired)));
  } else if constexpr (op == Atomic::exchange && !is_half<T>) {
    return bit_cast<T>(atomicExch(bits, bit_cast<Bits>(value)));
  } else if constexpr (is_integer<T>) {
    if constexpr (op == Atomic::add) return atomicAdd(bits, static_cast<Bits>(value));
    if constexpr (op == Atomic::min) return atomicMin(reinterpret_cast<Integer*>(to), static_cast<Integer>(value));
    if constexpr (op == Atomic::max) return atomicMax(reinterpret_cast<Integer*>(to), static_cast<Integer>(value));
    if constexpr (op == Atomic::bit_and) return atomicAnd(bits, static_cast<Bits>(value));
    if constexpr (op == Atomic::bit_or) return atomicOr(bits, static_cast<Bits>(value));
    if constexpr (op == Atomic::bit_xor) return atomicXor(bits, static_cast<Bits>(value));
  } else if constexpr (op == Atomic::add && !is_half<T>) {
    return atomicAdd(to, value);
  } else {
    for (Bits seen = *const_cast<volatile Bits*>(bits);;) {
      const Bits expected = seen;
      const auto desired = bit_cast<Bits>(updated<op>(bit_cast<T>(seen), value));
      if (desired == seen || (seen = atomicCAS(bits, expected, desired)) == expected) return bit_cast<T>(seen);
    }
  }
#else
  const T old = *to;
  *to = updated<op>(old, value);
  return old;
#endif
}

/// The tile of pointers to where each element of `Values` goes.
template <class Values, class T, class RowOf>
TILE_INLINE auto addresses_in(const Window<T>& window, RowOf row_of) {
  const Index col_stride = Values::Block::streaming ? window.col_stride : opaque(window.col_stride);
  return generate<Tile<typename Values::Block, T*, Values::rows, Values::cols>>([&](auto i, auto j) {
    const int col = Values::ColSide::coordinate(j);
    const bool exists = row_of(i).exists && window.cols.holds(col);
    return exists ? window.data + (window.corner + row_of(i).offset + col * col_stride) : nullptr;
  });
}
template <class Values, class T>
TILE_INLINE auto addresses_of(const Window<T>& window) {
  static_assert(is_tile<Values>, "give a tile in registers; full<1, 1>(block, value) makes one of a scalar");
  return addresses_in<Values>(window, rows_in<Values>(window));
}
template <class Values, class Format, bool clipped>
TILE_INLINE auto addresses_of(const TileRef<Format, clipped>& ref) {
  static_assert(always_false<Values>,
                "only atomic_add() takes an Output; the other atomics take tensor_of(output).at(...)");
  return addresses_of<Values>(ref.window);
}
template <class Values, class T, class Rows>
TILE_INLINE auto addresses_of(const IndexedRows<T, Rows>& rows) {
  static_assert(Values::rows == Rows::rows, "give a tile with as many rows as rows_at() was given");
  static_assert(check_layouts<typename Values::Block, Rows>());
  return addresses_in<Values>(rows.window, rows.row_of());
}
template <class Values, class Addresses>
TILE_INLINE auto addresses_of(const IndexedElements<Addresses>& elements) {
  return elements.addresses;
}

template <class Values, class Place>
using TargetOf =
    remove_cvref_t<decltype(*declval<typename decltype(addresses_of<Values>(declval<Place>()))::Element>())>;

/// How many neighbours one instruction can add; 1 if that takes update().
template <class Values, class T>
constexpr int added_at_once() {
#if TILE_ON_GPU
  if constexpr (is_tile<Values>) {
    constexpr int run = Values::ColSide::run;
    constexpr int most = 16 / sizeof(T);
    return run >= most && ptx::has_reduce_add<T, most> ? most : run >= 2 && ptx::has_reduce_add<T, 2> ? 2 : 1;
  }
#endif
  return 1;
}

template <Atomic op, class T>
TILE_INLINE void update_blindly(T* to, T value) {
#if TILE_ON_GPU
  if constexpr (op == Atomic::add && ptx::has_reduce_add<T, 1>) return ptx::reduce_add<1>(to, &value);
#endif
  update<op>(to, value);
}

/// It makes each address where it is used: a whole tile of them would not fit beside an accumulator.
template <Atomic op, class T, class RowOf, class Values>
TILE_INLINE auto update_rows(const Window<T>& window, RowOf row_of, const Values& values) {
#if TILE_ON_GPU
  constexpr int run = added_at_once<Values, T>();
  if constexpr (op == Atomic::add && run > 1 && Values::Block::computes) {
    if (is_vectorizable<run>(cut_to<Values::cols>(window))) {
      Window<T> dense = window;
      dense.col_stride = 1;
      return each_destination<Values>(dense, row_of, [&](T& to, int i, int j) {
        if (j % run == 0) ptx::reduce_add<run>(&to, &values.registers.at[i][j]);
      });
    }
  }
#endif
  each_destination<Values>(window, row_of,
                           [&](T& to, auto i, auto j) { update_blindly<op>(&to, element_at(values, i, j)); });
}

template <Atomic op, class Place, class Values>
TILE_INLINE auto apply_atomic(const Place& place, const Values& given) {
  using T = TargetOf<Values, Place>;
  static_assert(check_atomic<op, T>());
  const auto values = cast<T>(given);
  if constexpr (requires { place.addresses; }) {
    each_address(place.addresses, values, [](T* to, T value, int /*i*/, int /*j*/) { update_blindly<op>(to, value); });
  } else if constexpr (requires { place.row_of(); }) {
    update_rows<op>(place.window, place.row_of(), values);
  } else {
    update_rows<op>(place, rows_in<Values>(place), values);
  }
}

/// `values` are of the tensor's type already. Every thread has a copy of a side of 1, so there the owner tells the
/// rest.
template <Atomic op, class Addresses, class Values>
TILE_INLINE auto fetch_atomic(const Addresses& addresses, const Values& values) {
  using T = remove_cvref_t<decltype(*declval<typename Addresses::Element>())>;
  static_assert(check_atomic<op, T>());
  Tile<typename Addresses::Block, BitsOf<T>, Addresses::rows, Addresses::cols> old{};
  if constexpr (Addresses::Block::computes) {
    each_address(addresses, values, [&](T* to, auto value, int i, int j) {
      old.registers.at[i][j] = bit_cast<BitsOf<T>>(update<op>(to, value));
    });
  }
  const auto either = [](BitsOf<T> a, BitsOf<T> b) { return static_cast<BitsOf<T>>(a | b); };
  if constexpr (Addresses::cols == 1) old = reduce_across_threads<true>(old, either);
  if constexpr (Addresses::rows == 1) old = reduce_across_threads<false>(old, either);
  return bit_cast<T>(old);
}

}  // namespace detail

// Each takes the window of a Tensor, of rows_at() or of elements_at(). The second gives the values from before, and
// zero outside the tensor.
#define TILE_ATOMIC(name, fetch_name, op)                                                           \
  template <class Place, class Values>                                                              \
  TILE_INLINE auto name(const Place& place, const Values& values) {                                 \
    detail::apply_atomic<detail::Atomic::op>(place, values);                                        \
  }                                                                                                 \
  template <class Place, class Values>                                                              \
  TILE_INLINE auto fetch_name(const Place& place, const Values& values) {                           \
    return detail::fetch_atomic<detail::Atomic::op>(detail::addresses_of<Values>(place),            \
                                                    cast<detail::TargetOf<Values, Place>>(values)); \
  }

TILE_ATOMIC(atomic_add, atomic_fetch_add, add)
TILE_ATOMIC(atomic_min, atomic_fetch_min, min)
TILE_ATOMIC(atomic_max, atomic_fetch_max, max)
TILE_ATOMIC(atomic_and, atomic_fetch_and, bit_and)
TILE_ATOMIC(atomic_or, atomic_fetch_or, bit_or)
TILE_ATOMIC(atomic_xor, atomic_fetch_xor, bit_xor)

#undef TILE_ATOMIC

template <class Place, class Values>
TILE_INLINE auto atomic_exchange(const Place& place, const Values& values) {
  return detail::fetch_atomic<detail::Atomic::exchange>(detail::addresses_of<Values>(place),
                                                        cast<detail::TargetOf<Values, Place>>(values));
}

/// Stores `desired` where the tensor has the bits of `expected`. It gives the values from before.
template <class Place, class Expected, class Desired>
TILE_INLINE auto atomic_compare_exchange(const Place& place, const Expected& expected, const Desired& desired) {
  const auto addresses = detail::addresses_of<Desired>(place);
  using T = detail::TargetOf<Desired, Place>;
  const auto pair = [](T* /*address*/, T a, T b) { return detail::Comparison<T>{a, b}; };
  return detail::fetch_atomic<detail::Atomic::compare_exchange>(
      addresses, map(pair, addresses, cast<T>(expected), cast<T>(desired)));
}

}  // namespace tile

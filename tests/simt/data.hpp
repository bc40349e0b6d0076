// Inputs and outputs for the kernels. They end where their allocations do, so that the sanitizer sees one element too
// many.
#pragma once

#include <algorithm>
#include <cstring>
#include <limits>
#include <vector>

#include "support/array.hpp"
#include "support/catch.hpp"
#include "threads/keys.cuh"

/// Runs the rest of the test with several seeds, in `random`.
#define SEEDED(count)                         \
  const int seed = GENERATE(range(0, count)); \
  CAPTURE(seed);                              \
  std::mt19937_64 random(seed)

namespace test {

using namespace tilemint::kernels;
using tile::detail::convert_to;
using Random = std::mt19937_64;

/// Memory that nobody has written. As floats it is no NaN, which a maximum might rightly give.
template <class T>
std::vector<T> garbage(Index count) {
  std::vector<T> values(count);
  if (count > 0) std::memset(static_cast<void*>(values.data()), 0x5A, count * sizeof(T));
  return values;
}

enum class Strides {
  aligned,    ///< Rows are dense, and start at multiples of 16 bytes.
  packed,     ///< One row follows another, from a multiple of 16 bytes.
  shifted,    ///< Likewise, from one element past it.
  spaced,     ///< There are gaps between the elements.
  transposed  ///< Columns are dense.
};

inline Strides any_strides(Random& random) { return static_cast<Strides>(random() % 5); }

template <class T>
struct Matrix {
  Matrix(Index rows, Index cols, Strides strides = Strides::packed)
      : rows(rows),
        cols(cols),
        first(strides == Strides::shifted ? 1 : 0),
        col_stride(strides == Strides::spaced       ? 2
                   : strides == Strides::transposed ? rows
                                                    : 1),
        row_stride(strides == Strides::aligned      ? ceil_div(cols, 16) * 16
                   : strides == Strides::transposed ? 1
                                                    : cols * col_stride),
        memory(garbage<T>(first + (rows * cols == 0 ? 0 : (rows - 1) * row_stride + (cols - 1) * col_stride + 1))) {}

  T& operator()(Index row, Index col) { return memory[first + row * row_stride + col * col_stride]; }
  T& operator[](Index col) { return (*this)(0, col); }

  /// From f(column), row by row.
  template <class F>
  void fill(F f) {
    for (Index row = 0; row < rows; ++row) {
      for (Index col = 0; col < cols; ++col) (*this)(row, col) = f(col);
    }
  }

  Tensor<T> view() { return {memory.data() + first, {rows, cols}, {cols == 0 ? 0 : row_stride, col_stride}}; }
  Tensor<T, 1> first_row() { return {memory.data() + first, {cols}, {col_stride}}; }

  Index rows, cols, first, col_stride, row_stride;
  std::vector<T> memory;
};

/// It holds every value of every element type.
using Exact = long double;

/// Both have the same strides, so this compares the gaps too. NaNs are equal, and so are zeros.
template <class T>
void check_equal(const Matrix<T>& got, const Matrix<T>& want) {
  for (std::size_t at = 0; at < want.memory.size(); ++at) {
    const auto is = convert_to<Exact>(got.memory[at]);
    const auto should_be = convert_to<Exact>(want.memory[at]);
    if (is != should_be && !(std::isnan(is) && std::isnan(should_be)))
      FAIL("element " << at << " of the memory is " << is << ", not " << should_be);
  }
  SUCCEED();
}

template <class T>
bool same_bits(const std::vector<T>& a, const std::vector<T>& b) {
  return a.size() == b.size() && (a.empty() || std::memcmp(a.data(), b.data(), a.size() * sizeof(T)) == 0);
}

/// The order of sorts and searches.
inline bool comes_before(Exact a, Exact b) { return !std::isnan(a) && (std::isnan(b) || a < b); }

/// Any bits at all; or often one of a few values, with those at the ends of the order among them.
template <class T>
T any_value(Random& random) {
  const u64 kind = random() % 8;
  if (kind < 2) return convert_to<T>(pick(random, -3, 3));
  if (kind > 2) {
    return bit_cast<T>(static_cast<BitsOf<T>>(random() & (std::is_same_v<T, bool> ? 1 : ~u64{0})));
  }
  if constexpr (std::is_integral_v<T>) {
    return random() % 2 == 0 ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max();
  } else {
    constexpr float special[] = {-0.0F, infinity, -infinity, NAN, -NAN};
    return convert_to<T>(special[random() % 5]);
  }
}

/// Ascending offsets of segments up to `longest`, of which a quarter are empty. They may start and end within the
/// elements, or outside them.
template <class Offset>
Matrix<Offset> any_offsets(Random& random, Index elements, Index longest) {
  std::vector<Index> list{random() % 2 == 0 ? 0 : pick(random, -3, 40)};
  for (const Index end = elements - pick(random, 0, 1) * longest; list.back() < end;)
    list.push_back(list.back() + (random() % 4 == 0 ? 0 : pick(random, 1, longest)));
  Matrix<Offset> offsets(1, std::ssize(list), any_strides(random));
  offsets.fill([&](Index j) { return static_cast<Offset>(list[j]); });
  return offsets;
}

}  // namespace test

// Operators for reduce and scan, each with a plain reference that takes one element after another. draw() gives an
// element for segments of about that length. Every result is exact, however the kernel groups the elements.
#pragma once

#include "reduce/operators.cuh"
#include "simt/data.hpp"

namespace test {

template <class T, class Out>
struct Sum {
  using Op = Operator<Reduction::sum, NoTransform, T, Out>;
  static T draw(Random& random, Index /*length*/) {
    return std::is_integral_v<T> ? convert_to<T>(static_cast<i32>(random())) : convert_to<T>(pick(random, -8, 8));
  }
  void add(T x) { total += convert_to<i64>(x); }
  [[nodiscard]] Out result() const { return convert_to<Out>(total); }

  i64 total = 0;
};

/// A segment's extreme comes about twice, and about one segment in four has NaNs.
template <Reduction kind, class T, class Out>
struct Extreme {
  using Op = Operator<kind, NoTransform, T, Out>;
  static constexpr bool is_max = kind == Reduction::max || kind == Reduction::argmax;
  static T draw(Random& random, Index length) {
    return convert_to<T>(pick(random, 0, 4 * length) == 0 ? NAN : static_cast<float>(pick(random, -length / 2, 1)));
  }
  void add(T element) {
    const auto x = convert_to<double>(element);
    if (count == 0 || (!std::isnan(best) && (std::isnan(x) || (is_max ? x > best : x < best)))) {
      best = x;
      index = count;
    }
    ++count;
  }
  [[nodiscard]] Out result() const {
    return kind == Reduction::max || kind == Reduction::min ? convert_to<Out>(best) : convert_to<Out>(index);
  }

  double best = is_max ? -HUGE_VAL : HUGE_VAL;
  Index index = -1;
  Index count = 0;
};

/// Composes maps t -> a t + b of 32 bits, with a in a word's high half. That is not commutative; and since the extra
/// makes each a odd, no element's effect is ever lost.
struct Compose {
  struct Rule {
    static u64 apply(u64 x, u64 set_bits) { return x | set_bits; }
    static u64 combine(u64 f, u64 g) { return (f >> 32) * (g >> 32) << 32 | static_cast<u32>(f * (g >> 32) + g); }
    template <class V>
    static V identity() {
      return odd;
    }
  };
  using Op = Operator<Reduction::custom, Rule, u64, u64, u64>;
  static constexpr u64 odd = u64{1} << 32;

  static u64 draw(Random& random, Index /*length*/) { return random(); }
  void add(u64 x) {
    const auto factor = static_cast<u32>(x >> 32 | 1);
    a *= factor;
    b = b * factor + static_cast<u32>(x);
  }
  [[nodiscard]] u64 result() const { return u64{a} << 32 | b; }

  u32 a = 1;
  u32 b = 0;
};

template <class Reference>
auto draw_matrix(Random& random, Index rows, Index cols, Strides strides, Index length) {
  Matrix<typename Reference::Op::Element> x(rows, cols, strides);
  x.fill([&](Index /*col*/) { return Reference::draw(random, length); });
  return x;
}

}  // namespace test

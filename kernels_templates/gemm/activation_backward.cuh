// The backward pass of a GEMM's activation and gate.
#pragma once

#include "gemm/epilogue.cuh"

namespace tilemint::kernels {

enum class Act { none, relu, gelu, gelu_tanh, silu };

template <class Number>
struct Activated {
  Number value;
  Number slope;
};

TILE_INLINE float logistic(float x) { return fast_sigmoid(x); }
TILE_INLINE double logistic(double x) { return 1 / (1 + ::exp(-x)); }

/// x * sigmoid(y), where y has that slope.
template <class Number>
TILE_INLINE Activated<Number> times_sigmoid(Number x, Number y, Number slope) {
  const Number s = logistic(y);
  const Number spread = s * (1 - s);
  return {x * s, spread == 0 ? s : s + x * spread * slope};  // the slope may have overflowed
}

template <Act act, class Number>
TILE_INLINE Activated<Number> activated(Number x) {
  if constexpr (act == Act::relu) {
    return {relu(x), Number(x > 0 ? 1 : 0)};
  } else if constexpr (act == Act::gelu) {
    const Number below = ::erfc(Number(-0.7071067811865476) * x) / 2;
    return {x * below, below + x * Number(0.3989422804014327) * ::exp(-x * x / 2)};
  } else if constexpr (act == Act::gelu_tanh) {
    constexpr auto linear = Number(1.5957691216057308);
    constexpr auto cubic = Number(1.5957691216057308 * 0.044715);
    return times_sigmoid(x, x * (linear + cubic * x * x), linear + 3 * cubic * x * x);
  } else if constexpr (act == Act::silu) {
    return times_sigmoid(x, x, Number(1));
  } else {
    return {x, 1};
  }
}

/// The forward pass gave act(value), or with a gate act(gate) * value. The gradients may replace those two.
template <class T, class Before, class Grad, Act act, bool gated>
struct activation_backward {
  static constexpr Shape shape{8, 256};
  static constexpr int warps = 4;
  using Number = meta::conditional_t<meta::is_same_v<T, f64>, f64, f32>;

  static void run(auto block, Tensor<T, 3> grad_value, Tensor<T, 3> grad_gate, Tensor<const Grad, 3> grad_out,
                  Tensor<const Before, 3> value, Tensor<const Before, 3> gate) {
    for (const Position at : tiles(block, grad_value)) {
      const auto g = cast<Number>(load(block, grad_out.at(at)));
      const auto x = cast<Number>(load(block, value.at(at)));
      const auto slope = [](Number of) { return activated<act>(of).slope; };
      if constexpr (gated) {
        const auto y = cast<Number>(load(block, gate.at(at)));
        store(grad_value.at(at), g * map([](Number of) { return activated<act>(of).value; }, y));
        store(grad_gate.at(at), g * x * map(slope, y));
      } else {
        store(grad_value.at(at), g * map(slope, x));
      }
    }
  }
};

}  // namespace tilemint::kernels

// What the backward pass of a mixture of experts has between its grouped GEMMs. A *row* is one choice of a local
// expert.
#pragma once

#include "gemm/activation_backward.cuh"

namespace tilemint::kernels {

/// The rows, by expert and then by token. That order fixes the bits of the weights' gradients.
struct ExpertRows {
  Tensor<i32, 1> offsets;  ///< [local experts + 1]
  Tensor<i32, 1> tokens;   ///< [rows]
  Tensor<i32, 1> experts;
  Tensor<f32, 1> weights;

  TILE_INLINE int count() const { return offsets(offsets.cols() - 1); }
};

/// A block takes an expert. The choices are as moe/route.cuh leaves them, and get their rows.
template <int = 0>
struct sort_stably {
  static constexpr Shape shape{1, 4096};

  static void run(auto block, Tensor<const i32, 1> experts, Tensor<const f32, 1> weights, Tensor<i32, 1> places,
                  i32 top_k, ExpertRows rows) {
    for (const Index expert : items(block, rows.offsets.cols() - 1)) {
      auto before = zeros<int>(block);
      for (const Index first : steps(experts.cols(), shape.cols)) {
        const auto chosen = load(block, experts.at(first), -1);
        before += cast<int>(chosen >= 0 && chosen < expert);
      }
      auto next = row_sum(before);
      if (expert == 0) store(rows.offsets.at(0), next);
      for (const Index first : steps(experts.cols(), shape.cols)) {
        const auto is_own = load(block, experts.at(first), -1) == expert;
        const auto counts = row_scan(cast<int>(is_own));
        const auto row = select(is_own, next + counts - 1, -1);
        store_if(is_own, places.at(first), row);
        store(elements_at(rows.tokens, row), (col_indices(block) + static_cast<int>(first)) / top_k);
        store(elements_at(rows.experts, row), full(block, static_cast<int>(expert)));
        store(elements_at(rows.weights, row), load_if(is_own, weights.at(first)));
        next += row_max(counts);
      }
      store(rows.offsets.at(expert + 1), next);
    }
  }
};

/// Each row gets that of its token.
template <class From, class T>
struct gather_tokens {
  static constexpr Shape shape{8, 512};

  static void run(auto block, Tensor<T> out, Tensor<const From> from, ExpertRows rows) {
    const Tensor<T> used = out.slice(0, 0, rows.count());
    for (const Position at : tiles(block, used)) {
      const auto tokens = load<0, 1>(block, transposed(rows.tokens.slice(0, 0, used.rows()).at(at.row)), -1);
      store(used.at(at), gather_rows<shape.cols>(from, tokens, at.col));
    }
  }
};

/// gpt-oss's; see docs/moe.md.
struct GateClamp {
  f32 limit;
  f32 alpha;
  f32 offset;
};

/// Each is [local experts, its length], or empty.
template <class Bias>
struct ExpertBiases {
  Tensor<const Bias> up;
  Tensor<const Bias> gate;
  Tensor<const Bias> down;
};

/// It takes each row's up and gate before their biases, and its token's gradient times `down`, in `middle`. It leaves
/// the gradients of the first two in their places, the weighted intermediate values in `middle`, and the gradient of
/// the row's weight. With `interleaved`, `up` has the gate too.
template <class T, class Bias, Act act, bool gated, bool interleaved, bool clamped>
struct experts_backward {
  static constexpr Shape shape{8, 256};
  static constexpr int warps = 8;

  struct Terms {
    f32 value;
    f32 by_up;
    f32 by_gate;
  };

  TILE_INLINE static Terms terms_of(f32 up, [[maybe_unused]] f32 gate, [[maybe_unused]] GateClamp clamp) {
    if constexpr (clamped) {
      const f32 cut = gate > clamp.limit ? clamp.limit : gate;
      const Activated<f32> own = times_sigmoid(cut, clamp.alpha * cut, clamp.alpha);
      const f32 factor = (up > clamp.limit ? clamp.limit : up < -clamp.limit ? -clamp.limit : up) + clamp.offset;
      return {factor * own.value, ::fabsf(up) > clamp.limit ? 0 : own.value,
              gate > clamp.limit ? 0 : factor * own.slope};
    } else if constexpr (gated) {
      const Activated<f32> own = activated<act>(gate);
      return {up * own.value, own.value, up * own.slope};
    } else {
      const Activated<f32> own = activated<act>(up);
      return {own.value, own.slope, 0};
    }
  }

  static void run(auto block, Tensor<T> up, Tensor<T> gate, Tensor<T> middle, Tensor<const T> grad_rows,
                  ExpertBiases<Bias> biases, GateClamp clamp, ExpertRows rows, Tensor<f32, 1> grad_weights) {
    const int count = rows.count();
    const auto ups = (interleaved ? up.slice(1, 1, up.cols()).every(1, 2) : up).slice(0, 0, count);
    const auto gates = (interleaved ? up.every(1, 2) : gate).slice(0, 0, count);
    if constexpr (interleaved)
      biases = {biases.up.slice(1, 1, up.cols()).every(1, 2), biases.up.every(1, 2), biases.down};
    for (const Position first : tiles(block, count, 1)) {
      const auto experts = load<0, 1>(block, transposed(rows.experts.slice(0, 0, count).at(first.row)), -1);
      const auto weights = load<0, 1>(block, transposed(rows.weights.at(first.row)));
      const auto with_bias = [&](const Tensor<T>& values, const Tensor<const Bias>& bias, Index col) {
        auto sum = cast<f32>(load(block, values.at(first.row, col)));
        if (bias.cols() > 0) sum += gather_rows<shape.cols>(bias, experts, col);
        return sum;
      };
      auto total = zeros(block);
      for (const Index col : steps(middle.cols(), shape.cols)) {
        const auto incoming = cast<f32>(load(block, middle.at(first.row, col)));
        const auto terms = map([&](f32 a, f32 b) { return terms_of(a, b, clamp); }, with_bias(ups, biases.up, col),
                               gated ? with_bias(gates, biases.gate, col) : zeros(block));
        const auto value = map([](Terms all) { return all.value; }, terms);
        total += incoming * value;
        store(middle.at(first.row, col), value * weights);
        store(ups.at(first.row, col), map([](Terms all) { return all.by_up; }, terms) * incoming * weights);
        if constexpr (gated)
          store(gates.at(first.row, col), map([](Terms all) { return all.by_gate; }, terms) * incoming * weights);
      }
      for (const Index col : steps(biases.down.cols(), shape.cols))
        total += load(block, grad_rows.at(first.row, col)) * gather_rows<shape.cols>(biases.down, experts, col);
      store(transposed(grad_weights.at(first.row)), row_sum(total));
    }
  }
};

/// Each token gets the sum of its rows, in the order of its choices.
template <class T>
struct add_choices {
  static constexpr Shape shape{4, 512};
  static constexpr int warps = 4;

  static void run(auto block, Tensor<T> out, Tensor<const T> rows, Tensor<const i32> places) {
    for (const Position at : tiles(block, out)) {
      auto total = zeros(block);
      for (const Index choice : steps(places.cols(), 1))
        total += gather_rows<shape.cols>(rows, load<0, 1>(block, places.at(at.row, choice), -1), at.col);
      store(out.at(at), total);
    }
  }
};

/// How the weights were made.
struct Router {
  bool is_given;  ///< The logits are the weights.
  bool is_sigmoid;
  bool renormalizes;
  f32 scale;
  i32 first_expert;
};

/// From the gradients of the rows' weights to those of the router's logits. The choices are [tokens, top_k].
template <class Logit, int width>
struct router_backward {
  static constexpr Shape shape{4096 / width, width};

  static void run(auto block, Tensor<Logit> grad_logits, Tensor<const Logit> logits, Tensor<const i32> experts,
                  Tensor<const f32> weights, Tensor<const i32> places, Tensor<const f32, 1> grad_weights,
                  Router router) {
    for (const Position at : tiles(block, grad_logits)) {
      const auto gradient_of = [&](Index choice) {
        return gather(grad_weights, load<0, 1>(block, places.at(at.row, choice), -1));
      };
      auto of_scores = zeros(block);  // each score times its gradient
      auto of_weights = zeros(block);
      for (const Index choice : steps(places.cols(), 1)) {
        const auto own = load<0, 1>(block, experts.at(at.row, choice));
        const auto weight = load<0, 1>(block, weights.at(at.row, choice));
        const auto col = router.is_given ? full<0, 1>(block, static_cast<int>(choice))
                                         : select(own < 0, -2 - own, own + router.first_expert);
        const auto is_chosen = col_indices(block) == col;
        of_scores = select(
            is_chosen, gradient_of(choice) * (router.is_given ? full<0, 1>(block, router.scale) : weight), of_scores);
        of_weights = select(is_chosen, weight, of_weights);
      }
      if (!router.is_given) {
        const auto given = cast<f32>(load(block, logits.at(at), -infinity));
        if (router.renormalizes)
          of_scores -= of_weights * (row_sum(of_scores) * inverse_or_zero(full<1, 1>(block, router.scale)));
        if (router.is_sigmoid) {
          of_scores *= sigmoid(-given);
        } else if (!router.renormalizes) {  // otherwise they add up to nothing
          const auto powers = exp(given - row_max(given));
          of_scores -= powers * (row_sum(of_scores) * inverse_or_zero(row_sum(powers)));
        }
      }
      store(grad_logits.at(at), of_scores);
    }
  }
};

}  // namespace tilemint::kernels

// FlashAttention's backward pass. A block holds a tile of K and of V, and streams Q and dO through five matmuls:
//
//     S = Q K^T       P = exp(S - lse)          dV += P^T dO
//     dP = dO V^T     dS = P * (dP - delta)     dK += dS^T Q     dQ += dS K
//
// It computes S and dP transposed, so that P^T and dS^T are left operands in registers.
#pragma once

#include "attention/backward/scores.cuh"

namespace tilemint::kernels {

/// Where a step's share of dQ goes.
struct Addition {
  u32 line = ~0U;
  u32 turn = 0;

  TILE_INLINE bool exists() const { return line != ~0U; }
};

/// A ragged tensor has a batch of 1. `Out` is f32 where the heads have several parts, which add_parts then adds.
template <class T, class Out, BackwardTiling tiling, class Scores = BackwardScores<>>
struct attention_backward {
  static constexpr Shape shape{tiling.keys, tiling.dim};
  static constexpr int warps = tiling.warps;

  using K = Input<T, tiling.keys, tiling.dim, row_major, 4>;
  using V = Input<T, tiling.keys, tiling.value_dim, row_major, 4>;
  using Q = Input<T, tiling.queries, tiling.dim, row_major, 4>;
  using GradOut = Input<T, tiling.queries, tiling.value_dim, row_major, 4>;
  using PerQuery = Input<f32, 1, tiling.queries>;
  template <int cols, class Aligned = Output<Out, tiling.keys, cols, row_major, 4>>
  using Gradient = meta::conditional_t<tiling.staged, Aligned, Tensor<Out, 4>>;

  using Square = Scratch<T, tiling.keys, tiling.queries>;
  struct Squares {
    Square p;
    Square ds;
  };

  using OfDs = meta::conditional_t<tiling.is_staggered(), Relay<T, tiling.keys, tiling.queries>, Square>;

  struct Buffers {
    FixedRing<1, K> k;
    FixedRing<1, V> v;
    FixedRing<tiling.stages, Q, GradOut, PerQuery, PerQuery> steps;
    meta::conditional_t<tiling.is_side_by_side(), Squares, OfDs> computed;
  };

  /// The window at that token of a sequence, with zeros outside its tokens from `begin` on.
  template <bool cuts = true>
  TILE_INLINE static auto rows_of(const auto& tensor, TokenRange tokens, u32 head, int token, int begin = 0) {
    if constexpr (cuts) {
      return tensor.slice(2, tokens.first + begin, tokens.first + tokens.count)
          .at(tokens.batch, head, token - begin, 0);
    } else {
      return tensor.at(tokens.batch, head, token, 0);
    }
  }

  static void run(auto block, Buffers buffers,
                  Q q,                                         // [batch, heads, queries, dim]
                  K k,                                         // [batch, kv_heads, keys, dim]
                  V v,                                         // [batch, kv_heads, keys, value dim]
                  GradOut grad_out,                            // [batch, heads, queries, value dim]
                  PerQuery lses, PerQuery deltas,              // from prepare_backward
                  OrderedSums<tiling.dim, tiling.queries> dq,  // transposed, and numbered like those
                  Gradient<tiling.dim> grad_k,                 // [batch, kv_heads * parts, keys, dim]
                  Gradient<tiling.value_dim> grad_v, Tensor<u32, 1> counter, Tensor<const u32, 1> is_bad,
                  Sequences sequences, BackwardSchedule schedule, Scores scores) {
    if constexpr (!tiling.chunked) sequences.window.chunk = 0;
    const AsyncMatmuls matmuls(block);
    const auto square = with_shape<tiling.keys, tiling.queries>(block);
    const auto of_dq = with_shape<tiling.dim, tiling.queries>(block);
    const Turns turns(block);
    for (const Index item : ordered_items(block, counter, is_bad(0) != 0 ? 0 : schedule.units * schedule.tiles)) {
      const KeyTile work = schedule.find<tiling.keys, tiling.queries>(sequences, static_cast<u32>(item));
      if (work.key < 0 || work.key >= work.room.count) continue;
      const Sequence& sequence = work.sequence;
      const auto loads = [&](Index number) {
        const Step step = schedule.step_at(work, static_cast<u32>(number));
        const auto query = static_cast<int>(step.tile * tiling.queries);
        const u32 line = (work.first_slot + step.tile) * schedule.heads() + step.head;
        return Loads{rows_of<tiling.ragged>(q, sequence.queries, step.head, query),
                     rows_of<tiling.ragged>(grad_out, sequence.queries, step.head, query), lses.at(line, 0),
                     deltas.at(line, 0)};
      };

      auto dk = zeros(block);
      auto dv = zeros(with_shape<tiling.keys, tiling.value_dim>(block));
      if (work.steps > 0) {
        // What lies before the window of the first query may be anything.
        const auto ks =
            load(block, buffers.k, rows_of(k, sequence.keys, work.kv_head, work.key, sequence.begin_for(0)));
        const auto vs =
            load(block, buffers.v, rows_of(v, sequence.keys, work.kv_head, work.key, sequence.begin_for(0)));
        Step step = schedule.before_first(work);
        Addition previous{};
        const auto step_through = [&](Index /*number*/, const auto& qs, const auto& gos, const auto& lse,
                                      const auto& delta) {
          step = schedule.step_after(work, step);
          const u32 slot = work.first_slot + step.tile;
          Turn turn{0};
          if constexpr (Scores::Masks::exist) {
            turn = {uniform(block, scores.masks.turns(step.head, work.key / tiling.keys, slot))};
            if (turn.is_skipped()) return;
          }
          if constexpr (tiling.is_staggered()) turns.take();
          auto s = matmuls.dot(square, ks, transposed(qs));
          auto dp = matmuls.dot(square, vs, transposed(gos));
          if constexpr (tiling.is_staggered()) turns.give();
          const ScoresAt at{sequence,
                            step.head,
                            static_cast<int>(step.tile * tiling.queries),
                            work.key,
                            slot * schedule.heads() + step.head,
                            !work.inner.holds(step.tile),
                            turn.is_changed()};
          const auto addition = [&] {
            const u32 first = key_tiles_for<tiling.queries, tiling.keys>(sequence, at.query).begin;
            const u32 number = Scores::Masks::exist ? turn.number() : static_cast<u32>(work.key) / tiling.keys - first;
            return Addition{at.line, tile::min(number, schedule.last_turn)};
          };

          matmuls.template wait<1>(s);
          const auto [weights, slopes] = scores.weigh(s, load(square, lse), at);
          if constexpr (tiling.is_staggered()) matmuls.compute_now(slopes);
          matmuls.wait(dp);
          const auto ds = cast<T>(scores.gradient(slopes, dp, load(square, delta)));

          if constexpr (tiling.is_staggered()) {
            const auto p = cast<T>(weights);
            const auto previous_ds = pass(buffers.computed, ds);
            turns.take();
            auto own_dq = matmuls.dot(of_dq, transposed(ks), previous_ds);
            matmuls.mma(dv, p, gos);
            matmuls.mma(dk, ds, qs);
            turns.give();
            matmuls.template wait<2>(own_dq);
            release(block, buffers.computed);
            if (previous.exists()) add_in_turn(dq, previous.line, previous.turn, own_dq);
            previous = addition();
          } else {
            const auto finish = [&](const auto& shared_ds, const auto& for_dk) {
              auto own_dq = matmuls.dot(of_dq, transposed(ks), shared_ds);
              matmuls.mma(dk, for_dk, qs);
              const Addition own = addition();
              matmuls.template wait<1>(own_dq);
              add_in_turn(dq, own.line, own.turn, own_dq);
            };
            if constexpr (tiling.is_side_by_side()) {
              matmuls.mma(dv, share(buffers.computed.p, weights), gos);
              const auto shared_ds = share(buffers.computed.ds, ds);
              finish(shared_ds, shared_ds);
            } else {
              matmuls.mma(dv, cast<T>(weights), gos);
              finish(share(buffers.computed, ds), ds);
            }
          }
          matmuls.wait(dk, dv);
        };
        for_each(block, buffers.steps, steps(work.steps, 1), loads, step_through);
        if constexpr (tiling.is_staggered()) {
          if (previous.exists())
            add_in_turn(dq, previous.line, previous.turn,
                        dot(of_dq, transposed(ks), last_passed(block, buffers.computed)));
        }
      }
      store(rows_of(grad_k, work.room, work.own_head, work.key), dk * scores.scale);
      store(rows_of(grad_v, work.room, work.own_head, work.key), dv * scores.dropout.gain());
    }
  }
};

}  // namespace tilemint::kernels

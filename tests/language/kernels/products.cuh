// Kernels with products.
#pragma once

#include "tile/tile.cuh"

using namespace tile;

/// c = a * b, where the kernel is handed the transposes of both.
template <class T, int rows, int cols, int depth, int down = 1, int across = 1>
struct from_transposes {
  using A = Multicast<Input<T, depth, rows>, 1, across>;
  using B = Multicast<Input<T, cols, depth>, down>;
  using C = Output<f32, rows, cols>;

  static void run(auto block, Ring<A, B> ring, A a, B b, C c) {
    for (const Position at : tiles(block, c)) {
      auto sum = zeros(block);
      for_each(
          block, ring, steps(b.cols(), depth),
          [&](Index k) {
            return Loads{a.at(k, at.row), transposed(b.at(at.col, k))};
          },
          [&](Index, const auto& left, const auto& right) { mma(sum, transposed(left), right); });
      store(c.at(at), sum);
    }
  }
};

/// c = a * b, for a constant b whose columns are whole multiples of 128 bytes.
struct constant_product {
  static constexpr bool splits = true;
  using A = Input<bf16, 64, 128>;
  using B = InOneCopy<ReadOnce<Constant<Input<bf16, 128, 48, column_major>>>>;
  using C = Output<f32, 64, 48>;

  static void run(auto block, FixedRing<3, A, B> ring, A a, B b, C c) {
    for (const Position at : tiles(block, c)) {
      auto sum = zeros(block);
      accumulate(sum, ring, part_of(block, steps(a.cols(), 128)), [&](Index k) {
        return Loads{a.at(at.row, k), b.at(k, at.col)};
      });
      combine(sum, ring);
      store(c.at(at), sum);
    }
  }
};

/// Softmax attention over the first `length` keys, for tensors of [batch, head, token, 64].
struct attend {
  using Rows = Input<f16, 64, 64, row_major, 4>;
  using Result = Output<f32, 64, 64, row_major, 4>;

  static void run(auto block, FixedRing<1, Rows> queries, FixedRing<2, Rows> ring, Rows q, Rows k, Rows v, i32 length,
                  Result out) {
    const auto values = v.slice(2, 0, length);
    for (const Position at : tiles(block, out)) {
      const auto query = load(block, queries, q.at(at));
      auto top = full<64, 1>(block, -infinity);
      auto total = zeros<f32, 64, 1>(block);
      auto sum = zeros(block);
      for (const Index key : steps(length, 64)) {
        const Position there{at.batch, key, 0};
        const auto raw = dot(query, load(block, ring, transposed(k.at(there))));
        const auto scores = select(col_indices(block) + key < length, raw / 8, -infinity);
        const auto next = max(top, row_max(scores));
        const auto weights = exp(scores - next);
        total = total * exp(top - next) + row_sum(weights);
        sum *= exp(top - next);
        top = next;
        mma(sum, cast<f16>(weights), load(block, ring, values.at(there)));
      }
      store(out.at(at), sum / total);
    }
  }
};

/// For each band of 64 rows of x, with y = 2 * x: the product of y's transpose and y.
template <class T>
struct gram {
  using X = Input<T, 64, 64>;
  using Result = Output<f32, 64, 64>;

  static void run(auto block, Ring<X> ring, Scratch<T, 64, 64> scratch, X x, Result out) {
    for (const Position at : tiles(block, out)) {
      const auto doubled = share(scratch, 2 * load(load(block, ring, x.at(at))));
      store(out.at(at), dot(transposed(doubled), doubled));
    }
  }
};

/// The rows [first, last) of c get those of a * b, over the columns of a below `depth`.
template <class T, class Result, Order order>
struct part_product {
  using A = Input<T, 128, 32>;
  using B = Input<T, 32, 48, column_major>;
  using C = Output<Result, 128, 48, order>;
  static constexpr bool splits = true;

  static void run(auto block, Ring<A, B> ring, A whole_a, B b, i32 first, i32 last, i32 depth, C whole_c) {
    const auto a = whole_a.slice(0, first, last).slice(1, 0, depth);
    const auto c = whole_c.slice(0, first, last);
    for (const Position at : tiles(block, c)) {
      auto sum = zeros(block);
      accumulate(sum, ring, part_of(block, steps(a.cols(), 32)), [&](Index k) {
        return Loads{a.at(at.row, k), b.at(k, at.col)};
      });
      combine(sum, ring);
      store(c.at(at), sum);
    }
  }
};

/// c = a * b, with a ring that has room for only a part of the sum at a time.
template <class T>
struct combined_in_rounds {
  using A = Input<T, 128, 16>;
  using B = Input<T, 16, 64, column_major>;
  using C = Output<SumOf<T>, 128, 64>;
  static constexpr bool splits = true;

  static void run(auto block, FixedRing<3, A, B> ring, A a, B b, C c) {
    for (const Position at : tiles(block, c)) {
      auto sum = zeros<SumOf<T>>(block);
      accumulate(sum, ring, part_of(block, steps(a.cols(), 16)), [&](Index k) {
        return Loads{a.at(at.row, k), b.at(k, at.col)};
      });
      combine(sum, ring);
      store(c.at(at), sum);
    }
  }
};

/// c = a * b from row `first` of a on, which need not be a multiple of the tile's height.
struct unpadded_product {
  using A = Unpadded<Input<f16, 64, 32>>;
  using B = Multicast<Unpadded<Input<f16, 32, 48, column_major>>, 2>;
  using C = Output<f32, 64, 48>;

  static void run(auto block, Ring<A, B> ring, A a, B b, i32 first, C c) {
    for (const Position at : tiles(block, c)) {
      auto sum = zeros(block);
      accumulate(sum, ring, steps(a.cols(), 32), [&](Index k) {
        return Loads{a.at(first + at.row, k), b.at(k, at.col)};
      });
      store(c.at(at), sum);
    }
  }
};

/// y = max(x * up, 0) * down, with x in registers.
template <int rows>
struct two_layers {
  using Up = Input<f16, 32, 48>;
  using Down = Input<f16, 48, 32, column_major>;
  using Y = Output<f32, rows, 32>;

  static void run(auto block, FixedRing<1, Up> ups, Ring<Down> downs, Tensor<const f16> x, Up up, Down down, Y y) {
    for (const Position at : tiles(block, y)) {
      auto sum = zeros(block);
      const auto where = [&](Index i) { return Loads{up.at(0, i), down.at(i, 0)}; };
      chain(sum, load(block, x.at(at)), ups, downs, steps(up.cols(), 48), where,
            [](Index /*step*/, const auto& hidden) { return max(hidden, 0.0F); });
      store(y.at(at), sum);
    }
  }
};

/// y = (x * k^T) * v, where x holds a stage of the ring that the two tiles of k go through.
struct chain_beside_left {
  using Rows = Input<f16, 64, 64>;
  using Y = Output<f32, 64, 64>;

  static void run(auto block, FixedRing<3, Rows> firsts, FixedRing<2, Rows> seconds, Rows x, Rows k, Rows v, Y y) {
    for (const Position at : tiles(block, y)) {
      auto sum = zeros(block);
      const auto left = load(block, firsts, x.at(at));
      chain(
          sum, left, firsts, seconds, steps(128, 64),
          [&](Index i) {
            return Loads{transposed(k.at(i, 0)), v.at(i, 0)};
          },
          [](Index /*step*/, const auto& scores) { return scores; });
      store(y.at(at), sum);
    }
  }
};

/// c = a * b + d * b, with each product split over the blocks and combined through a ring of its own.
struct two_combines {
  using A = Input<f16, 64, 64>;
  using B = Input<f16, 64, 32>;
  using C = Output<f32, 64, 32>;
  static constexpr bool splits = true;

  static void run(auto block, FixedRing<3, A, B> first, FixedRing<3, A, B> second, A a, A d, B b, C c) {
    for (const Position at : tiles(block, c)) {
      const auto product = [&](auto& ring, const A& left) {
        auto sum = zeros(block);
        accumulate(sum, ring, part_of(block, steps(b.rows(), 64)), [&](Index k) {
          return Loads{left.at(at.row, k), b.at(k, at.col)};
        });
        combine(sum, ring);
        return sum;
      };
      const auto one = product(first, a);
      store(c.at(at), one + product(second, d));
    }
  }
};

/// out = 100 * x, converted by the store.
template <class Result, Order order>
struct in_hundredths {
  using X = Input<f16, 64, 64>;
  using Out = Output<Result, 64, 64, order>;

  static void run(auto block, Ring<X> ring, X x, Out out) {
    for (const Position at : tiles(block, out)) store(out.at(at), 100 * load(load(block, ring, x.at(at))));
  }
};

/// Holds two tiles of a ring that has one stage.
struct deadlocking {
  using X = Input<f16, 64, 64>;
  using Result = Output<f32, 64, 64>;

  static void run(auto block, FixedRing<1, X> ring, X x, Result out) {
    for (const Position at : tiles(block, out)) {
      const auto first = load(block, ring, x.at(at));
      const auto second = load(block, ring, x.at(at));
      store(out.at(at), dot(first, second));
    }
  }
};

/// Chooses a load by a value that it has just written, which the loader cannot see.
struct self_steering {
  using X = Input<f16, 64, 64>;
  using Result = Output<f32, 64, 64>;

  static void run(auto block, Ring<X> ring, X x, Tensor<i32, 1> row, Result out) {
    for (const Position at : tiles(block, out)) {
      store(row.at(0), full<1, 1>(block, 64));
      store(out.at(at), load(load(block, ring, x.at(row(0), 0))));
    }
  }
};

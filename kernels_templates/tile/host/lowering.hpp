// The host lowering: one thread holds each whole tile, and the rules that a GPU cannot check are checked.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <deque>
#include <vector>

#include "tile/atomics.cuh"
#include "tile/core/block.cuh"
#include "tile/slices.cuh"

namespace tile::lowering {

using namespace detail;

/// A load as the loader asked for it: the ring, the tensor and the corner.
struct Request {
  const void* ring;
  const void* tensor;
  std::array<Index, abi::max_rank> corner;
  std::vector<const void*> rows{};  ///< If it gathers them.

  bool operator==(const Request&) const = default;
};

/// The warpgroups of a ping-pong find each other's place in the ring by counting, so its loops must be regular.
struct PingPongCheck {
  bool has_begun = false;
  int loops_due = 0;
  int steps = -1;

  void begin_tiles() {
    expect(!has_begun, "a ping-pong has one loop over tiles, which it enters once");
    has_begun = true;
  }
  void begin_tile() { expect(loops_due++ == 0, one_loop); }
  void begin_loop(int count) {
    expect(loops_due-- == 1, one_loop);
    expect(steps < 0 || steps == count, "in a ping-pong, every tile has the same number of steps");
    steps = count;
  }

  static constexpr const char* one_loop = "a ping-pong has exactly one accumulate() or for_each() for each tile";
};

struct RunningBlock {
  u32 index = 0;
  u32 count = 1;
  std::vector<Request> requests{};
  std::size_t requests_met = 0;
  std::deque<u32> draws{};  ///< Those of the loader that the math role has yet to take.
  PingPongCheck ping_pong{};
};

inline thread_local RunningBlock running;

inline constexpr const char* roles_disagree =
    "the loader and the math role asked for different loads; only arguments and scalars read from unchanged tensors "
    "may steer control flow and addresses";

template <class Kernel>
struct Plan {
  using RowAxis = Axis<1, 1, 1, 1, 1, 1>;
  using ColAxis = RowAxis;
  static constexpr bool splits = false;
  static constexpr int stages = 2;  // the fewest that any GPU gives
  static constexpr Shape cluster = Signature<Kernel>::cluster;

  static u32 block_index() { return running.index; }
  static u32 block_count() { return running.count; }
  static u32 part() { return 0; }
  static u32 parts() { return 1; }
  static auto warp_uniform(auto value) { return value; }
  static bool warp_any(bool holds) { return holds; }
  template <class F>
  static int warp_max(int begin, int end, int floor, F f) {
    for (int i = begin; i < end; ++i) floor = std::max(floor, f(i));
    return floor;
  }
  static constexpr int lanes = 1;
  static u32 warp_sum(u32 value) { return value; }
  static PingPongCheck& ping_pong() { return running.ping_pong; }
  static void sync() {}
  static void publish_shared() {}

  template <class Block>
  static u32 draw(u32* counter, u32 count, u32 /*round*/) {
    if constexpr (Block::computes && !Block::streaming) {
      expect(!running.draws.empty(), roles_disagree);
      const u32 number = running.draws.front();
      running.draws.pop_front();
      return number;
    } else {
      running.draws.push_back(*counter);
      *counter = (*counter + 1) % count;
      return running.draws.back();
    }
  }
  template <class Block>
  static void end_draws(u32 /*rounds*/) {}
};

template <class Block, class TileRef>
void fetch(const void* ring, const TileRef& ref, u8* address) {
  Request request{ring, ref.map, {}};
  std::copy_n(ref.corner.of, TileRef::Format::rank, request.corner.begin());
  if constexpr (TileRef::Format::gathered) {
    for (const auto* start : ref.starts.at) request.rows.push_back(start);
  }
  if constexpr (Block::computes) {
    expect(running.requests_met < running.requests.size() && running.requests[running.requests_met] == request,
           roles_disagree);
    ++running.requests_met;
    using SharedLayout = typename TileRef::Format::SharedLayout;
    using T = typename SharedLayout::Element;
    const auto lines = ref.lines();
    for (int line = 0; line < TileRef::Format::piece_lines; ++line) {
      const T fill = TileRef::Format::padded || lines.rows.holds(line) ? T{} : convert_to<T>(is_integer<T> ? 99 : NAN);
      for (int i = 0; i < SharedLayout::inner; ++i) {
        T& element = shared_as<T>(address + SharedLayout::offset(line, i));
        if constexpr (TileRef::Format::gathered) {
          element = ref.starts.at[line] != nullptr && lines.cols.holds(i)
                        ? convert_to<T>(ref.starts.at[line][i * lines.col_stride])
                        : T{};
        } else {
          element = lines.holds(line, i) ? lines(line, i) : fill;
        }
      }
    }
  } else {
    running.requests.push_back(request);
  }
}

template <class Block, class ARing, class TheLoads>
int acquire(ARing& ring, const TheLoads& loads) {
  const int stage = ring.stage;
  expect((ring.held >> stage & 1) == 0,
         "deadlock: a load needs a stage of its Ring that is still in use; let the earlier tile leave scope, or give "
         "the loads a Ring each");
  ring.each_tile(stage, loads, [&](const auto& ref, u8* address) {
    ref.each_piece([&]<class Piece>(const Piece& piece, int first) {
      fetch<Block>(ring.data, piece, address + first * Piece::Format::SharedLayout::width);
    });
  });
  ring.held |= 1U << stage;
  ring.template advance<Block>();
  return stage;
}

template <class Block, class ARing>
void release(ARing& ring, int stage) {
  ring.held &= ~(1U << stage);
}

template <class Block, class ARing, class LoadsOf, class Work>
void for_each(ARing& ring, int count, LoadsOf loads_of, Work work) {
  if constexpr (Block::computes && Block::Signature::overlap == Overlap::ping_pong) running.ping_pong.begin_loop(count);
  for (int number = 0; number < count; ++number) {
    const auto loads = loads_of(number);
    const u32 held_before = ring.held;
    const int stage = acquire<Block>(ring, loads);
    ring.held = ~0U;  // on a GPU the other stages are being filled for later steps
    ring.template with_tiles<Block>(stage, loads, [&](const auto&... tiles) { work(number, tiles...); });
    ring.held = held_before;
  }
}

/// The elements of either kind of tile, row by row, in the accumulator's type.
template <class Operand, class Number = SumOf<typename Operand::Element>>
std::vector<Number> widened(const Operand& operand) {
  std::vector<Number> values(std::size_t{Operand::rows} * Operand::cols);
  auto value = values.begin();
  for (int i = 0; i < Operand::rows; ++i) {
    for (int j = 0; j < Operand::cols; ++j) {
      if constexpr (is_tile<Operand>) {
        *value++ = convert_to<Number>(operand.registers.at[i][j]);
      } else {
        *value++ = convert_to<Number>(operand.element(i, j));
      }
    }
  }
  return values;
}

template <bool add, class Acc, class Left, class Right>
void multiply(Acc& acc, const Left& left, const Right& right, int first = 0, int end = Right::rows) {
  if constexpr (!add) acc = Acc{};
  const auto a = widened(left);
  const auto b = widened(right);
  for (int i = 0; i < Acc::rows; ++i) {
    for (int k = first; k < end; ++k) {
      for (int j = 0; j < Acc::cols; ++j) acc.registers.at[i][j] += a[i * Right::rows + k] * b[k * Acc::cols + j];
    }
  }
}

/// Calls f(number, left, right) for each step, with several right operands side by side as one.
template <class Block, class Right, class ARing, class LoadsOf, class F>
void each_pair(ARing& ring, int count, LoadsOf loads_of, F f) {
  for_each<Block>(ring, count, loads_of, [&](int number, const auto& left, const auto& first, const auto&... more) {
    if constexpr (Block::computes && sizeof...(more) == 0) {
      f(number, left, first);
    } else if constexpr (Block::computes) {
      constexpr int width = remove_cvref_t<decltype(first)>::cols;
      const auto element = [&](int row, int col) {
        return std::array{first, more...}[col / width].element(row, col % width);
      };
      f(number, left, generate<Tile<Block, typename Right::Element, Right::rows, Right::cols>>(element));
    }
  });
}

template <class Left, class Right, class Acc, class ARing, class LoadsOf>
void accumulate(Acc& acc, ARing& ring, int count, LoadsOf loads_of) {
  each_pair<typename Acc::Block, Right>(
      ring, count, loads_of,
      [&](int /*number*/, const auto& left, const auto& right) { multiply<true>(acc, left, right); });
}

template <class Left, class Right, int promotion_interval, class Acc, class ARing, class LoadsOf, class StartStep,
          class Add>
void accumulate_with_promotion(Acc& acc, ARing& ring, int count, LoadsOf loads_of, StartStep start_step, Add add) {
  using Block = typename Acc::Block;
  each_pair<Block, Right>(ring, count, loads_of, [&](int number, const auto& left, const auto& right) {
    start_step(number);
    for (int first = 0; first < Right::rows; first += promotion_interval) {
      Tile<Block, SumOf<typename Right::Element>, Acc::rows, Acc::cols> partial{};
      multiply<true>(partial, left, right, first, first + promotion_interval);
      if constexpr (Block::computes)
        each_register<Acc>([&](auto i, auto j) {
          add(acc.registers.at[i][j], partial.registers.at[i][j], first / promotion_interval, i, j);
        });
    }
  });
}

template <class Chain, class Acc, class Left, class Firsts, class Seconds>
void chain(const Chain& chain, Acc& acc, const Left& left, Firsts& firsts, Seconds& seconds) {
  using Block = typename Acc::Block;
  for_each<Block>(firsts, chain.count, chain.first_of, [&](int number, [[maybe_unused]] const auto& first) {
    const auto second_of = [&](int /*only*/) { return chain.second_of(number); };
    for_each<Block>(seconds, 1, second_of, [&](int /*only*/, [[maybe_unused]] const auto& second) {
      if constexpr (Block::computes) chain.plain_step(number, acc, left, first, second);
    });
  });
  chain.free_left();
}

template <class Right, int slices, class Acc, class ARing, class LoadsOf, class Transform>
void accumulate_transformed(Acc& acc, ARing& ring, int count, LoadsOf loads_of, Transform transform) {
  for_each<typename Acc::Block>(
      ring, count, loads_of,
      [&]([[maybe_unused]] int number, [[maybe_unused]] const auto& left, [[maybe_unused]] const auto& right,
          [[maybe_unused]] const auto&... more) {
        if constexpr (Acc::Block::computes)
          each_slice(transform(number, left, more...), Right{right.address},
                     [&](bool /*is_first*/, const auto& a, const auto& b) { multiply<true>(acc, a, b); });
      });
}

template <bool adds, class TileRef, class ATile>
void store_output(const TileRef& ref, const ATile& tile) {
  if constexpr (adds) {
    atomic_add(ref.window, tile);
  } else {
    store(ref.window, tile);
  }
}

}  // namespace tile::lowering

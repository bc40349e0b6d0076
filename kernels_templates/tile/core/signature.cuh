// Reads what a kernel needs from the parameter list of its run(), without looking at the body.
#pragma once

#include "tile/ring.cuh"

namespace tile {

/// The size of the tile that one block works on.
struct Shape {
  int rows;
  int cols;
};

namespace detail {

enum class ParameterKind { invalid, scalar, tensor, input, output, ring, scratch };

struct ParameterTraits {
  ParameterKind kind = ParameterKind::invalid;
  int element_bytes = 0;
  int fixed_bytes = 0;  ///< Shared memory, whatever the stage count.
  int stage_bytes = 0;  ///< Shared memory for each stage, in a ring whose stage count the lowering chooses.
  int fixed_stages = 0;
  int ring_tiles = 0;
  bool holds_f32 = false;  ///< A ring of nothing else.
  Shape shape{};
  Shape cluster{1, 1};
  bool paged = false;
};

template <class T>
inline constexpr ParameterTraits traits{.kind = is_element<T> ? ParameterKind::scalar : ParameterKind::invalid};

template <class T, int rank>
inline constexpr ParameterTraits traits<Tensor<T, rank>>{.kind = ParameterKind::tensor, .element_bytes = sizeof(T)};

template <class Format>
inline constexpr ParameterTraits traits<Operand<Format>>{
    .kind = Format::writable ? ParameterKind::output : ParameterKind::input,
    .element_bytes = sizeof(typename Format::Element),
    .shape = {Format::rows, Format::cols},
    .cluster = {Format::multicast_down, Format::multicast_across},
    .paged = Format::paged};

template <int stages, class... Inputs>
inline constexpr ParameterTraits traits<FixedRing<stages, Inputs...>>{
    .kind = ParameterKind::ring,
    .fixed_bytes = stages* FixedRing<stages, Inputs...>::stage_bytes,
    .stage_bytes = stages == 0 ? FixedRing<stages, Inputs...>::stage_bytes : 0,
    .fixed_stages = stages,
    .ring_tiles = sizeof...(Inputs),
    .holds_f32 = (is_same_v<typename Inputs::Element, f32> && ...)};

template <class T, int rows, int cols>
inline constexpr ParameterTraits traits<Scratch<T, rows, cols>>{
    .kind = ParameterKind::scratch, .fixed_bytes = SharedLayout<T, rows, cols>::padded_bytes};

template <class T>
inline constexpr bool is_argument = traits<T>.kind != ParameterKind::ring&& traits<T>.kind != ParameterKind::scratch;

template <class... P>
struct ParameterList {
  static_assert(((traits<P>.kind != ParameterKind::invalid) && ...),
                "after the block, run() takes only numbers, Tensors, Inputs, Outputs, Rings and Scratch, by value");
  static_assert(sizeof...(P) <= abi::max_parameters, "run() takes at most 64 parameters");
  static constexpr int count = sizeof...(P);

  template <ParameterKind kind>
  static constexpr bool has = ((traits<P>.kind == kind) || ...);

  /// A kernel with no shared tiles has one role, and lays its tiles out for memory rather than for tensor cores.
  static constexpr bool streaming = !(has<ParameterKind::ring> || has<ParameterKind::scratch> ||
                                      has<ParameterKind::input> || has<ParameterKind::output>);
  static constexpr Shape cluster{max(1, traits<P>.cluster.rows...), max(1, traits<P>.cluster.cols...)};
  static constexpr bool has_pages = (traits<P>.paged || ...);
  static constexpr bool has_operand_ring = ((traits<P>.ring_tiles > 1) || ...);
  static constexpr bool has_f32_operand_ring = ((traits<P>.ring_tiles > 1 && traits<P>.holds_f32) || ...);

  static constexpr int narrowest_element() {
    int bytes = 8;
    ((bytes = traits<P>.element_bytes > 0 ? min(bytes, traits<P>.element_bytes) : bytes), ...);
    return bytes;
  }

  static constexpr Shape first_output() {
    Shape shape{};
    ((shape = shape.rows == 0 && traits<P>.kind == ParameterKind::output ? traits<P>.shape : shape), ...);
    return shape;
  }

  /// The shared memory, and the ring stages, of the parameters before number `end`.
  static constexpr int shared_bytes([[maybe_unused]] int stages, int end = count) {
    return sum_of_first(end, traits<P>.fixed_bytes + stages * traits<P>.stage_bytes...);
  }
  static constexpr int ring_stages([[maybe_unused]] int stages, int end = count) {
    return sum_of_first(end, traits<P>.stage_bytes > 0 ? stages : traits<P>.fixed_stages...);
  }

  static constexpr int stages_within(int budget, int most) {
    int stages = most;
    while (stages > 2 && shared_bytes(stages) > budget) --stages;
    return stages;
  }
};

struct AnyBlock {};

template <class... P>
ParameterList<P...> parameters_of(void (*)(AnyBlock, P...));

template <class Kernel>
constexpr auto find_parameters() {
  if constexpr (requires { parameters_of(&Kernel::template run<AnyBlock>); }) {
    return decltype(parameters_of(&Kernel::template run<AnyBlock>)){};
  } else {
    static_assert(always_false<Kernel>, "a tile kernel is a struct with one member `static void run(auto block, ...)`");
    return ParameterList<>{};
  }
}

template <class Kernel>
struct Signature : decltype(find_parameters<Kernel>()) {
  using List = decltype(find_parameters<Kernel>());

  static constexpr Shape find_shape() {
    if constexpr (requires { Kernel::shape; }) {
      return Kernel::shape;
    } else {
      return List::first_output();
    }
  }

  static constexpr bool find_whole_rows() {
    if constexpr (requires { Kernel::whole_rows; }) {
      return Kernel::whole_rows;
    } else {
      return !List::has_operand_ring;
    }
  }

  static constexpr bool find_splits() {
    if constexpr (requires { Kernel::splits; }) {
      static_assert(is_same_v<remove_cvref_t<decltype(Kernel::splits)>, bool>,
                    "`splits` is a bool; the launch gives their number");
      return Kernel::splits;
    }
    return false;
  }

  static constexpr bool find_looks_ahead() {
    if constexpr (requires { Kernel::looks_ahead; }) return Kernel::looks_ahead;
    return !List::template has<ParameterKind::tensor>;
  }

  static constexpr int find_resident_blocks() {
    if constexpr (requires { Kernel::resident_blocks; }) return Kernel::resident_blocks;
    return 1;
  }

  static constexpr Overlap find_overlap() {
    if constexpr (requires { Overlap{Kernel::overlap}; }) return Kernel::overlap;
    return Overlap::none;
  }

  static constexpr Alignment find_alignment() {
    if constexpr (requires { Kernel::alignment; }) return Kernel::alignment;
    return Alignment::usual;
  }

  static constexpr int find_warps() {
    if constexpr (requires { Kernel::warps; }) return Kernel::warps;
    return 0;
  }

  static constexpr int find_longest_run() {
    if constexpr (requires { Kernel::longest_run; }) return Kernel::longest_run;
    return 16;
  }

  static constexpr Shape shape = find_shape();
  /// The most neighbouring elements of a row that one thread of a streaming kernel holds.
  static constexpr int longest_run = min(find_longest_run(), 16 / List::narrowest_element());
  static constexpr int warps = find_warps();  ///< 0 leaves it to the lowering.
  static constexpr Alignment alignment = List::streaming ? find_alignment() : Alignment::usual;
  static constexpr bool splits = find_splits();
  /// No element of a Tensor is read before the first load, so the loader may find its way before its inputs are ready.
  static constexpr bool looks_ahead = find_looks_ahead();
  static constexpr int resident_blocks = find_resident_blocks();
  static constexpr Overlap overlap = find_overlap();
  /// Each warp keeps whole rows, which a left operand in registers needs and which slows mma.sync for a plain GEMM.
  static constexpr bool whole_rows = find_whole_rows();

  static_assert(shape.rows > 0 && shape.cols > 0,
                "a kernel without an Output declares its tile: `static constexpr Shape shape{rows, cols};`");
  static_assert(List::streaming || (shape.rows % 64 == 0 && shape.rows <= 256 && shape.cols % 16 == 0),
                "the tile of a kernel with products has 64, 128, 192 or 256 rows, and a multiple of 16 columns");
  static_assert(List::cluster.rows * List::cluster.cols <= 8, "Multicast spans at most 8 blocks");
  static_assert(!splits || List::cluster.rows * List::cluster.cols == 1, "a kernel that splits cannot also Multicast");
  static_assert(resident_blocks >= 1 && resident_blocks <= 16, "resident_blocks is from 1 to 16");
  static_assert(longest_run == bit_ceil(longest_run), "longest_run is a power of two");
  static_assert(warps == 0 || (List::streaming && warps <= 32 && warps == bit_ceil(warps)),
                "only a streaming kernel sets its warps, to a power of two up to 32");
};

}  // namespace detail
}  // namespace tile

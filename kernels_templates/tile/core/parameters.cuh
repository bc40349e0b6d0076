// The parameters of a kernel's run(): what each needs, and how structs of them are taken apart and put together.
#pragma once

#include "tile/core/aggregate.cuh"
#include "tile/ring.cuh"

namespace tile {

/// The size of the tile that one block works on.
struct Shape {
  int rows;
  int cols;
};

namespace detail {

enum class ParameterKind { invalid, scalar, tensor, input, output, ring, scratch, relay, sum_buffer };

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
  Addressing addressing = Addressing::dense;
  bool widens = false;
  bool is_constant = false;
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
    .addressing = Format::addressing,
    .widens = Format::widens,
    .is_constant = Format::is_constant};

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

template <class T, int rows, int cols>
inline constexpr ParameterTraits traits<Relay<T, rows, cols>>{
    .kind = ParameterKind::relay, .fixed_bytes = 2 * Relay<T, rows, cols>::tile_bytes, .fixed_stages = 1};

template <int elements>
inline constexpr ParameterTraits traits<SumBuffer<elements>>{
    .kind = ParameterKind::sum_buffer, .fixed_bytes = SumBuffer<elements>::bytes, .fixed_stages = sum_buffer_slots};

/// The lowering supplies the others.
template <class T>
inline constexpr bool is_argument = traits<T>.kind < ParameterKind::ring;

template <class... P>
struct ParameterList {
  static_assert(((traits<P>.kind != ParameterKind::invalid) && ...),
                "after the block, run() takes only numbers, Tensors, Inputs, Outputs, Rings, Scratch and structs of "
                "them, by value");
  static_assert(sizeof...(P) <= abi::max_parameters,
                "run() takes at most 64 parameters, counting the members of structs");
  static constexpr int count = sizeof...(P);

  template <ParameterKind kind>
  static constexpr bool has = ((traits<P>.kind == kind) || ...);

  /// A kernel with no shared tiles has one role, and lays its tiles out for memory rather than for tensor cores.
  static constexpr bool streaming = ((traits<P>.kind <= ParameterKind::tensor) && ...);
  static constexpr Shape cluster{max(1, traits<P>.cluster.rows...), max(1, traits<P>.cluster.cols...)};
  static constexpr bool has_pages = ((traits<P>.addressing == Addressing::paged) || ...);
  static constexpr bool gathers = ((traits<P>.addressing == Addressing::gathered) || ...);
  static constexpr bool widens = (traits<P>.widens || ...);
  static constexpr bool has_constants = (traits<P>.is_constant || ...);
  static constexpr bool has_counter = (is_same_v<P, Tensor<u32, 1>> || ...);
  static constexpr int rings = (0 + ... + int{traits<P>.kind == ParameterKind::ring});
  static constexpr int sum_buffers = (0 + ... + int{traits<P>.kind == ParameterKind::sum_buffer});
  static constexpr bool has_operand_ring = ((traits<P>.ring_tiles > 1) || ...);
  static constexpr bool has_long_stage = ((traits<P>.ring_tiles > 4) || ...);
  static constexpr bool has_f32_operand_ring = ((traits<P>.ring_tiles > 1 && traits<P>.holds_f32) || ...);

  static constexpr bool has_ring_of([[maybe_unused]] int stages) {
    bool found = false;
    ((found |= traits<P>.fixed_stages == stages), ...);
    return found;
  }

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

/// A struct among the parameters, which stands for its members.
template <class T>
concept Group = traits<T>
.kind == ParameterKind::invalid&& __is_class(T) && __is_aggregate(T);

/// Gives the ParameterList of `Done` and then `Rest`, with each Group replaced by its members.
template <class... Done, class... Rest>
constexpr auto flatten(Types<Done...> /*done*/, Types<Rest...> /*rest*/) requires(!(Group<Rest> || ...)) {
  return ParameterList<Done..., Rest...>{};
}
template <class... Done, class Next, class... Rest>
constexpr auto flatten(Types<Done...> /*done*/,
                       Types<Next, Rest...> /*rest*/) requires(Group<Next> || (Group<Rest> || ...)) {
  if constexpr (Group<Next>) {
    return []<class... Member>(Types<Member...>) {
      return flatten(Types<Done...>{}, Types<Member..., Rest...>{});
    }(MembersOf<Next>{});
  } else {
    return flatten(Types<Done..., Next>{}, Types<Rest...>{});
  }
}

template <class T>
inline constexpr int flat_count = 1;
template <Group T>
inline constexpr int flat_count<T> = decltype(flatten(Types<>{}, Types<T>{}))::count;

/// A parameter, made of source.parameter<I, T>() from I = `first` on. A Ring cannot be copied, so
/// each is made where it is passed.
template <class T, int first, class Source>
TILE_INLINE T assemble(const Source& source);

template <class T, int first, class Source, class... Member, int... I>
TILE_INLINE T assemble_members(const Source& source, Types<Member...> /*members*/, index_sequence<I...> /*numbers*/) {
  return T{assemble<Member, first + sum_of_first(I, flat_count<Member>...)>(source)...};
}

template <class T, int first, class Source>
TILE_INLINE T assemble(const Source& source) {
  if constexpr (Group<T>) {
    return assemble_members<T, first>(source, MembersOf<T>{}, make_index_sequence<MembersOf<T>::count>{});
  } else {
    return source.template parameter<first, T>();
  }
}

template <class Kernel, class Block, class Source, class... P, int... I>
TILE_INLINE auto call_run(Block block, const Source& source, Types<P...> /*types*/, index_sequence<I...> /*numbers*/) {
  Kernel::run(block, assemble<P, sum_of_first(I, flat_count<P>...)>(source)...);
}

}  // namespace detail
}  // namespace tile

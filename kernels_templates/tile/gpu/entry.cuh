// Joins a kernel to the __global__ function that the library writes for it: lays out and unpacks the arguments.
#pragma once

#include "tile/gpu/describe.cuh"
#include "tile/gpu/streaming.cuh"
#include "tile/product.cuh"

namespace tile::detail {

template <class Kernel>
using PlanFor = conditional_t<Signature<Kernel>::streaming, StreamingPlan<Kernel>, lowering::Plan<Kernel>>;

template <class P>
inline constexpr bool is_operand = traits<P>.kind == ParameterKind::input || traits<P>.kind == ParameterKind::output;

template <class Plan, class P>
constexpr void describe_parameter(abi::Description& description) {
  if constexpr (is_operand<P>) {
    using Format = typename P::Format;
    abi::Parameter parameter = described<typename Format::View>;
    if constexpr (Format::aligned) {
      parameter.kind = abi::Kind::operand;
      parameter.column_major = Format::order == column_major;
      if constexpr (!Format::gathered) Plan::template describe_box<Format>(parameter);
    }
    append(description, parameter, 8);
  } else if constexpr (is_argument<P>) {
    append(description, described<P>, alignof(P));
  }
}

template <class Kernel, class... P>
constexpr abi::Description describe(ParameterList<P...> /*parameters*/) {
  using Plan = PlanFor<Kernel>;
  abi::Description description{.threads = Plan::threads,
                               .shared_bytes = Plan::shared_bytes,
                               .cluster = Plan::cluster.rows * Plan::cluster.cols,
                               .splits = Plan::splits,
                               .streaming = Signature<Kernel>::streaming,
                               .overlaps_launch = has_dependent_launch,
                               .tile_rows = Signature<Kernel>::shape.rows,
                               .tile_cols = Signature<Kernel>::shape.cols,
                               .fault_offset = -1};
  (describe_parameter<Plan, P>(description), ...);
  int& end = description.argument_bytes;
  if (TILE_DEBUG) {
    description.fault_offset = round_up(end, 8);
    end = description.fault_offset + 8;
  }
  for (abi::Parameter& parameter : description.parameters) {
    if (parameter.box_inner == 0) continue;
    parameter.map_offset = round_up(end, 64);
    end = parameter.map_offset + abi::tensor_map_bytes;
    if (parameter.edge_map_offset == 0) continue;
    parameter.edge_map_offset = end;
    end += abi::tensor_map_bytes;
  }
  end = round_up(max(end, 1), 64);
  return description;
}

/// The one argument of the __global__ function.
template <class Kernel, class List = typename Signature<Kernel>::List>
struct Entry;

template <class Kernel, class... P>
struct alignas(64) Entry<Kernel, ParameterList<P...>> {
  using List = ParameterList<P...>;
  using Plan = PlanFor<Kernel>;
  static constexpr abi::Description description = describe<Kernel>(List{});

  u8 bytes[description.argument_bytes];

  TILE_INLINE void start() const {
    if constexpr (TILE_DEBUG) {
      if (threadIdx.x == 0) fault_word() = read<u32*, description.fault_offset>();
    }
    Plan::start(*this);
  }

  TILE_INLINE void prefetch_parameters() const {
    constexpr int lines =
        description.parameters[max(sum_of_first(List::count, int{is_argument<P>}...) - 1, 0)].offset / 64;
    if constexpr (lines >= 6) detail::prefetch_parameters<lines + 1>(bytes);
  }

  template <Role role>
  TILE_INLINE auto run_role() const {
    const u32 base = role == Role::math && List::template has<ParameterKind::ring> ? Plan::warp_uniform(shared_base())
                                                                                   : shared_base();
    u32 combine_phase = 0;
    const u32 warpgroup = role == Role::math && List::sum_buffers > 0 ? Plan::warp_uniform(threadIdx.x / 128) : 0;
    Signature<Kernel>::run(Block<Kernel, Plan, role>{}, Source{*this, base, &combine_phase, warpgroup});
    static_assert(check_shared_memory<Plan::shared_bytes, TILE_SHARED_BYTES, Entry>());
  }

  /// Calls f(parameter) for each of run()'s parameters of one kind.
  template <ParameterKind kind, class F>
  TILE_INLINE void each(F f) const {
    [&]<int... I>(index_sequence<I...>) { (visit<traits<P>.kind == kind, I, P>(f), ...); }
    (make_index_sequence<List::count>{});
  }

 private:
  struct Source {
    const Entry& entry;
    u32 base;
    u32* combine_phase;
    u32 warpgroup;

    template <int I, class Parameter>
    TILE_INLINE Parameter parameter() const {
      return entry.parameter<I, Parameter>(base, combine_phase, warpgroup);
    }
  };

  template <class T, int offset>
  TILE_INLINE const T& read() const {
    return *reinterpret_cast<const T*>(bytes + offset);
  }

  template <bool wanted, int I, class Parameter, class F>
  TILE_INLINE void visit([[maybe_unused]] F f) const {
    if constexpr (wanted) f(parameter<I, Parameter>(shared_base()));
  }

  template <int I, class Parameter>
  TILE_INLINE Parameter parameter([[maybe_unused]] u32 base, [[maybe_unused]] u32* combine_phase = nullptr,
                                  [[maybe_unused]] u32 warpgroup = 0) const {
    constexpr int shared = Plan::resources_offset + List::shared_bytes(Plan::stages, I);
    constexpr abi::Parameter where = description.parameters[sum_of_first(I, int{is_argument<P>}...)];
    constexpr int barriers = first_ring_barrier + 16 * List::ring_stages(Plan::stages, I);
    if constexpr (traits<Parameter>.kind == ParameterKind::ring) {
      return {base + shared, base + barriers, combine_phase};
    } else if constexpr (traits<Parameter>.kind == ParameterKind::sum_buffer) {
      return {base + shared, base + barriers, warpgroup};
    } else if constexpr (traits<Parameter>.kind == ParameterKind::relay) {
      return {base + shared, base + barriers};
    } else if constexpr (traits<Parameter>.kind == ParameterKind::scratch) {
      return {base + shared};
    } else if constexpr (is_operand<Parameter>) {
      return {read<typename Parameter::Format::View, where.offset>(),
              reinterpret_cast<const TensorMap*>(bytes + where.map_offset),
              {}};
    } else {
      return read<Parameter, where.offset>();
    }
  }
};

}  // namespace tile::detail

// Runs a tile kernel on the CPU, for tests, debuggers and sanitizers.
#pragma once

#include <tuple>
#include <type_traits>

#include "tile/host/lowering.hpp"

namespace tile::host {

/// A dense row-major view of host memory.
template <class T, class... Extents>
Tensor<T, sizeof...(Extents)> tensor(T* data, Extents... extents) {
  Tensor<T, sizeof...(Extents)> view{data, {static_cast<Index>(extents)...}, {}};
  Index stride = 1;
  for (int d = sizeof...(Extents) - 1; d >= 0; --d) {
    view.strides[d] = stride;
    stride *= view.extents[d];
  }
  return view;
}

namespace detail {

using namespace tile::detail;

/// The same elements as a `View`, which may add const.
template <class View, class T, int rank>
View view_as(const Tensor<T, rank>& given) {
  constexpr bool is_tf32 = is_same_v<typename View::Element, tf32> && is_same_v<remove_cvref_t<T>, float>;
  // std::int64_t is long, and i64 long long.
  constexpr bool is_twin = is_integer<remove_cvref_t<T>> &&
                           type_code<remove_cvref_t<T>>() == type_code<remove_cvref_t<typename View::Element>>() &&
                           (!std::is_const_v<T> || std::is_const_v<std::remove_pointer_t<decltype(View::data)>>);
  static_assert(is_tf32 || is_twin || std::is_convertible_v<T*, decltype(View::data)>,
                "a tensor's element type differs from the parameter's");
  static_assert(rank == View::rank, "a tensor's number of dimensions differs from the parameter's");
  View view{reinterpret_cast<decltype(View::data)>(given.data), {}, {}};
  std::copy_n(given.extents, rank, view.extents);
  std::copy_n(given.strides, rank, view.strides);
  return view;
}

template <class Kernel, class Arguments, class List = typename Signature<Kernel>::List>
struct Call;

template <class Kernel, class Arguments, class... P>
struct Call<Kernel, Arguments, ParameterList<P...>> {
  using List = ParameterList<P...>;
  using Plan = lowering::Plan<Kernel>;
  static_assert(
      std::tuple_size_v<Arguments> == (0 + ... + int{is_argument<P>}),
      "give one argument for each parameter of run(), or member of one, but for the block, Rings and Scratch");

  Arguments arguments;
  mutable std::vector<u8> shared = std::vector<u8>(List::shared_bytes(Plan::stages), 0xFF);  // NaN until written

  template <int I, class Parameter>
  Parameter parameter() const {
    constexpr ParameterKind kind = traits<Parameter>.kind;
    if constexpr (kind == ParameterKind::ring || kind > ParameterKind::scratch) {
      return {shared.data() + List::shared_bytes(Plan::stages, I), nullptr};
    } else if constexpr (kind == ParameterKind::scratch) {
      return {shared.data() + List::shared_bytes(Plan::stages, I)};
    } else {
      const auto& given = std::get<sum_of_first(I, int{is_argument<P>}...)>(arguments);
      if constexpr (kind == ParameterKind::scalar) {
        return convert_to<Parameter>(given);
      } else if constexpr (kind == ParameterKind::tensor) {
        return view_as<Parameter>(given);
      } else {
        return {view_as<typename Parameter::Format::View>(given), reinterpret_cast<const TensorMap*>(&given), {}};
      }
    }
  }

  void run(int clusters) {
    const u32 blocks = clusters * Plan::cluster.rows * Plan::cluster.cols;
    for (u32 block = 0; block < blocks; ++block) {
      lowering::running = {.index = block, .count = blocks};
      if constexpr (!List::streaming) Signature<Kernel>::run(Block<Kernel, Plan, Role::loader>{}, *this);
      Signature<Kernel>::run(Block<Kernel, Plan, Role::math>{}, *this);
      expect(lowering::running.requests_met == lowering::running.requests.size(), lowering::roles_disagree);
    }
  }
};

}  // namespace detail

/// Runs a kernel to its end, block after block, with Tensors of host memory and numbers as its arguments.
/// Throws std::logic_error when the kernel breaks a rule of the language.
template <class Kernel, int blocks = 3, class... Arguments>
void launch(const Arguments&... arguments) {
  detail::Call<Kernel, std::tuple<Arguments...>>{{arguments...}}.run(blocks);
}

}  // namespace tile::host

// The tests in this folder are built twice: for the host lowering, and with TEST_ON_GPU for the library and a GPU.
#pragma once

#include "support/compare.hpp"
#include "tile/tile.cuh"

#ifdef TEST_ON_GPU
#include <deque>

#include "runtime/lowering.hpp"
#include "support/gpu.hpp"
#endif

namespace test {

#ifdef TEST_ON_GPU
inline constexpr bool on_gpu = true;
inline bool is_portable() { return !tilemint::runtime::uses_tma(stream().target()); }
#else
inline constexpr bool on_gpu = false;
inline bool is_portable() { return false; }
#endif

template <class T, int rank>
tile::Tensor<T, rank> view_of(AnyArray& array) {
  tile::Tensor<T, rank> tensor{reinterpret_cast<T*>(&array.memory[array.first_byte]), {}, {}};
  std::copy_n(array.extents.begin(), rank, tensor.extents);
  std::copy_n(array.strides.begin(), rank, tensor.strides);
  return tensor;
}

template <class T, int rank = 2>
struct Array : AnyArray {
  static constexpr DType type = static_cast<DType>(static_cast<int>(tile::detail::type_code<T>()) - 1);

  explicit Array(Sizes extents, Sizes strides = {}, std::int64_t shift = 0)
      : AnyArray(type, std::move(extents), std::move(strides), shift) {}

  Array(std::mt19937_64& random, Sizes extents, Sizes strides = {}, std::int64_t shift = 0)
      : Array(std::move(extents), std::move(strides), shift) {
    randomize(random);
  }

  tile::Tensor<T, rank> view() { return view_of<T, rank>(*this); }
};

/// Strides for a matrix: dense or padded, in either order, by chance.
inline Sizes any_strides(std::mt19937_64& random, std::int64_t rows, std::int64_t cols) {
  const auto padded = [&](std::int64_t length) {
    return random() % 2 == 0 ? length + pick(random, 0, 3) : (length + 7) / 8 * 8;
  };
  return random() % 4 == 0 ? Sizes{1, padded(rows)} : Sizes{padded(cols), 1};
}

template <class T>
Array<T> any_matrix(std::mt19937_64& random, std::int64_t rows, std::int64_t cols, bool filled = true) {
  Sizes strides = any_strides(random, rows, cols);
  Array<T> array({rows, cols}, std::move(strides), random() % 4 == 0 ? 1 : 0);
  if (filled) array.randomize(random);
  return array;
}

template <class Kernel>
struct Runner {
  const char* name;
  int split = 1;

  Runner split_by(int blocks) const { return {name, blocks}; }

#ifdef TEST_ON_GPU
  template <class... Arguments>
  void operator()(Arguments&&... arguments) const {
    static const auto source =
        tilemint::Template::from_file("tests/language/kernels/all.cuh", {.include_folders = {"."}});
    std::deque<OnGpu> copies;
    std::deque<tilemint::Tensor> tensors;
    const auto pass = [&]<class Value>(Value& value) -> tilemint::Argument {
      if constexpr (std::is_base_of_v<AnyArray, Value>) {
        return tensors.emplace_back(copies.emplace_back(value).tensor());
      } else {
        return value;
      }
    };
    const std::vector<tilemint::Argument> list{pass(arguments)...};
    source.instantiate(name).launch(stream(), list, {.split = split});
    for (const OnGpu& copy : copies) copy.download();
  }
#else
  template <class... Arguments>
  void operator()(Arguments&&... arguments) const {
    const auto pass = []<class Value>(Value& value) {
      if constexpr (std::is_base_of_v<AnyArray, Value>) {
        return value.view();
      } else {
        return value;
      }
    };
    tile::host::launch<Kernel>(pass(arguments)...);
  }
#endif
};

#ifndef TEST_ON_GPU
/// The members of a struct of parameters come as one tuple.
template <class Kernel, class... Tuples>
void launch_with(const Tuples&... arguments) {
  std::apply([](const auto&... all) { tile::host::launch<Kernel>(all...); }, std::tuple_cat(arguments...));
}
#endif

}  // namespace test

/// Something to call with Arrays and numbers.
#define KERNEL(...) \
  test::Runner<__VA_ARGS__> { #__VA_ARGS__ }

/// Runs the rest of the test with several seeds, in `random`.
#define WITH_SEEDS(count)                     \
  const int seed = GENERATE(range(0, count)); \
  CAPTURE(seed);                              \
  std::mt19937_64 random(seed)

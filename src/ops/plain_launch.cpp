#include "ops/plain_launch.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "runtime/launch.hpp"

namespace tilemint::ops {

void launch_plain(const runtime::Loaded& kernel, StreamRef stream, Grid grid, std::initializer_list<Argument> arguments,
                  std::span<const Argument> extras) {
  if (grid.blocks > INT32_MAX) refuse("{} would need {} blocks, more than a launch has", kernel.name, grid.blocks);
  std::array<Argument, tile::abi::max_parameters> all;
  std::ranges::copy(extras, std::ranges::copy(arguments, all.begin()).out);
  runtime::launch(kernel, stream, std::span(all).first(arguments.size() + extras.size()),
                  {.grid = {static_cast<unsigned>(grid.blocks)},
                   .block = {static_cast<unsigned>(grid.threads)},
                   .dependent_launch = stream.target().capability >= 90});
}

void clear(StreamRef stream, const Tensor& bytes) {
  constexpr std::uint32_t zero = 0;
  fill_bytes(stream, bytes.data(), static_cast<std::size_t>(bytes.size()) / sizeof zero, &zero, sizeof zero);
}

}  // namespace tilemint::ops

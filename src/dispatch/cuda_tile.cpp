#include "dispatch/cuda_tile.hpp"

#include "base/settings.hpp"
#include "compiler/toolkit.hpp"

namespace tilemint::dispatch {

bool searches_cuda_tile(const Target& target, Search search) {
  if (search.kind == Search::general) return false;
  if (settings().lowering == Lowering::cuda_tile) return true;
  if (search.kind != Search::wide || settings().lowering != Lowering::native || target.capability / 10 != 10 ||
      target.is_family)
    return false;
  // A plan that a record names may be in a bundle.
  return !search.name.empty() || compiler::cuda_tile_toolkit().assembler.has_value();
}

void add_strided(ArgumentList& list, const Tensor& tensor, int count) {
  list.add(tensor);
  for (int d = 0; d < count; ++d) list.add(tensor.extent(d) == 1 ? 16 : tensor.stride(d));
}

}  // namespace tilemint::dispatch

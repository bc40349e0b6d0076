// The autotuner's own kernels.
#pragma once

#include "tile/tile.cuh"

namespace tilemint::kernels {

using namespace tile;

/// With `first_pass`, adds the reference's squares and their number to totals[0] and totals[1]. Otherwise it uses
/// those, and adds the number of elements that are too far from the reference's to totals[2].
template <class T>
__global__ void compare(const T* got, const T* reference, u64 count, bool first_pass, double tolerance,
                        double* totals) {
  const double typical = first_pass ? 0 : ::sqrt(totals[0] / ::fmax(totals[1], 1.0));
  double squares = 0;
  double counted = 0;
  for (u64 i = u64{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += u64{gridDim.x} * blockDim.x) {
    const auto value = detail::convert_to<double>(got[i]);
    const auto wanted = detail::convert_to<double>(reference[i]);
    const bool is_finite = wanted - wanted == 0;
    const bool is_same = value == wanted || (value != value && wanted != wanted);
    const bool is_near = is_finite && ::fabs(value - wanted) <= tolerance * (::fabs(wanted) + typical);
    squares += is_finite ? wanted * wanted : 0;
    counted += (first_pass ? is_finite : !is_same && !is_near) ? 1 : 0;
  }
  if (first_pass && squares > 0) ::atomicAdd(totals, squares);
  if (counted > 0) ::atomicAdd(totals + (first_pass ? 1 : 2), counted);
}

/// Evicts L2 by reading a buffer, and ends no sooner than `nanoseconds` after it began, so that the host can
/// queue all that follows. It only reads: dirty cache lines would have to be written back during the timing.
__global__ void flush_l2(const u64* buffer, u64 count, u64 nanoseconds) {
  const u64 start = ptx::nanoseconds();
  for (u64 i = u64{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += u64{gridDim.x} * blockDim.x)
    (void)*static_cast<const volatile u64*>(buffer + i);
  while (blockIdx.x == 0 && threadIdx.x == 0 && ptx::nanoseconds() - start < nanoseconds) {
  }
}

}  // namespace tilemint::kernels

// CUB's and Thrust's algorithms behind one C function, for the benchmarks. It needs CCCL 3.2 or newer.
#include <thrust/binary_search.h>
#include <thrust/find.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/system/cuda/execution_policy.h>

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_segmented_reduce.cuh>
#include <cub/device/device_topk.cuh>
#include <string_view>

namespace {

struct Above {
  float limit;
  __device__ bool operator()(float x) const { return x > limit; }
};

/// Thrust would otherwise allocate on each call.
struct Lent {
  using value_type = char;
  char* next;

  char* allocate(std::ptrdiff_t bytes) { return (next += (bytes + 255) / 256 * 256) - (bytes + 255) / 256 * 256; }
  void deallocate(char* /*memory*/, std::size_t /*bytes*/) {}
};

}  // namespace

/// `second` is the offsets, the indices, the queries, or the values and then room for as many, and `number` their
/// count, a segment's size or k. It gives a CUDA error code, or for find_if the index.
extern "C" long long run_peer(const char* given_name, const float* x, int count, void* out, void* second, int number,
                              char* scratch, std::size_t bytes, cudaStream_t stream) {
  const std::string_view name = given_name;
  auto* const floats = static_cast<float*>(out);
  if (name == "reduce") return cub::DeviceReduce::Sum(scratch, bytes, x, floats, count, stream);
  if (name == "reduce_fixed")
    return cub::DeviceSegmentedReduce::Sum(scratch, bytes, x, floats, count / number, number, stream);
  if (name == "reduce_offsets") {
    const int* const offsets = static_cast<int*>(second);
    return cub::DeviceSegmentedReduce::Sum(scratch, bytes, x, floats, number, offsets, offsets + 1, stream);
  }
  if (name == "scan") return cub::DeviceScan::InclusiveSum(scratch, bytes, x, floats, count, stream);
  if (name == "sort_keys") return cub::DeviceRadixSort::SortKeys(scratch, bytes, x, floats, count, 0, 32, stream);
  if (name == "sort_pairs") {
    int* const values = static_cast<int*>(second);
    return cub::DeviceRadixSort::SortPairs(scratch, bytes, x, floats, values, values + count, count, 0, 32, stream);
  }
  if (name == "top_k") {
    namespace execution = cuda::execution;
    const auto terms = execution::require(execution::determinism::not_guaranteed, execution::output_ordering::unsorted);
    return cub::DeviceTopK::MaxPairs(scratch, bytes, x, floats, thrust::counting_iterator(0), static_cast<int*>(second),
                                     count, number, cuda::std::execution::env{cuda::stream_ref{stream}, terms});
  }
  Lent lent{scratch};
  const auto policy = thrust::cuda::par_nosync(lent).on(stream);
  if (name == "find_if") return thrust::find_if(policy, x, x + count, Above{static_cast<float>(number)}) - x;
  const float* const queries = static_cast<float*>(second);
  thrust::lower_bound(policy, x, x + count, queries, queries + number, static_cast<long long*>(out));
  return cudaGetLastError();
}

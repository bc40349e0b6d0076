// The launch is cooperative without being asked.
// y: 2 * x[::-1]
#include <cooperative_groups.h>
namespace cg = cooperative_groups;
__device__ __noinline__ void barrier() { cg::this_grid().sync(); }
__global__ void k(const float* x, float* y, int n) {
    const int i = cg::this_grid().thread_rank();
    if (blockIdx.x == 0) __nanosleep(200000);
    y[i] = 2 * x[i];
    barrier();
    const float opposite = y[n - 1 - i];
    barrier();
    y[i] = opposite;
}

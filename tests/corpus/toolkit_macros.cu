// y: x
#include <cub/config.cuh>
CUB_NAMESPACE_BEGIN
namespace mine {
__global__ void k(const float* x, float* y, int n) { y[blockIdx.x * 256 + threadIdx.x] = x[blockIdx.x * 256 + threadIdx.x]; }
}
CUB_NAMESPACE_END

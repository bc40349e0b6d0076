// y: x + np.arange(1024) // 256 % 2
#include <cooperative_groups.h>
__global__ void __cluster_dims__(2, 1, 1) __launch_bounds__(256, 2) k(const float* x, float* y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = x[i] + cooperative_groups::this_cluster().block_rank();
}

// launch: grid=4, block=256, cluster=2
// y: x.reshape(2, 2, 256)[:, ::-1].ravel()
#include <cooperative_groups.h>
namespace cg = cooperative_groups;
__global__ void k(const float* x, float* y, int n) {
    __shared__ float own[256];
    cg::cluster_group cluster = cg::this_cluster();
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    own[threadIdx.x] = x[i];
    cluster.sync();
    y[i] = cluster.map_shared_rank(own, cluster.num_blocks() - 1 - cluster.block_rank())[threadIdx.x];
    cluster.sync();
}

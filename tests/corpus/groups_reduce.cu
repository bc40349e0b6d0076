// y: np.repeat(x.reshape(-1, 32).sum(1), 32) + x.reshape(-1, 16).cumsum(1).ravel()
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
namespace cg = cooperative_groups;
__global__ void k(const float* x, float* y, int n) {
    const auto block = cg::this_thread_block();
    const auto i = cg::this_grid().thread_rank();
    y[i] = cg::reduce(cg::tiled_partition<32>(block), x[i], cg::plus<float>()) +
           cg::inclusive_scan(cg::tiled_partition<16>(block), x[i]);
}

// kernel: k<BLOCK_THREADS=256>
// y: (x.reshape(4, 256).cumsum(1) + x.reshape(4, 256).sum(1, keepdims=True)).ravel()
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
template <int BLOCK_THREADS>
__launch_bounds__(BLOCK_THREADS) __global__ void k(const float* x, float* y, int n) {
    using Reduce = cub::BlockReduce<float, BLOCK_THREADS>;
    using Scan = cub::BlockScan<float, BLOCK_THREADS>;
    __shared__ typename Reduce::TempStorage for_reduce;
    __shared__ typename Scan::TempStorage for_scan;
    __shared__ float total;
    const int i = blockIdx.x * BLOCK_THREADS + threadIdx.x;
    float value = x[i];
    const float sum = Reduce(for_reduce).Sum(value);
    if (threadIdx.x == 0) total = sum;
    Scan(for_scan).InclusiveSum(value, value);
    __syncthreads();
    y[i] = value + total;
}

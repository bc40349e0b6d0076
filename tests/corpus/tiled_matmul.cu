// In the manner of NVIDIA's matrixMul sample for NVRTC.
// launch: grid=(2, 2), block=(16, 16)
// y: (x.reshape(32, 32) @ x.reshape(32, 32)).ravel()
#include <cooperative_groups.h>
template <int BLOCK_SIZE>
__device__ void multiply(float* C, const float* A, const float* B, int width) {
    cooperative_groups::thread_block cta = cooperative_groups::this_thread_block();
    __shared__ float As[BLOCK_SIZE][BLOCK_SIZE], Bs[BLOCK_SIZE][BLOCK_SIZE];
    const int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * BLOCK_SIZE + ty, col = blockIdx.x * BLOCK_SIZE + tx;
    float sum = 0;
    for (int start = 0; start < width; start += BLOCK_SIZE) {
        As[ty][tx] = A[row * width + start + tx];
        Bs[ty][tx] = B[(start + ty) * width + col];
        cooperative_groups::sync(cta);
#pragma unroll
        for (int j = 0; j < BLOCK_SIZE; ++j) sum += As[ty][j] * Bs[j][tx];
        cooperative_groups::sync(cta);
    }
    C[row * width + col] = sum;
}
extern "C" __global__ void k(const float* x, float* y, int) { multiply<16>(y, x, x, 32); }

// y: x * np.tile([1, 2, 3, 4], 256) + 5
__constant__ float weights[4] = {1, 2, 3, 4}, bias = 2;
static __device__ const float more{3};
__global__ void k(const float* x, float* y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = x[i] * weights[i % 4] + bias + more;
}

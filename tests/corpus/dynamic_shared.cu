// launch: grid=1, block=1024, shared_bytes=131072
// y: x[::-1]
extern __shared__ float buffer[];
__global__ void k(const float* x, volatile float* y, unsigned n) {
    buffer[32 * threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    y[threadIdx.x] = buffer[32 * (n - 1 - threadIdx.x)];
}

// y: x.reshape(4, 256)[:, ::-1].ravel()
#include <cuda_pipeline.h>
__global__ void k(const float* x, float* y, int n) {
    __shared__ float tile[256];
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    __pipeline_memcpy_async(&tile[threadIdx.x], &x[i], sizeof(float));
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
    y[i] = tile[255 - threadIdx.x];
}

// y: -x
#ifndef __CUDACC_RTC__
#include <iostream>
#include <vector>
#endif
__global__ void k(const float* x, float* y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = -x[i];
}
#ifndef __CUDACC_RTC__
void run(const float* x, float* y, int n) { k<<<(n + 255) / 256, 256>>>(x, y, n); }
#endif

// launch: grid=2, block=256
// y: 2 * x
#include <cuda_bf16.h>
#include <cuda_fp8.h>
__global__ void k(const float2* x, float2* y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    const __nv_bfloat162 pair = __float22bfloat162_rn(x[i]);
    y[i] = __half22float2(__nv_cvt_fp8x2_to_halfraw2(__nv_fp8x2_e4m3(__hadd2(pair, pair)).__x, __NV_E4M3));
}

// Written for bare NVRTC, with definitions that differ from libcu++'s.
// needs: nothing
// y: x
typedef long int64_t;
typedef unsigned long uint64_t;
#define INFINITY __int_as_float(0x7f800000)
#define INT_MAX 0x7FFFFFFF
__global__ void k(const float* x, float* y, int64_t n) {
    const uint64_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n && n < INT_MAX) y[i] = fminf(x[i], INFINITY);
}

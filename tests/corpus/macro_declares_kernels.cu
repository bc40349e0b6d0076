// kernel: negate_f32
// y: -x
#define UNARY_OP(TYPE, NAME, SUFFIX, BODY) \
extern "C" __global__ void NAME##_##SUFFIX(const TYPE* inp, TYPE* out, const size_t numel) { \
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < numel; i += blockDim.x * gridDim.x) { \
        TYPE x = inp[i]; \
        out[i] = BODY; \
    } \
}
UNARY_OP(float, negate, f32, -x)
#if __CUDA_ARCH__ >= 600
UNARY_OP(double, negate, f64, -x)
#endif

// kernel: k<Op=Square, T=double>
// type: float64
// y: x * x
struct Square { template <class T> __device__ T operator()(T x) const { return x * x; } };
template <class T, class Op, unsigned STEP = 1> __global__ void k(const T* x, T* y, int n);
template <class T, class Op, unsigned STEP>
__global__ void k(const T* x, T* y, int n) {
    const auto apply = [=](int i) { y[i] = Op()(x[i]); };
    apply(STEP * blockIdx.x * blockDim.x + threadIdx.x);
}
template __global__ void k<float, Square>(const float*, float*, int);

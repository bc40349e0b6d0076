// kernel: k<f32>
// y: x - 1
template <class T> concept Real = requires(T x) { x + 0.5; };
template <class T> requires Real<T> && (sizeof(T) > 2)
__global__ auto k(const T* x, T* y, int n) -> decltype(void(n)) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = x[i] - 1;
}

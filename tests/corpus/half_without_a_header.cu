// kernel: k<f16>
// needs: nothing
// type: float16
// y: x / 2
constexpr int tile = 256, TILE_INLINE = 2;
template <class T>
__global__ void k(const T* x, T* y, int n) {
    const int i = blockIdx.x * tile + threadIdx.x;
    y[i] = T(float(x[i]) / TILE_INLINE);
}

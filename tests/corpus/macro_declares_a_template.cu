// kernel: scale<FACTOR=5, T=f32>
// y: 5 * x
#define BEGIN_NAMESPACE namespace lib { inline namespace v2 {
#define END_NAMESPACE } }
#define KERNEL(name) template <class T, int FACTOR = DEFAULT_FACTOR> __global__ void name
#define DEFAULT_FACTOR 2
BEGIN_NAMESPACE
KERNEL(scale)(const T* x, T* y, int n) { y[blockIdx.x * 256 + threadIdx.x] = FACTOR * x[blockIdx.x * 256 + threadIdx.x]; }
END_NAMESPACE

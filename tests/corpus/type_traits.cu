// kernel: k<int32>
// type: int32
// y: x // 2
#include <type_traits>
template <typename T, typename = std::enable_if_t<std::is_arithmetic<T>::value>>
__global__ void k(const T* x, T* y, int n) {
    using Wide = std::conditional_t<std::is_floating_point_v<T>, double, long long>;
    static_assert(std::is_same_v<std::make_unsigned_t<std::remove_cv_t<const T>>, unsigned>);
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if constexpr (std::is_integral_v<T>) y[i] = Wide(x[i]) >> 1; else y[i] = x[i] / 2;
}

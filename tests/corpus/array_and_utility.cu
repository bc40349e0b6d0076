// y: 6 * x + 1
#include <array>
#include <utility>
template <std::size_t... I>
__device__ float sum(const std::array<float, 3>& values, std::index_sequence<I...>) { return (std::get<I>(values) + ...); }
__global__ void k(const float* x, float* y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    std::array<float, 3> values{x[i], 2 * x[i], 3 * x[i]};
    auto [one, total] = std::make_pair(sum(values, std::make_index_sequence<3>{}), 1.0f);
    std::swap(one, total);
    y[i] = std::exchange(total, 0.0f) + one;
}

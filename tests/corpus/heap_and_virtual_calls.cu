// y: x + 1
struct Step { __device__ virtual float apply(float) const = 0; __device__ virtual ~Step() {} };
struct Increment final : Step { __device__ float apply(float x) const override { return x + 1; } };
__global__ void k(const float* x, float* y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    const Step* step = new Increment;
    y[i] = step->apply(x[i]);
    delete step;
}

// launch: grid=4, block=256, dependent_launch=True
// y: x + 2
__global__ void k(const float* x, float* y, int n) {
    asm volatile("griddepcontrol.wait;" ::: "memory");
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = x[i] + 2;
}

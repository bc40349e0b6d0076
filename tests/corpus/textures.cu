// needs: nothing
// y: x
__device__ cudaTextureObject_t image;
__device__ cudaError_t status = cudaSuccess;
__global__ void k(const float* x, float* y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = image != 0 ? tex2D<float>(image, i, 0.5f) : x[i];
}

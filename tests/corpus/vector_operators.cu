// In the manner of helper_math.h.
// launch: grid=1, block=256
// y: 3 * x
struct Total {
    float4 value;
    __device__ Total();
    __device__ Total& operator=(float4 other);
};
inline __device__ Total::Total() : value{} {}
inline __device__ Total& Total::operator=(float4 other) { value = other; return *this; }
inline __device__ bool operator<(float4 a, float4 b) { return a.x < b.x; }
inline __host__ __device__ float4 operator*(float s, float4 a) { return make_float4(s * a.x, s * a.y, s * a.z, s * a.w); }
inline __host__ __device__ void operator+=(float4& a, float4 b) { a.x += b.x; a.y += b.y; a.z += b.z; a.w += b.w; }
__global__ void k(const float4* x, float4* y, int n) {
    Total total;
    total = x[threadIdx.x];
    total.value += 2 * x[threadIdx.x];
    y[threadIdx.x] = total.value;
}

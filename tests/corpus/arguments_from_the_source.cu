// The text of an argument has the source's names, and not the template's.
// kernel: lib::k<32, BM / 2, f16, half>
// y: x + 32 + 64 + 1
#define half float
constexpr int BM = 128;
enum Format { f32, f16 };
namespace lib { inline namespace v1 {
template <int BM> __global__ void k(float* y) {}
template <int BM, int BN, Format format, class T>
__global__ void k(const T (*x)[256], T& y, int n) { (&y)[blockIdx.x * 256 + threadIdx.x] = x[blockIdx.x][threadIdx.x] + BM + BN + format; }
}}

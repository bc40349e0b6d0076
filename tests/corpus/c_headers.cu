// needs: nothing
// y: x + 4
#include <assert.h>
#include <float.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
struct Pair { uint8_t tag; int32_t value; };
static_assert(offsetof(Pair, value) == 4 && CHAR_BIT == 8 && INT_MIN == -2147483647 - 1 && UINT32_MAX == ~0u, "");
static_assert(INT64_MAX == (UINT64_C(1) << 63) - 1 && sizeof(uintptr_t) == 8 && SIZE_MAX == ~size_t(0), "");
static_assert(FLT_MAX == 0x1.fffffep127f && FLT_EPSILON == 0x1p-23f && FLT_MIN == 0x1p-126f, "");
static_assert(DBL_MAX == 0x1.fffffffffffffp1023 && DBL_EPSILON == 0x1p-52 && DBL_MIN == 0x1p-1022, "");
__global__ void k(const float* x, float* y, int64_t n) {
    const int64_t i = blockIdx.x * blockDim.x + threadIdx.x;
    assert(n > 0);
    if (n < 0) printf("%" PRId64 "\n", n);
    y[i] = fmaxf(x[i], -INFINITY) + isnan(NAN) + floorf(M_PI);
}

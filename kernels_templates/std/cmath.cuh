// <cmath> and <math.h>. NVRTC declares the functions itself, with their overloads. Those of libcu++ would make each
// call ambiguous under `using namespace std`.
#pragma once

// libcu++'s own cannot be used in CUDA Tile code.
#undef INFINITY
#define INFINITY __builtin_bit_cast(float, 0x7F800000U)
#undef NAN
#define NAN __builtin_bit_cast(float, 0x7FC00000U)
#ifndef HUGE_VALF
#define HUGE_VALF __builtin_bit_cast(float, 0x7F800000U)
#endif
#ifndef HUGE_VAL
#define HUGE_VAL __builtin_bit_cast(double, 0x7FF0000000000000ULL)
#endif
#ifndef M_PI
#define M_PI 3.14159265358979323846
#endif
#ifndef M_E
#define M_E 2.7182818284590452354
#define M_LOG2E 1.4426950408889634074
#define M_LOG10E 0.43429448190325182765
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440
#endif

// C++ computes in double for integers and for mixed types. NVRTC lacks those overloads.
template <class __T>
struct __tilemint_integer {};
template <class __T>
struct __tilemint_number : __tilemint_integer<__T> {};
template <>
struct __tilemint_number<float> {
  typedef double __type;
};
template <>
struct __tilemint_number<double> {
  typedef double __type;
};
#define __TILEMINT_INTEGER(__T)    \
  template <>                      \
  struct __tilemint_integer<__T> { \
    typedef double __type;         \
  };
#define __TILEMINT_UNARY(__f)                                               \
  template <class __T>                                                      \
  inline __device__ typename __tilemint_integer<__T>::__type __f(__T __x) { \
    return __f(double(__x));                                                \
  }
#define __TILEMINT_BINARY(__f)                                                      \
  template <class __T, class __U, class = typename __tilemint_number<__U>::__type>  \
  inline __device__ typename __tilemint_number<__T>::__type __f(__T __x, __U __y) { \
    return __f(double(__x), double(__y));                                           \
  }
// clang-format off
__TILEMINT_INTEGER(bool) __TILEMINT_INTEGER(char) __TILEMINT_INTEGER(signed char) __TILEMINT_INTEGER(unsigned char)
__TILEMINT_INTEGER(short) __TILEMINT_INTEGER(unsigned short) __TILEMINT_INTEGER(int) __TILEMINT_INTEGER(unsigned)
__TILEMINT_INTEGER(long) __TILEMINT_INTEGER(unsigned long) __TILEMINT_INTEGER(long long)
__TILEMINT_INTEGER(unsigned long long)
__TILEMINT_UNARY(acos) __TILEMINT_UNARY(acosh) __TILEMINT_UNARY(asin) __TILEMINT_UNARY(asinh) __TILEMINT_UNARY(atan)
__TILEMINT_UNARY(atanh) __TILEMINT_UNARY(cbrt) __TILEMINT_UNARY(ceil) __TILEMINT_UNARY(cos) __TILEMINT_UNARY(cosh)
__TILEMINT_UNARY(erf) __TILEMINT_UNARY(erfc) __TILEMINT_UNARY(exp) __TILEMINT_UNARY(exp2) __TILEMINT_UNARY(expm1)
__TILEMINT_UNARY(fabs) __TILEMINT_UNARY(floor) __TILEMINT_UNARY(lgamma) __TILEMINT_UNARY(log) __TILEMINT_UNARY(log10)
__TILEMINT_UNARY(log1p) __TILEMINT_UNARY(log2) __TILEMINT_UNARY(logb) __TILEMINT_UNARY(nearbyint) __TILEMINT_UNARY(rint)
__TILEMINT_UNARY(round) __TILEMINT_UNARY(sin) __TILEMINT_UNARY(sinh) __TILEMINT_UNARY(sqrt) __TILEMINT_UNARY(tan)
__TILEMINT_UNARY(tanh) __TILEMINT_UNARY(tgamma) __TILEMINT_UNARY(trunc)
__TILEMINT_BINARY(atan2) __TILEMINT_BINARY(copysign) __TILEMINT_BINARY(fdim) __TILEMINT_BINARY(fmax)
__TILEMINT_BINARY(fmin) __TILEMINT_BINARY(fmod) __TILEMINT_BINARY(hypot) __TILEMINT_BINARY(pow)
__TILEMINT_BINARY(remainder)

namespace std {
using ::abs; using ::isfinite; using ::isinf; using ::isnan; using ::signbit; using ::acos; using ::acosf;
using ::acosh; using ::acoshf; using ::asin; using ::asinf; using ::asinh; using ::asinhf; using ::atan; using ::atanf;
using ::atan2; using ::atan2f; using ::atanh; using ::atanhf; using ::cbrt; using ::cbrtf; using ::ceil; using ::ceilf;
using ::copysign; using ::copysignf; using ::cos; using ::cosf; using ::cosh; using ::coshf; using ::erf; using ::erff;
using ::erfc; using ::erfcf; using ::exp; using ::expf; using ::exp2; using ::exp2f; using ::expm1; using ::expm1f;
using ::fabs; using ::fabsf; using ::fdim; using ::fdimf; using ::floor; using ::floorf; using ::fma; using ::fmaf;
using ::fmax; using ::fmaxf; using ::fmin; using ::fminf; using ::fmod; using ::fmodf; using ::frexp; using ::frexpf;
using ::hypot; using ::hypotf; using ::ilogb; using ::ilogbf; using ::ldexp; using ::ldexpf; using ::lgamma;
using ::lgammaf; using ::llrint; using ::llrintf; using ::llround; using ::llroundf; using ::log; using ::logf;
using ::log10; using ::log10f; using ::log1p; using ::log1pf; using ::log2; using ::log2f; using ::logb; using ::logbf;
using ::lrint; using ::lrintf; using ::lround; using ::lroundf; using ::modf; using ::modff; using ::nan; using ::nanf;
using ::nearbyint; using ::nearbyintf; using ::nextafter; using ::nextafterf; using ::pow; using ::powf;
using ::remainder; using ::remainderf; using ::remquo; using ::remquof; using ::rint; using ::rintf; using ::round;
using ::roundf; using ::scalbln; using ::scalblnf; using ::scalbn; using ::scalbnf; using ::sin; using ::sinf;
using ::sinh; using ::sinhf; using ::sqrt; using ::sqrtf; using ::tan; using ::tanf; using ::tanh; using ::tanhf;
using ::tgamma; using ::tgammaf; using ::trunc; using ::truncf;
  // clang-format on
}  // namespace std

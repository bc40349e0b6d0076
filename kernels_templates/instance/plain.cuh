// Describes the parameters of a __global__ function to the library. It is C++11 and includes nothing, so that a plain
// kernel neither sees the language nor pays for it. The codes are those of tile::abi.
#pragma once

struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;
struct __nv_fp8_e8m0;
struct __nv_tf32;

namespace tilemint_plain {

template <int code>
struct Code {
  enum { type = code, writable = 1 };
};

// clang-format off
template <class T> struct Element : Code<0> {};
template <> struct Element<double> : Code<1> {};
template <> struct Element<float> : Code<2> {};
template <> struct Element<::__half> : Code<3> {};
template <> struct Element<::__nv_bfloat16> : Code<4> {};
template <> struct Element<char> : Code<5> {};
template <> struct Element<signed char> : Code<5> {};
template <> struct Element<unsigned char> : Code<6> {};
template <> struct Element<short> : Code<7> {};
template <> struct Element<unsigned short> : Code<8> {};
template <> struct Element<int> : Code<9> {};
template <> struct Element<unsigned> : Code<10> {};
template <> struct Element<long> : Code<11> {};
template <> struct Element<long long> : Code<11> {};
template <> struct Element<unsigned long> : Code<12> {};
template <> struct Element<unsigned long long> : Code<12> {};
template <> struct Element<bool> : Code<13> {};
template <> struct Element<::__nv_fp8_e4m3> : Code<14> {};
template <> struct Element<::__nv_fp8_e5m2> : Code<15> {};
template <> struct Element<::__nv_fp8_e8m0> : Code<16> {};
template <> struct Element<::__nv_tf32> : Code<17> {};
template <class T> struct Element<volatile T> : Element<T> {};
template <class T> struct Element<const volatile T> : Element<const T> {};
template <class T> struct Element<const T> : Element<T> { enum { writable = 0 }; };
template <class T, size_t n> struct Element<T[n]> : Element<T> {};
template <class T, size_t n> struct Element<const T[n]> : Element<const T> {};
template <class T, size_t n> struct Element<volatile T[n]> : Element<T> {};
template <class T, size_t n> struct Element<const volatile T[n]> : Element<const T> {};
// clang-format on

template <class T, bool is_enum = __is_enum(T)>
struct Parameter {
  enum { kind = 0, type = Element<T>::type, rank = 0, writable = 0 };
};

template <class T>
struct Parameter<T*, false> : Element<T> {
  enum { kind = 1, rank = 0 };
};

template <class T>
struct Parameter<T, true> {
  enum { kind = 4, type = Element<__underlying_type(T)>::type, rank = 0, writable = 0 };
};

template <class T>
struct Passed {
  typedef T Type;
};

template <class T>
struct Passed<T&> {
  typedef T* Type;
};

/// A 1, and then a column for each property.
template <int count>
struct Table {
  int words[1 + 6 * count];
};

template <class... P>
constexpr Table<sizeof...(P)> table() {
  static_assert(sizeof...(P) <= 64, "a kernel takes at most 64 parameters");
  return {{1, Parameter<P>::kind..., Parameter<P>::type..., sizeof(P)..., alignof(P)..., Parameter<P>::rank...,
           Parameter<P>::writable...}};
}

}  // namespace tilemint_plain

template <class... P>
constexpr tilemint_plain::Table<sizeof...(P)> tilemint_describe(void (*)(P...)) {
  return tilemint_plain::table<typename tilemint_plain::Passed<P>::Type...>();
}

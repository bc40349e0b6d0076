// <cstddef> and <stddef.h>.
#pragma once

#if __cplusplus >= 201703L && __has_include(<cuda/std/cstddef>)
#include <cuda/std/cstddef>
namespace std {
using ::cuda::std::byte, ::cuda::std::to_integer;
}
#elif __cplusplus >= 201703L
namespace std {
enum class byte : unsigned char {};
}
#endif

// libcu++'s is no constant expression.
#undef offsetof
#define offsetof(type, member) ((::size_t)__INTADDR__(&((type*)0)->member))

namespace std {
using ::ptrdiff_t;
using ::size_t;
typedef decltype(nullptr) nullptr_t;
}  // namespace std

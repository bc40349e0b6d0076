// The blocks of the kernels around a mixture of experts' products. The library includes this header too.
#pragma once

namespace tilemint::kernels {

inline constexpr int routing_threads = 1024;   ///< There are at most as many experts.
inline constexpr int combining_threads = 128;  ///< Each takes 8 columns.

}  // namespace tilemint::kernels

// The configuration of rope_append_kv. The library includes this header too.
#pragma once

namespace tilemint::kernels {

inline constexpr int rope_append_threads = 128;
inline constexpr int rope_append_run = 8;  ///< The elements that a thread moves at once, if all rows are aligned.

}  // namespace tilemint::kernels

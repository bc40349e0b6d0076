// wgmma: Hopper's asynchronous MMA, issued by a warpgroup of four warps.
#pragma once

#include "tile/core/types.cuh"

namespace tile::ptx {

TILE_INLINE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
TILE_INLINE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int pending>
TILE_INLINE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory");
}

/// Keeps the compiler from moving a use of this register across a fence or a wait.
TILE_INLINE void fence_operand(float& value) { asm volatile("" : "+f"(value)::"memory"); }
TILE_INLINE void fence_operand(int& value) { asm volatile("" : "+r"(value)::"memory"); }

/// A branch that is never taken, unless `word` is all ones. Within one basic block, ptxas moves the making of several
/// register operands ahead of the waits between their products, and then has to serialise those.
TILE_INLINE void end_basic_block(u32 word) {
  asm volatile("{.reg .pred p; setp.ne.b32 p, %0, -1; @p bra.uni over; pmevent 1; over:}" ::"r"(word) : "memory");
}

/// The parts of the instruction's text that depend on the operands' type and on which of them are not contiguous in k.
template <class Left, class Right, bool left_transposed, bool right_transposed>
struct WgmmaForm;

template <bool left, bool right>
struct WgmmaFlags {
  static constexpr char shared_flags[] = {',', '1', ',', '1', ',', '0' + left, ',', '0' + right, 0};
  static constexpr char register_flags[] = {',', '1', ',', '1', ',', '0' + right, 0};
};
template <bool left, bool right>
struct WgmmaForm<bf16, bf16, left, right> : WgmmaFlags<left, right> {
  static constexpr char types[] = "k16.f32.bf16.bf16";
};
template <bool left, bool right>
struct WgmmaForm<f16, f16, left, right> : WgmmaFlags<left, right> {
  static constexpr char types[] = "k16.f32.f16.f16";
};
template <>
struct WgmmaForm<tf32, tf32, false, false> {
  static constexpr char types[] = "k8.f32.tf32.tf32";
  static constexpr char shared_flags[] = ",1,1";
  static constexpr char register_flags[] = ",1,1";
};
template <int left, int right>
struct WgmmaForm<Fp8<left>, Fp8<right>, false, false> {
  static constexpr char types[] = {'k',        '3', '2',        '.', 'f', '3',         '2', '.',         'e',
                                   '7' - left, 'm', '0' + left, '.', 'e', '7' - right, 'm', '0' + right, 0};
  static constexpr char shared_flags[] = ",1,1";
};
template <>
struct WgmmaForm<i8, i8, false, false> {
  static constexpr char types[] = "k32.s32.s8.s8";
  static constexpr char shared_flags[] = "";
};

/// issue<Form>(top, bottom, left, right, add) starts a product of 64 x `cols`. `top` holds this thread's columns of row
/// lane/4 and `bottom` those 8 rows on; `left` is a descriptor or four registers.
template <int cols>
struct Wgmma;

}  // namespace tile::ptx

// Inline PTX takes a fixed operand list, so the build writes out one specialisation for each width.
#include "tile/ptx/wgmma_widths.cuh"

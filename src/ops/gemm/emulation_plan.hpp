// How an emulated product is cut into pieces, and the kernels that it takes.
#pragma once

#include "base/integers.hpp"
#include "emulation/state.cuh"
#include "ops/gemm/emulation.hpp"
#include "ops/gemm/trial.hpp"
#include "ops/plain_launch.hpp"

namespace tilemint::ops::emulation {

using kernels::Emulation;
using kernels::most_moduli;
using kernels::RowScale;

inline constexpr std::int64_t least_depth = 1024;

/// The extents of the pieces in which the product is made.
struct Piece {
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;

  [[nodiscard]] std::int64_t a_bytes() const { return m * round_up(k, 256); }
  [[nodiscard]] std::int64_t b_bytes() const { return n * round_up(k, 256); }
  [[nodiscard]] std::int64_t out_bytes() const { return m * round_up(n, 256); }
  [[nodiscard]] std::int64_t magnitude_bytes() const { return a_bytes() + b_bytes(); }
  [[nodiscard]] std::int64_t residue_bytes() const { return most_moduli * (magnitude_bytes() + out_bytes()); }
};

/// The largest even pieces whose `bytes` fit the room, or else the smallest. Parts of k cost the most, so they come
/// last.
Piece piece_within(const GemmProblem& p, std::int64_t room, std::int64_t (Piece::*bytes)() const);

enum : std::size_t { residue_product, measure, magnitudes, least_product, choose, residues, rebuild, fallback };

struct Emulated {
  GemmProblem p;

  [[nodiscard]] std::int64_t lines() const { return p.batch * (p.m + p.n); }
  /// The state, a shortfall for each part of k, the lines, and the planes.
  [[nodiscard]] ScratchParts<4> parts(std::int64_t plane_bytes) const {
    return {sizeof(Emulation), 4 * ceil_div(p.k, least_depth), lines() * std::int64_t{sizeof(RowScale)}, plane_bytes};
  }
  [[nodiscard]] Piece piece() const;
  [[nodiscard]] bool falls_back_in_place() const { return p.k == 0 || (p.a.aligned && p.b.aligned); }
  [[nodiscard]] std::size_t bytes() const { return p.is_empty() ? 0 : parts(piece().residue_bytes()).bytes(); }

  [[nodiscard]] std::string line() const { return line_of(p); }
  [[nodiscard]] std::size_t scratch_bytes(const Target& /*target*/) const { return bytes(); }
  [[nodiscard]] Trial run(StreamRef stream) const { return try_gemm(p, stream); }

  /// In the order of the names above.
  [[nodiscard]] std::vector<Kernel> kernels(const Target& target) const;
};

}  // namespace tilemint::ops::emulation

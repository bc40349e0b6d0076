#include "ops/gemm/emulation.hpp"

#include "emulation/state.cuh"
#include "runtime/repack.hpp"

namespace tilemint::ops {
namespace {

using kernels::Emulation;
using kernels::most_moduli;
using kernels::RowScale;

constexpr std::string_view products_header = "emulation/products.cuh";
constexpr std::int64_t least_depth = 1024;
constexpr std::int64_t least_side = 256;
constexpr std::int64_t most_depth = 1 << 17;  // over which a sum of bytes' products fits 32 bits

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
Piece piece_within(const GemmProblem& p, std::int64_t room, std::int64_t (Piece::*bytes)() const) {
  const auto shrink = [](std::int64_t& side, std::int64_t whole, std::int64_t most, std::int64_t unit) {
    side = round_up(ceil_div(whole, ceil_div(whole, most / unit * unit)), unit);
  };
  Piece piece{p.m, p.n, p.k};
  if (p.k > most_depth) shrink(piece.k, p.k, most_depth, least_depth);
  while ((piece.*bytes)() > room) {
    const std::int64_t side = std::max(piece.m, piece.n);
    if (piece.k > least_depth && (piece.k > 8 * side || side <= least_side)) {
      shrink(piece.k, p.k, piece.k - 1, least_depth);
    } else if (side > least_side) {
      shrink(side == piece.m ? piece.m : piece.n, side == piece.m ? p.m : p.n, side - 1, least_side);
    } else {
      break;
    }
  }
  return piece;
}

/// The bytes of the state, of a shortfall for each part of k, and of the RowScales.
std::array<std::int64_t, 3> fixed_bytes(const GemmProblem& p) {
  return {sizeof(Emulation), 4 * ceil_div(p.k, least_depth), p.batch * (p.m + p.n) * std::int64_t{sizeof(RowScale)}};
}

/// What the scratch_limit leaves for the planes of residues.
std::int64_t room_for_planes(const GemmProblem& p) {
  std::int64_t room = p.scratch_limit;
  for (const std::int64_t bytes : fixed_bytes(p)) room -= round_up(bytes, runtime::scratch_alignment);
  return room;
}

/// The launches of a call, whose batch dimensions all fit one view. How often each kernel runs depends on the pieces,
/// so all are named first.
class Emulator {
 public:
  Emulator(const Gemm& call, Launches& to) : call_(call), p_(call.problem), to_(to) {}

  /// Gives the number of matrices that are left for the native product: all or none.
  [[nodiscard]] Tensor enqueue() const {
    if (!to_.is_dry()) {
      to_.clear(state_);
      choose_moduli();
      for (std::int64_t batch = 0; batch < p_.batch; ++batch) multiply(batch);
    }
    return word_at(offsetof(Emulation, native));
  }

 private:
  /// Some rows of a, or columns of b, over a part of k, and where their RowScales are.
  struct Part {
    Tensor values;
    Tensor scales;

    [[nodiscard]] std::int64_t count() const { return values.extent(0); }
    [[nodiscard]] Tensor exponents() const {
      return {bytes_at(scales, offsetof(RowScale, exponent)), DType::i32, {count()}, {sizeof(RowScale) / 4}};
    }
  };

  static const char* bytes_at(const Tensor& tensor, std::int64_t offset) {
    return static_cast<const char*>(tensor.data()) + offset;
  }
  [[nodiscard]] Tensor word_at(std::int64_t offset) const { return {bytes_at(state_, offset), DType::i32, {1}}; }

  [[nodiscard]] Part part_of(std::size_t operand, std::int64_t batch, std::int64_t first, std::int64_t k,
                             const Piece& piece) const {
    const bool is_a = operand == slot::a;
    const Tensor all = is_a ? call_.view(slot::a, 0) : call_.view(slot::b, 0).transposed();
    std::int64_t offset = first * all.stride(-2) + k * all.stride(-1);
    std::int64_t rest = batch;
    for (int d = all.rank() - 3; d >= 0; rest /= all.extent(d--)) offset += rest % all.extent(d) * all.stride(d);
    const std::int64_t count = std::min(is_a ? piece.m : piece.n, all.extent(-2) - first);
    const std::int64_t byte = (batch * (p_.m + p_.n) + (is_a ? 0 : p_.m) + first) * std::int64_t{sizeof(RowScale)};
    return {{bytes_at(all, p_.k == 0 ? 0 : 8 * offset),
             DType::f64,
             {count, std::min(piece.k, p_.k - k)},
             all.strides().last(2)},
            scales_.slice(0, byte, scales_.size())};
  }

  /// `count` matrices of bytes, from an offset in the planes, with room for those of a whole piece.
  [[nodiscard]] Tensor planes(std::int64_t offset, std::int64_t count, Dims extents, Dims of_piece) const {
    const std::int64_t pitch = round_up(of_piece[1], 256);
    return {bytes_at(planes_, offset), DType::i8, {count, extents[0], extents[1]}, {of_piece[0] * pitch, pitch, 1}};
  }

  /// Calls f(a, b, planes of a, planes of b, row, column, k) for each piece of one matrix, once `kernel` has filled
  /// them.
  template <class F>
  void each_piece(std::int64_t batch, const Piece& piece, KernelRef kernel, std::int64_t count, F f) const {
    const auto fill = [&](const Part& part, const Tensor& to) {
      const std::int64_t blocks = ceil_div(part.count(), 4) * ceil_div(part.values.extent(1), 512);
      to_.launch(kernel, Grid{blocks, 256},
                 {part.values, part.scales, state_, to, runtime::leans_column_major(part.values)});
    };
    for (std::int64_t row = 0; row < p_.m; row += piece.m) {
      for (std::int64_t col = 0; col < p_.n; col += piece.n) {
        for (std::int64_t k = 0; k < p_.k; k += piece.k) {
          const Part a = part_of(slot::a, batch, row, k, piece);
          const Part b = part_of(slot::b, batch, col, k, piece);
          const Tensor left = planes(0, count, a.values.extents(), {piece.m, piece.k});
          const Tensor right = planes(count * piece.a_bytes(), count, b.values.extents(), {piece.n, piece.k});
          if (col == 0 || piece.k < p_.k) fill(a, left);
          if (row == 0 || piece.k < p_.k || piece.n < p_.n) fill(b, right);
          f(a, b, left, right.transposed(), row, col, k);
        }
      }
    }
  }

  void choose_moduli() const {
    const Piece piece = piece_within(p_, planes_.size(), &Piece::magnitude_bytes);
    const Tensor shortfalls(shortfalls_.data(), DType::i32, {p_.k == 0 ? 0 : ceil_div(p_.k, piece.k)});
    to_.clear(shortfalls_);
    for (std::int64_t batch = 0; batch < p_.batch; ++batch) {
      for (const std::size_t operand : {slot::a, slot::b}) {
        const Part whole = part_of(operand, batch, 0, 0, {p_.m, p_.n, p_.k});
        to_.launch(measure_, Grid{ceil_div(whole.count(), 4), 256}, {whole.values, whole.scales, state_});
      }
      each_piece(batch, piece, magnitudes_, 1,
                 [&](const Part& a, const Part& b, const Tensor& left, const Tensor& right, std::int64_t /*row*/,
                     std::int64_t /*col*/, std::int64_t k) {
                   const Tensor own = shortfalls.slice(0, k / piece.k, k / piece.k + 1);
                   to_.launch(least_product_, Tiles{most_tiles(a, b)}, {left, right, own});
                 });
    }
    const std::optional<Tensor>& wanted = call_.options().moduli;
    const Tensor used = wanted ? Tensor(wanted->data(), DType::i32, {1}) : absent(1);
    // With no k there are no residues, and the native kernel runs the epilogue.
    to_.launch(choose_, Grid{1, 32}, {state_, shortfalls, p_.k, used});
  }

  void multiply(std::int64_t batch) const {
    const Tensor count = word_at(offsetof(Emulation, moduli));
    const auto for_each_plane = [&](std::int64_t offset) {
      return Tensor(bytes_at(state_, offset), DType::i32, {most_moduli, 1, 1});
    };
    each_piece(batch, piece_, residues_, most_moduli,
               [&](const Part& a, const Part& b, const Tensor& left, const Tensor& right, std::int64_t row,
                   std::int64_t col, std::int64_t k) {
                 // TMA writes whole pieces of 16 bytes.
                 const Tensor sums = planes(most_moduli * piece_.magnitude_bytes(), most_moduli,
                                            {a.count(), round_up(b.count(), 16)}, {piece_.m, piece_.n});
                 ArgumentList product;
                 for (const Tensor& tensor : {left, right, sums, for_each_plane(offsetof(Emulation, modulus)),
                                              for_each_plane(offsetof(Emulation, inverse))})
                   product.add(tensor);
                 if (piece_.k < p_.k) product.add(k == 0 ? absent(3) : sums);
                 product.add(count);
                 to_.launch(residue_product_, Tiles{most_moduli * most_tiles(a, b)}, {}, product);
                 if (k + piece_.k < p_.k) return;

                 ArgumentList reconstruction;
                 for (const Tensor& tensor : {sums.slice(2, 0, b.count()), state_, a.exponents(), b.exponents()})
                   reconstruction.add(tensor);
                 for (const std::int64_t coordinate : {batch, row, col}) reconstruction.add(coordinate);
                 reconstruction.add(call_.view(slot::out, 0));
                 call_.add_terms(reconstruction, 0, false);
                 to_.launch(
                     rebuild_,
                     Tiles{ceil_div(a.count(), rebuild_.tile_rows()) * ceil_div(b.count(), rebuild_.tile_cols())}, {},
                     reconstruction);
               });
  }

  static std::int64_t most_tiles(const Part& a, const Part& b) {
    return 2 * ceil_div(a.count(), 256) * ceil_div(b.count(), 128);
  }

  const Gemm& call_;
  const GemmProblem& p_;
  Launches& to_;
  Piece piece_ = piece_within(p_, room_for_planes(p_), &Piece::residue_bytes);
  Tensor state_ = to_.scratch(fixed_bytes(p_)[0]);
  Tensor shortfalls_ = to_.scratch(fixed_bytes(p_)[1]);
  Tensor scales_ = to_.scratch(fixed_bytes(p_)[2]);
  Tensor planes_ = to_.scratch(piece_.residue_bytes());

  std::string_view tiling_ = runtime::uses_hopper(to_.target()) ? "Tiling{128, 256, 128, 2}" : "Tiling{128, 128, 128}";
  KernelRef residue_product_ =
      to_.kernel(products_header,
                 "gemm<tile::i8, tile::i8, {}, Layout{{.schedule = Schedule::counted}}, ToResidue, "
                 "tile::Tensor<const int, 3>, tile::Tensor<const int, 3>{}>",
                 tiling_, piece_.k < p_.k ? ", tile::Tensor<const tile::i8, 3>" : "");
  KernelRef measure_ = to_.kernel("emulation/measure.cuh", "measure_rows");
  KernelRef magnitudes_ = to_.kernel("emulation/residues.cuh", "fill_planes<false>");
  KernelRef least_product_ = to_.kernel(products_header, "least_product<{}>", tiling_);
  KernelRef choose_ = to_.kernel("emulation/moduli.cuh", "choose_moduli");
  KernelRef residues_ = to_.kernel("emulation/residues.cuh", "fill_planes<true>");
  KernelRef rebuild_ = to_.kernel([this] {
    return p_.epilogue.kernel({products_header, fmt::format("rebuild<{}", p_.rank), p_.rank});
  });
};

}  // namespace

std::int64_t limit_or_usual(std::uint64_t given) {
  return given == 0 ? std::int64_t{4} << 30 : static_cast<std::int64_t>(std::min<std::uint64_t>(given, INT64_MAX));
}

void check_emulation(const GemmProblem& problem) {
  if (problem.dtype != DType::f64)
    refuse("{}: only f64 is emulated, but the inputs are {}", problem.name(), name_of(problem.dtype));
  if (problem.is_grouped()) refuse("grouped_gemm cannot be emulated");
  if (problem.batch_invariant)
    refuse("gemm: an emulated product cannot be batch_invariant, since all rows choose its moduli");
  if (problem.epilogue.gated) refuse("gemm: a product with a gate cannot be emulated");
  if (problem.is_empty()) return;
  const std::int64_t room = room_for_planes(problem);
  const std::int64_t needed =
      problem.scratch_limit - room + piece_within(problem, room, &Piece::residue_bytes).residue_bytes();
  if (needed > problem.scratch_limit) {
    refuse("gemm: scratch_limit is {}, but this product needs at least {} bytes to be emulated", problem.scratch_limit,
           needed);
  }
}

GemmProblem native_of(GemmProblem problem) {
  problem.scratch_limit = 0;
  problem.schedule = Schedule::counted;
  problem.batch_invariant = true;  // so that it has no parts, which would need scratch
  return problem;
}

void enqueue_emulated(const Gemm& call, const GemmPlan& native, Launches& to) {
  const GemmProblem& p = call.problem;
  const Tensor count = Emulator(call, to).enqueue();
  if (p.k == 0 || (p.a.aligned && p.b.aligned)) return call.counted_by(count).enqueue(native, to);
  ArgumentList arguments;
  for (const std::size_t operand : {slot::a, slot::b, slot::out}) arguments.add(call.view(operand, 0));
  arguments.add(count);
  call.add_terms(arguments, 0, false);
  const KernelRef kernel = to.kernel([&] {
    return p.epilogue.kernel({products_header, fmt::format("strided_product<{}", p.rank), p.rank, false, 32, true});
  });
  to.launch(kernel, Tiles{p.batch * ceil_div(p.m, 64) * ceil_div(p.n, 64)}, {}, arguments);
}

}  // namespace tilemint::ops

#include "ops/gemm/emulator.hpp"

#include "base/settings.hpp"
#include "base/values.hpp"
#include "emulation/state.cuh"
#include "runtime/lowering.hpp"
#include "runtime/repack.hpp"

namespace tilemint::ops {
namespace {

using kernels::Band;
using kernels::RowScale;
using State = kernels::Emulation;

constexpr std::int64_t usual_limit = std::int64_t{4} << 30;
constexpr std::int64_t least_depth = 1024;
constexpr std::int64_t least_side = 256;
constexpr std::int64_t most_depth = 1 << 17;  // over which a sum of bytes' products fits 32 bits

/// The extents of the pieces in which the product is made.
struct Piece {
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  int planes;  ///< Of residues.

  [[nodiscard]] std::int64_t a_bytes() const { return m * round_up(k, 256); }
  [[nodiscard]] std::int64_t b_bytes() const { return n * round_up(k, 256); }
  [[nodiscard]] std::int64_t out_bytes() const { return m * round_up(n, 256); }
  [[nodiscard]] std::int64_t magnitude_bytes() const { return a_bytes() + b_bytes(); }
  [[nodiscard]] std::int64_t residue_bytes() const { return planes * (magnitude_bytes() + out_bytes()); }
};

/// The largest even pieces whose `bytes` fit the room, or else the smallest. Parts of k cost the most, so they come
/// last.
Piece piece_within(const EmulatedProduct& p, std::int64_t room, std::int64_t (Piece::*bytes)() const) {
  const auto shrink = [](std::int64_t& side, std::int64_t whole, std::int64_t most, std::int64_t unit) {
    side = round_up(ceil_div(whole, ceil_div(whole, most / unit * unit)), unit);
  };
  Piece piece{p.m, p.n, p.k, kernels::most_moduli_for(static_cast<int>(size_of(p.dtype)))};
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
std::array<std::int64_t, 3> fixed_bytes(const EmulatedProduct& p) {
  return {sizeof(State), 4 * ceil_div(p.k, least_depth), p.batch * (p.m + p.n) * std::int64_t{sizeof(RowScale)}};
}

/// What the scratch_limit leaves for the planes of residues.
std::int64_t room_for_planes(const EmulatedProduct& p) {
  std::int64_t room = p.scratch_limit;
  for (const std::int64_t bytes : fixed_bytes(p)) room -= round_up(bytes, runtime::scratch_alignment);
  return room;
}

/// How often each kernel runs depends on the pieces,
/// so all are named first.
class Emulator {
 public:
  Emulator(const EmulatedProduct& product, const EmulatedCall& call, Launches& to)
      : call_(call), p_(product), to_(to) {}

  [[nodiscard]] Tensor enqueue() const {
    if (!to_.is_dry()) {
      to_.clear(state_);
      choose_moduli();
      for (std::int64_t batch = 0; batch < p_.batch; ++batch) multiply(batch);
    }
    return word_at(offsetof(State, native));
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

  [[nodiscard]] Part part_of(bool is_a, std::int64_t batch, std::int64_t first, std::int64_t k,
                             const Piece& piece) const {
    const Tensor all = is_a ? call_.a : call_.b.transposed();
    std::int64_t offset = first * all.stride(-2) + k * all.stride(-1);
    std::int64_t rest = batch;
    for (int d = all.rank() - 3; d >= 0; rest /= all.extent(d--)) offset += rest % all.extent(d) * all.stride(d);
    const std::int64_t count = std::min(is_a ? piece.m : piece.n, all.extent(-2) - first);
    const std::int64_t byte = (batch * (p_.m + p_.n) + (is_a ? 0 : p_.m) + first) * std::int64_t{sizeof(RowScale)};
    return {{bytes_at(all, p_.k == 0 ? 0 : offset * static_cast<std::int64_t>(size_of(p_.dtype))),
             p_.dtype,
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
    std::array<std::int64_t, 2> filled{-1, -1};  // the row and the column whose planes are there
    for (std::int64_t row = 0; row < p_.m; row += piece.m) {
      for (std::int64_t col = 0; col < p_.n; col += piece.n) {
        if (row - (col + piece.n - 1) > p_.band.below || col - (row + piece.m - 1) > p_.band.above) continue;
        for (std::int64_t k = 0; k < p_.k; k += piece.k) {
          const Part a = part_of(true, batch, row, k, piece);
          const Part b = part_of(false, batch, col, k, piece);
          const Tensor left = planes(0, count, a.values.extents(), {piece.m, piece.k});
          const Tensor right = planes(count * piece.a_bytes(), count, b.values.extents(), {piece.n, piece.k});
          if (std::exchange(filled[0], row) != row || piece.k < p_.k) fill(a, left);
          if (std::exchange(filled[1], col) != col || piece.k < p_.k) fill(b, right);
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
      for (const bool is_a : {true, false}) {
        const Part whole = part_of(is_a, batch, 0, 0, {p_.m, p_.n, p_.k, 0});
        to_.launch(measure_, Grid{ceil_div(whole.count(), 4), 256}, {whole.values, whole.scales, state_});
      }
      each_piece(batch, piece, magnitudes_, 1,
                 [&](const Part& a, const Part& b, const Tensor& left, const Tensor& right, std::int64_t row,
                     std::int64_t col, std::int64_t k) {
                   const Tensor own = shortfalls.slice(0, k / piece.k, k / piece.k + 1);
                   to_.launch(least_product_, Tiles{most_tiles(a, b)},
                              {left, right, own, band_at(row, col).below, band_at(row, col).above});
                 });
    }
    // With no k there are no residues, and the native kernel runs the epilogue.
    to_.launch(choose_, Grid{1, 32}, {state_, shortfalls, p_.k, call_.moduli});
  }

  void multiply(std::int64_t batch) const {
    const Tensor count = word_at(offsetof(State, moduli));
    const auto for_each_plane = [&](std::int64_t offset) {
      return Tensor(bytes_at(state_, offset), DType::i32, {piece_.planes, 1, 1});
    };
    each_piece(
        batch, piece_, residues_, piece_.planes,
        [&](const Part& a, const Part& b, const Tensor& left, const Tensor& right, std::int64_t row, std::int64_t col,
            std::int64_t k) {
          // TMA writes whole pieces of 16 bytes.
          const Tensor sums = planes(piece_.planes * piece_.magnitude_bytes(), piece_.planes,
                                     {a.count(), round_up(b.count(), 16)}, {piece_.m, piece_.n});
          ArgumentList product;
          for (const Tensor& tensor :
               {left, right, sums, for_each_plane(offsetof(State, modulus)), for_each_plane(offsetof(State, inverse))})
            product.add(tensor);
          if (piece_.k < p_.k) product.add(k == 0 ? absent(3) : sums);
          const Band band = band_at(row, col);
          product.add_all({count, band.below, band.above});
          to_.launch(residue_product_, Tiles{piece_.planes * most_tiles(a, b)}, {}, product);
          if (k + piece_.k < p_.k) return;

          ArgumentList reconstruction;
          for (const Tensor& tensor : {sums.slice(2, 0, b.count()), state_, a.exponents(), b.exponents()})
            reconstruction.add(tensor);
          reconstruction.add_all({batch, row, col, band.below, band.above, call_.out});
          call_.add_terms(reconstruction);
          to_.launch(rebuild_,
                     Tiles{ceil_div(a.count(), rebuild_.tile_rows()) * ceil_div(b.count(), rebuild_.tile_cols())}, {},
                     reconstruction);
        });
  }

  /// As a piece with this corner sees it.
  [[nodiscard]] Band band_at(std::int64_t row, std::int64_t col) const {
    return {p_.band.below - row + col, p_.band.above + row - col};
  }

  static std::int64_t most_tiles(const Part& a, const Part& b) {
    return 2 * ceil_div(a.count(), 256) * ceil_div(b.count(), 128);
  }

  const EmulatedCall& call_;
  const EmulatedProduct& p_;
  Launches& to_;
  Piece piece_ = piece_within(p_, room_for_planes(p_), &Piece::residue_bytes);
  Tensor state_ = to_.scratch(fixed_bytes(p_)[0]);
  Tensor shortfalls_ = to_.scratch(fixed_bytes(p_)[1]);
  Tensor scales_ = to_.scratch(fixed_bytes(p_)[2]);
  Tensor planes_ = to_.scratch(piece_.residue_bytes());

  std::string_view type_ = device_name_of(p_.dtype);
  std::string_view tiling_ = runtime::uses_wgmma(to_.target()) ? "Tiling{128, 256, 128, 2}" : "Tiling{128, 128, 128}";
  KernelRef residue_product_ =
      to_.kernel(emulation_header,
                 "gemm<tile::i8, tile::i8, {}, Layout{{.schedule = Schedule::counted}}, ToResidue, "
                 "tile::Tensor<const int, 3>, tile::Tensor<const int, 3>{}>",
                 tiling_, piece_.k < p_.k ? ", tile::Tensor<const tile::i8, 3>" : "");
  KernelRef measure_ = to_.kernel("emulation/measure.cuh", "measure_rows<{}>", type_);
  KernelRef magnitudes_ = to_.kernel("emulation/residues.cuh", "fill_planes<{}, false>", type_);
  KernelRef least_product_ = to_.kernel(emulation_header, "least_product<{}>", tiling_);
  KernelRef choose_ = to_.kernel("emulation/moduli.cuh", "choose_moduli<{}>", type_);
  KernelRef residues_ = to_.kernel("emulation/residues.cuh", "fill_planes<{}, true>", type_);
  KernelRef rebuild_ = to_.kernel(call_.rebuild_kernel);
};

/// What a multiprocessor does in one of Hopper's cycles. Its rates are measured, and scaled for other cards.
struct EmulationRates {
  double f64;  ///< These three are multiply-adds.
  double f32;
  double i8;
  double operand;  ///< These two are the cycles for converting an element of f64.
  double result;
};

EmulationRates emulation_rates(const Target& target) {
  const auto rate = [&](DType dtype) { return runtime::relative_matmul_rate(target, dtype); };
  // A conversion is bound by memory, or by f64 where that is slow.
  const double bandwidth = runtime::relative_bandwidth(target);
  return {114 * rate(DType::f64), 90 * rate(DType::f32), 3600 * rate(DType::i8),
          std::max(3.6 / bandwidth, 0.27 / rate(DType::f64)), std::max(5.4 / bandwidth, 0.9 / rate(DType::f64))};
}

}  // namespace

std::int64_t emulation_limit(std::string_view call, bool emulate, std::uint64_t given) {
  if (given != 0 && !emulate) refuse("{}: scratch_limit needs emulate", call);
  if (!emulate) return 0;
  return given == 0 ? usual_limit : static_cast<std::int64_t>(std::min<std::uint64_t>(given, INT64_MAX));
}

void emulation_fields(Fields& line, std::int64_t& scratch_limit) {
  bool emulate = scratch_limit > 0;
  line.optional("emulate", emulate, false);
  std::string limit =
      emulate && scratch_limit != usual_limit && !line.is_reading() ? std::to_string(scratch_limit) : "";
  line.optional("scratch_limit", limit, "");
  if (!emulate && !limit.empty()) refuse("scratch_limit needs emulate=1");
  try {
    scratch_limit = emulation_limit("", emulate, limit.empty() ? 0 : read_bytes(limit));
  } catch (const Error& error) {
    refuse("scratch_limit is '{}', but {}", limit, error.what());
  }
}

std::int64_t EmulatedProduct::scratch_bytes() const {
  const std::int64_t room = room_for_planes(*this);
  return scratch_limit - room + piece_within(*this, room, &Piece::residue_bytes).residue_bytes();
}

bool EmulatedProduct::pays(const Target& target) const {
  if (settings().emulation == Emulation::eager) return true;
  const auto real = [](std::int64_t value) { return static_cast<double>(value); };
  const EmulationRates rates = emulation_rates(target);
  const bool is_wide = dtype == DType::f64;
  const double moduli = is_wide ? 15 : 8;  // what normal data takes
  const Piece piece = piece_within(*this, room_for_planes(*this), &Piece::residue_bytes);
  const std::int64_t down = ceil_div(m, piece.m);
  const double pieces = real(down * ceil_div(n, piece.n) * ceil_div(k, std::max<std::int64_t>(piece.k, 1)));
  const double side = real(std::min(m, n));
  const double results = real(m) * real(n) - (std::min(band.below, band.above) == 0 ? side * side / 2 : 0);
  // In cycles of one multiprocessor. The product for the bound may have too few tiles to fill them.
  const double padded = results * real(round_up(m, 256)) * real(round_up(n, 256)) / (real(m) * real(n));
  const double products = (moduli * padded + std::max(padded, 128.0 * 256 * target.sm_count)) * real(k) / rates.i8;
  const double converted = real(k) * (real(m) + real(n) * real(piece.n < n ? down : 1));
  const double launches = 70e3 * target.sm_count * pieces;
  const double emulated = products + moduli / 15 * (converted * rates.operand + results * rates.result) + launches;
  return k > 0 && emulated < results * real(k) / (is_wide ? rates.f64 : rates.f32);
}

Tensor enqueue_emulated(const EmulatedProduct& product, const EmulatedCall& call, Launches& to) {
  return Emulator(product, call, to).enqueue();
}

}  // namespace tilemint::ops

#include <algorithm>

#include "ops/checks.hpp"
#include "ops/fixed_problem.hpp"
#include "ops/gemm/arguments.hpp"
#include "ops/gemm/emulation_plan.hpp"
#include "ops/gemm/launch.hpp"
#include "runtime/repack.hpp"

namespace tilemint::ops {
namespace emulation {
namespace {

/// The launches of a call, whose batch dimensions all fit one view.
class Steps {
 public:
  Steps(StreamRef stream, const GemmCall& call)
      : stream_(stream),
        call_(call),
        p_(call.problem()),
        kernels_(loaded_kernels(Emulated{p_}, stream)),
        piece_(Emulated{p_}.piece()),
        parts_(Emulated{p_}.parts(piece_.residue_bytes())),
        arena_(stream, call.options().scratch, parts_.bytes(), "gemm"),
        state_(parts_.take(arena_, 0)),
        shortfalls_(parts_.take(arena_, 1)),
        lines_(parts_.take(arena_, 2)),
        planes_(parts_.take(arena_, 3)) {}

  void run() const {
    clear(stream_, state_);
    choose_moduli();
    for (std::int64_t batch = 0; batch < p_.batch; ++batch) multiply(batch);
    const Tensor count = word_at(offsetof(Emulation, native));
    if (Emulated{p_}.falls_back_in_place()) {
      const GemmCall native = call_.counted_by(count);
      return launch_gemm(stream_, native, plan_gemm(native.problem(), stream_.target()));
    }
    GemmArguments arguments;
    for (const std::size_t operand : {slot::a, slot::b, slot::out}) arguments.add(call_.view(operand, 0));
    arguments.add(count);
    arguments.add_terms(call_, 0, false);
    launch_tiles(fallback, arguments.list(), p_.batch * ceil_div(p_.m, 64) * ceil_div(p_.n, 64));
  }

 private:
  /// Some lines of one operand over a part of k, and where their RowScales are.
  struct Part {
    Tensor values;
    Tensor lines;

    [[nodiscard]] std::int64_t count() const { return values.extent(0); }
    [[nodiscard]] Tensor exponents() const {
      return {bytes_at(lines, offsetof(RowScale, exponent)), DType::i32, {count()}, {sizeof(RowScale) / 4}};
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
    const std::int64_t line = (batch * (p_.m + p_.n) + (is_a ? 0 : p_.m) + first) * std::int64_t{sizeof(RowScale)};
    return {{bytes_at(all, p_.k == 0 ? 0 : 8 * offset),
             DType::f64,
             {count, std::min(piece.k, p_.k - k)},
             all.strides().last(2)},
            lines_.slice(0, line, lines_.size())};
  }

  /// `count` matrices of bytes, from an offset in the planes, with room for those of a whole piece.
  [[nodiscard]] Tensor planes(std::int64_t offset, std::int64_t count, Dims extents, Dims of_piece) const {
    const std::int64_t pitch = round_up(of_piece[1], 256);
    return {bytes_at(planes_, offset), DType::i8, {count, extents[0], extents[1]}, {of_piece[0] * pitch, pitch, 1}};
  }

  void launch_tiles(std::size_t kernel, std::span<const Argument> arguments, std::int64_t tiles) const {
    runtime::launch(*kernels_[kernel], stream_, arguments, runtime::shape_with(*kernels_[kernel], stream_, tiles));
  }

  /// Calls f(a, b, planes of a, planes of b, row, column, k) for each piece of one matrix, once `kernel` has filled
  /// them.
  template <class F>
  void each_piece(std::int64_t batch, const Piece& piece, std::size_t kernel, F f) const {
    const std::int64_t count = kernel == residues ? most_moduli : 1;
    const auto fill = [&](const Part& part, const Tensor& to) {
      const std::int64_t blocks = ceil_div(part.count(), 4) * ceil_div(part.values.extent(1), 512);
      launch_plain(*kernels_[kernel], stream_, {blocks, 256},
                   {part.values, part.lines, state_, to, runtime::leans_column_major(part.values)});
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
    clear(stream_, shortfalls_);
    for (std::int64_t batch = 0; batch < p_.batch; ++batch) {
      for (const std::size_t operand : {slot::a, slot::b}) {
        const Part whole = part_of(operand, batch, 0, 0, {p_.m, p_.n, p_.k});
        launch_plain(*kernels_[measure], stream_, {ceil_div(whole.count(), 4), 256},
                     {whole.values, whole.lines, state_});
      }
      each_piece(batch, piece, magnitudes,
                 [&](const Part& a, const Part& b, const Tensor& left, const Tensor& right, std::int64_t /*row*/,
                     std::int64_t /*col*/, std::int64_t k) {
                   const Tensor own = shortfalls.slice(0, k / piece.k, k / piece.k + 1);
                   launch_tiles(least_product, std::array<Argument, 3>{left, right, own}, most_tiles(a, b));
                 });
    }
    const std::optional<Tensor>& wanted = call_.options().moduli;
    const Tensor used = wanted ? Tensor(wanted->data(), DType::i32, {1}) : absent(1);
    // With no k there are no residues, and the native kernel runs the epilogue.
    launch_plain(*kernels_[choose], stream_, {1, 32}, {state_, shortfalls, p_.k, used});
  }

  void multiply(std::int64_t batch) const {
    const Tensor count = word_at(offsetof(Emulation, moduli));
    const auto for_each_plane = [&](std::int64_t offset) {
      return Tensor(bytes_at(state_, offset), DType::i32, {most_moduli, 1, 1});
    };
    each_piece(batch, piece_, residues,
               [&](const Part& a, const Part& b, const Tensor& left, const Tensor& right, std::int64_t row,
                   std::int64_t col, std::int64_t k) {
                 // TMA writes whole pieces of 16 bytes.
                 const Tensor sums = planes(most_moduli * piece_.magnitude_bytes(), most_moduli,
                                            {a.count(), round_up(b.count(), 16)}, {piece_.m, piece_.n});
                 GemmArguments product;
                 for (const Tensor& tensor : {left, right, sums, for_each_plane(offsetof(Emulation, modulus)),
                                              for_each_plane(offsetof(Emulation, inverse))})
                   product.add(tensor);
                 if (piece_.k < p_.k) product.add(k == 0 ? absent(3) : sums);
                 product.add(count);
                 launch_tiles(residue_product, product.list(), most_moduli * most_tiles(a, b));
                 if (k + piece_.k < p_.k) return;

                 GemmArguments finish;
                 for (const Tensor& tensor : {sums.slice(2, 0, b.count()), state_, a.exponents(), b.exponents()})
                   finish.add(tensor);
                 for (const std::int64_t coordinate : {batch, row, col}) finish.add(coordinate);
                 finish.add(call_.view(slot::out, 0));
                 finish.add_terms(call_, 0, false);
                 const tile::abi::Description& its = kernels_[rebuild]->description;
                 launch_tiles(rebuild, finish.list(),
                              ceil_div(a.count(), its.tile_rows) * ceil_div(b.count(), its.tile_cols));
               });
  }

  static std::int64_t most_tiles(const Part& a, const Part& b) {
    return 2 * ceil_div(a.count(), 256) * ceil_div(b.count(), 128);
  }

  StreamRef stream_;
  const GemmCall& call_;
  const GemmProblem& p_;
  LoadedKernels kernels_;
  Piece piece_;
  ScratchParts<4> parts_;
  runtime::ScratchArena arena_;
  Tensor state_, shortfalls_, lines_, planes_;
};

}  // namespace
}  // namespace emulation

void emulate(StreamRef stream, const GemmCall& call) { emulation::Steps(stream, call).run(); }

}  // namespace tilemint::ops

#include "ops/linalg/blas.hpp"

#include "runtime/repack.hpp"

namespace tilemint::ops {
namespace {

using kernels::leaf_order;
using kernels::Tiling;
using runtime::is_aligned_operand;

constexpr std::int64_t max_partials = 1 << 25;  // elements
constexpr const char* update_header = "linalg/update.cuh";

std::int64_t tiles_of(const Tiling& t, std::int64_t m, std::int64_t n) { return ceil_div(m, t.m) * ceil_div(n, t.n); }

/// The same elements in the opposite order along these dimensions.
Tensor flipped(const Tensor& tensor, std::initializer_list<int> dimensions) {
  std::vector<std::int64_t> strides(tensor.strides().begin(), tensor.strides().end());
  std::int64_t last = 0;
  for (const int dimension : dimensions) {
    last += (tensor.extent(dimension) - 1) * strides[dimension];
    strides[dimension] = -strides[dimension];
  }
  return {static_cast<const char*>(tensor.data()) + last * static_cast<std::int64_t>(size_of(tensor.dtype())),
          tensor.dtype(), tensor.extents(), strides};
}

}  // namespace

Triangle Triangle::diagonal_block(std::int64_t begin, std::int64_t end) const {
  return {matrices.rows(begin, end).cols(begin, end), upper, unit,
          inverse_diagonal.size() == 0 ? inverse_diagonal : inverse_diagonal.slice(1, begin, end)};
}

std::int64_t recursive_split(std::int64_t extent, std::int64_t leaf) {
  return round_up(ceil_div(extent, 2), extent > 1024 ? 256 : extent > 256 ? std::max<std::int64_t>(leaf, 128) : leaf);
}

Blas::Blas(DType dtype, std::int64_t batch, std::int64_t scratch_limit, Launches& to)
    : to(to), dtype_(dtype), batch_(batch), scratch_limit_(scratch_limit) {}

Matrices Blas::scratch(std::int64_t rows, std::int64_t cols) {
  return {to.packed_like({nullptr, dtype_, {batch_, rows, cols}}, false)};
}

KernelRef Blas::named_once(const std::string& header, const std::string& name, bool portable) {
  const auto [entry, is_new] = kernels_.try_emplace(name);
  if (is_new) entry->second = to.kernel([&] { return built_in_kernel(header, name, {.portable = portable}); });
  return entry->second;
}

KernelRef Blas::kernel(std::string_view file, std::string_view name) {
  return named_once(fmt::format("linalg/{}", file), fmt::format("{}<{}>", name, device_name_of(dtype_)));
}

void Blas::copy(const Matrices& from, const Matrices& into, MatrixPart part, const Tensor& status) {
  const KernelRef copier = kernel("copy.cuh", "copy_matrix");
  const bool changes_nothing = from.tensor.data() == into.tensor.data() && status.size() == 0 &&
                               (part == MatrixPart::all || part == MatrixPart::lower_only);
  if (into.tensor.size() == 0 || changes_nothing) return;
  to.launch(copier, Grid{batch_ * ceil_div(into.rows(), 64) * ceil_div(into.cols(), 64), 256},
            {from.tensor, into.tensor, static_cast<int>(part), status});
}

Tiling Blas::tiling_for(std::int64_t m, std::int64_t n, std::int64_t k) const {
  const bool is_wide = dtype_ == DType::f64;
  if (n <= 16) return {64, 16, 16, 1, 1, 4};
  const Tiling small{64, 64, 16, 1, 1, is_wide ? 2 : 3};
  const Tiling large{128, 128, 16, 1, 1, is_wide ? 1 : 2};
  // The smaller products of f64 before Hopper take more registers than a large tile leaves.
  if (std::min(m, n) < 128 || (is_wide && to.target().capability < 90)) return small;
  // A large tile is alone on its multiprocessor, so nothing hides its epilogue.
  const auto cost = [&](const Tiling& t, std::int64_t depth) {
    return static_cast<double>(ceil_div(batch_ * tiles_of(t, m, n), to.target().sm_count) * t.m * t.n) *
           static_cast<double>(depth);
  };
  return cost(large, k + 128) < cost(small, k * 5 / 4 + 32) ? large : small;
}

KernelRef Blas::product_kernel(bool splits, const Tiling& t, const Matrices& a, const Matrices& b) {
  const auto order = [](const Matrices& operand) { return operand.column_major ? "column_major" : "row_major"; };
  if (!to.is_dry() && !(is_aligned_operand(a.tensor, a.column_major) && is_aligned_operand(b.tensor, b.column_major)))
    fail(Status::internal, "a product of {} and {} is not aligned", a.tensor.shape_text(), b.tensor.shape_text());
  const std::string common = fmt::format("Tiling{{{}, {}, {}, 1, 1, {}}}, Layout{{.a={}, .b={}", t.m, t.n, t.k,
                                         t.resident, order(a), order(b));
  // The terms of an update shrink along k if the matrix is ill-conditioned, and a sum rounds least with the small
  // first.
  return named_once(update_header,
                    splits ? fmt::format("gemm_split_k<{}, {}}}>", device_name_of(dtype_), common)
                           : fmt::format("gemm<{0}, {0}, {1}, .schedule=Schedule::counted, .backwards=true}}, Update, "
                                         "{0}, Tensor<const {0}, 3>>",
                                         device_name_of(dtype_), common),
                    true);
}

bool Blas::emulates(std::int64_t m, std::int64_t n, std::int64_t k, Band band) const {
  // Even where every product is to be emulated, those within a leaf's width are not worth ten launches.
  if (scratch_limit_ == 0 || k < leaf_order) return false;
  const EmulatedProduct shape{dtype_, batch_, m, n, k, scratch_limit_, band};
  return shape.pays(to.target()) && shape.scratch_bytes() <= scratch_limit_;
}

void Blas::product(const Matrices& c, const Matrices& a, const Matrices& b, Band band, bool subtracts) {
  const std::int64_t m = c.rows();
  const std::int64_t n = c.cols();
  const std::int64_t k = a.cols();
  const double alpha = subtracts ? -1 : 1;
  const Tensor& addend = subtracts ? c.tensor : absent(3);
  to.with_own_scratch([&] {
    Tensor count = absent(1);
    if (emulates(m, n, k, band)) {
      const auto rebuild = [&] {
        return built_in_kernel(update_header, fmt::format("rebuild<{0}, {0}, 3, Update, {0}, Tensor<const {0}, 3>>",
                                                          device_name_of(dtype_)));
      };
      const auto add_terms = [&](ArgumentList& arguments) { arguments.add_all({alpha, addend}); };
      count = enqueue_emulated({dtype_, batch_, m, n, k, scratch_limit_, band},
                               {a.tensor, b.tensor, c.tensor, absent(1), rebuild, add_terms}, to);
    }
    const Tiling t = tiling_for(m, n, k);
    // A fallback mostly has nothing to do, which few blocks find out sooner.
    to.launch(product_kernel(false, t, a, b), Tiles{batch_ * tiles_of(t, m, n), 1, count.size() > 0},
              {a.tensor, b.tensor, c.tensor, alpha, addend, count, band.below, band.above});
  });
}

void Blas::subtract_product(const Matrices& c, const Matrices& a, const Matrices& b, Band band) {
  if (c.tensor.size() == 0 || a.cols() == 0) return;
  if (!c.column_major) return product(c, a, b, band, true);
  product(c.transposed(), b.transposed(), a.transposed(), {band.above, band.below}, true);
}

void Blas::multiply(const Matrices& c, const Matrices& a, const Matrices& b, Band band) {
  const std::int64_t m = c.rows();
  const std::int64_t n = c.cols();
  const std::int64_t k = a.cols();
  if (emulates(m, n, k, band)) return product(c, a, b, band, false);

  // Split-K keeps the sums short. One long sum of terms with one sign would be the greatest error of a QR.
  std::int64_t parts = std::min<std::int64_t>(ceil_div(k, 1024), 256);
  if (parts > 1 && n > 256 && batch_ * parts * m * n > max_partials) {
    const std::int64_t half = round_up(n / 2, 128);
    multiply(c.cols(0, half), a, b.cols(0, half));
    return multiply(c.cols(half), a, b.cols(half));
  }
  // More parts can fill the last wave of tiles.
  const std::int64_t sms = to.target().sm_count * (n <= 16 ? 4 : 1);
  const Tiling t = tiling_for(m, n < 128 ? n : n * ceil_div(k, 1024), 1024);
  const std::int64_t tiles = batch_ * tiles_of(t, m, n);
  const auto cost = [&](std::int64_t parts) {
    return ceil_div(tiles * parts, sms) * (ceil_div(k, parts) + 64) + (parts > 1 ? 64 + 32 * tiles * parts / sms : 0);
  };
  for (std::int64_t more = parts + 1; more <= k / 64 && tiles * more <= 16 * sms; more += 1 + more / 16)
    parts = cost(more) < cost(parts) ? more : parts;
  if (parts == 1) return product(c, a, b, band, false);

  to.with_own_scratch([&] {
    const Tensor partials = to.packed_like({nullptr, dtype_, {batch_ * parts, m, n}}, false);
    to.launch(product_kernel(true, t, a, b), Tiles{tiles * parts, 1, false}, {a.tensor, b.tensor, partials, parts});
    const KernelRef reduce =
        named_once(update_header, fmt::format("reduce_split_k<{0}, {0}, 3, 128, 16>", device_name_of(dtype_)));
    to.launch(reduce, Tiles{batch_ * m * ceil_div(n, 128)}, {partials, parts, c.tensor});
  });
}

void Blas::solve(const Triangle& t, const Matrices& b) {
  const std::int64_t order = b.rows();
  if (b.tensor.size() == 0) return;
  if (order <= leaf_order) {
    const Tensor& inverses = t.inverse_diagonal;
    const Grid grid{batch_ * ceil_div(b.cols(), kernels::sides_in_block), 128, 1,
                    kernels::triangle_elements * static_cast<int>(size_of(dtype_))};
    return to.launch(
        kernel("substitute.cuh", "substitute"), grid,
        {t.upper ? flipped(t.matrices.tensor, {1, 2}) : t.matrices.tensor, t.upper ? flipped(b.tensor, {1}) : b.tensor,
         t.unit, t.upper && inverses.size() > 0 ? flipped(inverses, {1}) : inverses});
  }
  const std::int64_t half = recursive_split(order, leaf_order);
  std::array<std::array<std::int64_t, 2>, 2> parts{{{0, half}, {half, order}}};
  if (t.upper) std::swap(parts[0], parts[1]);
  const auto [first, second] = parts;
  const Matrices solved = b.rows(first[0], first[1]);
  const Matrices rest = b.rows(second[0], second[1]);
  solve(t.diagonal_block(first[0], first[1]), solved);
  subtract_product(rest, t.matrices.rows(second[0], second[1]).cols(first[0], first[1]), solved);
  solve(t.diagonal_block(second[0], second[1]), rest);
}

std::int64_t panel_width(DType dtype, std::int64_t rows) {
  // A panel that is too tall for the registers is read and written in each step, so it should fit in L2.
  const auto fits = [&](std::int64_t width) {
    return rows * width * static_cast<std::int64_t>(size_of(dtype)) <= 32 << 20;
  };
  return fits(kernels::panel_width) ? kernels::panel_width : fits(16) ? 16 : 8;
}

void Blas::prepare_panels(std::int64_t rows) {
  if (rows <= kernels::panel_block_rows) return;
  mailboxes_ = to.scratch(DType::u64, {std::int64_t{4} * kernels::mailbox_slots * to.target().sm_count});
  to.clear(mailboxes_);
}

void Blas::factor_panel(std::string_view file, std::string_view name, const Matrices& panel,
                        std::initializer_list<Argument> more) {
  const std::int64_t sms = to.target().sm_count;
  const std::int64_t wanted = ceil_div(panel.rows(), kernels::panel_block_rows);
  const std::int64_t blocks = std::min(wanted, sms);
  const std::int64_t at_once = blocks == 1 ? batch_ : sms / blocks;
  const KernelRef factor = named_once(fmt::format("linalg/{}", file),
                                      fmt::format("{}<{}, {}>", name, device_name_of(dtype_), wanted == blocks));
  to.with_own_scratch([&] {
    const Tensor spill = wanted > blocks ? to.scratch(dtype_, {at_once, panel.rows(), panel.cols()}) : absent(3);
    for (std::int64_t first = 0; first < batch_ && !to.is_dry(); first += at_once) {
      const std::int64_t count = std::min(at_once, batch_ - first);
      const auto own = [&](const Tensor& all) { return all.size() == 0 ? all : all.slice(0, first, first + count); };
      ArgumentList arguments;
      arguments.add_all({own(panel.tensor), blocks, spill, mailboxes_, next_tag_});
      for (const Argument& argument : more) {
        const auto* const* tensor = std::get_if<const Tensor*>(&argument.value);
        tensor != nullptr ? arguments.add(own(**tensor)) : arguments.add(argument);
      }
      to.launch(factor, Grid{.blocks = count * blocks, .threads = 256, .is_cooperative = blocks > 1}, {}, arguments);
      next_tag_ += kernels::tags_in_launch;
    }
  });
}

}  // namespace tilemint::ops

#include <cmath>

#include "dispatch/operation.hpp"
#include "ops/quantize/arguments.hpp"

namespace tilemint {
namespace ops {
namespace {

using enum ScaleFormat;
using Sizes = std::array<std::int64_t, Tensor::max_rank>;

constexpr std::array<std::string_view, 6> format_names{"tensor", "row", "column", "1x128", "128x128", "mx"};

struct QuantizeProblem {
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  DType dtype{};
  DType out{};
  ScaleFormat format{};
  bool has_no_scales = false;
  std::array<std::uint8_t, 4> padding{};

  static std::string_view name() { return "quantize"; }
  [[nodiscard]] bool is_empty() const { return has_no_scales; }
  [[nodiscard]] std::string_view format_name() const { return format_names.at(static_cast<std::size_t>(format)); }
  [[nodiscard]] DType scale_type() const { return format == mx ? DType::e8m0 : DType::f32; }
  [[nodiscard]] bool takes_passes() const { return format == tensor || format == column; }

  /// The rows and the columns that share a scale; 0 for all.
  [[nodiscard]] std::int64_t height() const { return takes_passes() ? 0 : format == block_128x128 ? 128 : 1; }
  [[nodiscard]] std::int64_t width() const {
    return format == tensor || format == row ? 0 : format == column ? 1 : format == mx ? 32 : 128;
  }
  [[nodiscard]] std::array<std::int64_t, 2> scale_extents() const {
    return {height() == 0 ? 1 : ceil_div(rows, height()), width() == 0 ? 1 : ceil_div(cols, width())};
  }

  void check() const {
    if (!is_float(dtype) || dtype == DType::f64)
      refuse("quantize: x is {}, but must be bf16, f16 or f32", name_of(dtype));
    if (!is_fp8(out) && (out != DType::i8 || format == mx))
      refuse("quantize: out is {}, but must be {}", name_of(out),
             format == mx ? "e4m3 or e5m2 for mx" : "e4m3, e5m2 or i8");
    check_size("quantize", rows, cols);
  }

  void fields(Fields& line) {
    line.shown("rows", rows, 1);
    line.required("cols", cols);
    line.required("dtype", dtype);
    line.shown("out", out, DType::e4m3);
    line.choice("format", format, {"tensor", "row", "column", "1x128", "128x128", "mx"}, true);
  }
};

/// For the formats whose scales lie within a row.
struct QuantizePlan {
  std::int64_t cols;
  bool loops = false;  ///< A row may be wider than the tile.

  [[nodiscard]] std::string name() const { return fmt::format("cols={} loops={:d}", cols, loops); }
  bool operator==(const QuantizePlan&) const = default;
};

Tensor with_shape(const Tensor& tensor, DType dtype, const Sizes& extents, const Sizes& strides, int rank) {
  const auto first = [&](const Sizes& sizes) { return Dims(std::span(sizes).first(static_cast<std::size_t>(rank))); };
  return {tensor.data(), dtype, first(extents), first(strides)};
}

/// The scales with the dimensions of x. Only those of a whole tensor may be broadcast.
Tensor full_scales(const QuantizeProblem& p, const Tensor& x, const Tensor& scales) {
  Sizes extents{};
  Sizes strides{};
  std::ranges::copy(x.extents(), extents.begin());
  std::ranges::copy(p.scale_extents(), &extents[x.rank() - 2]);
  bool fits = scales.rank() <= x.rank();
  for (int back = 1; back <= x.rank(); ++back) {
    const std::int64_t given = extent_from_end(scales, back);
    fits &= given == extents[x.rank() - back] || (given == 1 && p.format == tensor);
    if (given > 1) strides[x.rank() - back] = scales.stride(-back);
  }
  const Tensor full = with_shape(scales, p.takes_passes() ? DType::u32 : scales.dtype(), extents, strides, x.rank());
  if (fits) return full;
  refuse("quantize: x is {}, so scales of the format {} must be {}, but they are {}", x.shape_text(), p.format_name(),
         full.shape_text(), scales.shape_text());
}

/// At least one along each leading dimension.
Tensor as_empty_matrices(const Tensor& tensor) {
  Sizes extents{};
  for (int d = 0; d < tensor.rank() - 2; ++d) extents[d] = std::max<std::int64_t>(tensor.extent(d), 1);
  return with_shape(tensor, tensor.dtype(), extents, {}, tensor.rank());
}

/// `count` blocks of `width` columns. Each is a row of the result.
Tensor as_blocks(const Tensor& tensor, std::int64_t count, std::int64_t width) {
  const int last = tensor.rank() - 1;
  Sizes extents{};
  Sizes strides{};
  std::ranges::copy(tensor.extents(), extents.begin());
  std::ranges::copy(tensor.strides(), strides.begin());
  extents[last] = count;
  extents[last + 1] = width;
  strides[last + 1] = strides[last];
  strides[last] *= width;
  return with_shape(tensor, tensor.dtype(), extents, strides, last + 2);
}

/// `pass` is for the kernel that has passes.
void launch_tiles(KernelRef kernel, const std::array<Tensor, 3>& views, std::optional<int> pass, Launches& to) {
  const Tensor& covered = views[pass == 0 ? 2 : 0];
  const std::int64_t across =
      kernel.tile_rows() == 1 ? 1 : ceil_div(std::max(covered.extent(2), kernel.tile_cols()), kernel.tile_cols());
  const std::int64_t tiles = covered.extent(0) * ceil_div(covered.extent(1), kernel.tile_rows()) * across;
  if (tiles > INT32_MAX) refuse("quantize: x has too many rows for its strides");
  const Argument number = pass.value_or(0);
  if (tiles > 0) to.launch(kernel, Tiles{tiles}, {views[0], views[1], views[2]}, {&number, pass ? 1U : 0U});
}

/// A scale for each row of x.
void launch_rows(KernelRef kernel, const Tensor& x, const Tensor& out, const Tensor& scales, Launches& to) {
  if (scales.size() == 0) return;
  MergedDims dims({&x, &out, &scales}, x.rank() - 1);
  dims.keep(2);
  if (dims.rank() > 1 && dims.extent(1) < std::min(dims.extent(2), kernel.tile_rows())) dims.swap(1, 2);
  for (std::int64_t i = 0; i < dims.slices(); ++i)
    launch_tiles(kernel, {dims.rows(0, i), dims.rows(1, i), dims.rows(2, i)}, {}, to);
}

void launch_matrices(KernelRef kernel, const std::array<Tensor, 3>& tensors, bool takes_passes, Launches& to) {
  MergedDims dims({tensors.data(), &tensors[1], &tensors[2]}, tensors[0].rank() - 2);
  dims.keep(1);
  const auto view = [&](std::size_t which, std::int64_t slice) {
    return dims.view(which, slice, tensors.at(which).extents().last(2), tensors.at(which).strides().last(2));
  };
  for (int pass = 0; pass < (takes_passes ? 3 : 1); ++pass) {
    for (std::int64_t i = 0; i < dims.slices(); ++i)
      launch_tiles(kernel, {view(0, i), view(1, i), view(2, i)}, takes_passes ? std::optional(pass) : std::nullopt, to);
  }
}

struct Quantize {
  class Reference;

  QuantizeProblem problem;
  Tensor x = absent(2);
  Tensor out = absent(2);
  Tensor scales = absent(2);  ///< With the dimensions of x.

  static Quantize describe(const QuantizeArguments& given) {
    const auto& [x, format, out, scales] = given;
    if (format > mx) refuse("quantize: {} is not a format", static_cast<int>(format));
    if (x.rank() < 2 || x.rank() == Tensor::max_rank)
      refuse("quantize: x has {} dimensions ({}), but must have 2 to 7", x.rank(), x.shape_text());
    const QuantizeProblem p{x.extent(-2), x.extent(-1), x.dtype(), out.dtype(), format, scales.size() == 0};
    p.check();
    check_extents("quantize", {"out", out}, {"x", x});
    check_type("quantize", {"scales", scales}, p.scale_type());
    const Tensor full = full_scales(p, x, scales);
    if (full.size() > 0 || p.is_empty()) return {p, x, out, full};
    // The scale that an empty batch shares is that of one empty matrix.
    return describe({as_empty_matrices(x), format, as_empty_matrices(out), scales});
  }

  static Plans<QuantizePlan> plans(const QuantizeProblem& p, const Target& /*target*/, Search search) {
    if (p.format != row) return ruled_plans<QuantizePlan>(search, {p.width()}, {p.width()});
    const std::int64_t cols = std::clamp<std::int64_t>(next_power_of_two(p.cols), 128, 16384);
    return ruled_plans<QuantizePlan>(search, {cols, p.cols > cols}, {4096, true});
  }

  void enqueue(const QuantizePlan& plan, Launches& to) const {
    constexpr std::string_view header = "quantize/kernel.cuh";
    const QuantizeProblem& p = problem;
    const std::string_view from = device_name_of(p.dtype);
    const std::string_view into = device_name_of(p.out);
    if (p.height() != 1) {
      const KernelRef kernel = p.takes_passes()
                                   ? to.kernel(header, "quantize_in_passes<{}, {}, {}>", from, into, p.format == column)
                                   : to.kernel(header, "quantize_blocks<{}, {}>", from, into);
      const bool flips = p.format != column && std::abs(x.stride(-2)) < std::abs(x.stride(-1));
      return launch_matrices(
          kernel,
          flips ? std::array{x.transposed(), out.transposed(), scales.transposed()} : std::array{x, out, scales},
          p.takes_passes(), to);
    }
    const KernelRef kernel =
        to.kernel(header, "quantize_rows<{}, {}, {}, {}, {}, {}>", from, into, device_name_of(p.scale_type()),
                  std::max<std::int64_t>(4096 / plan.cols, 1), plan.cols, plan.loops);
    const std::int64_t whole = p.format == row ? 0 : x.extent(-1) / p.width();
    const std::int64_t first = whole * p.width();
    if (whole > 0)
      launch_rows(kernel, as_blocks(x, whole, p.width()), as_blocks(out, whole, p.width()), as_blocks(scales, whole, 1),
                  to);
    launch_rows(kernel, x.slice(-1, first, x.extent(-1)), out.slice(-1, first, x.extent(-1)),
                scales.slice(-1, whole, scales.extent(-1)), to);
  }
};

class Quantize::Reference : public SampleCall {
 public:
  Reference(const QuantizeProblem& problem, StreamRef stream) : SampleCall(stream), p_(problem) {}

  void with_arguments(const auto& f) const {
    f(QuantizeArguments{x_.tensor(), p_.format, out_.tensor(), scales_.tensor()});
  }

  /// No value may be cut off, and each is within half a step of the coarsest that its type has there.
  [[nodiscard]] double error(bool /*thorough*/) const {
    return worst_of_rows(p_.rows, p_.cols, [&](std::int64_t row) {
      double worst = 0;
      for (std::int64_t col = 0; col < p_.cols; ++col) {
        const double scale = scales_(p_.height() == 0 ? 0 : row / p_.height(), p_.width() == 0 ? 0 : col / p_.width());
        worst = worse(worst, quantized_error(out_(row, col), scale, x_(row, col), 0, p_.out));
      }
      return worst;
    });
  }

 private:
  QuantizeProblem p_;
  const SampleRows& x_ = input(p_.dtype, p_.rows, p_.cols);
  const SampleRows& out_ = output(p_.out, p_.rows, p_.cols);
  const SampleRows& scales_ = output(p_.scale_type(), p_.scale_extents()[0], p_.scale_extents()[1]);
};

}  // namespace

Problem parse_quantize(const Fields::Values& values) { return parse<Quantize>(values); }

}  // namespace ops

void quantize(StreamRef stream, const Tensor& x, ScaleFormat format, const Tensor& out, const Tensor& scales) {
  ops::run<ops::Quantize>(stream, ops::QuantizeArguments{x, format, out, scales});
}

Problem quantize_problem(const Tensor& x, ScaleFormat format, const Tensor& out, const Tensor& scales) {
  return ops::problem_of<ops::Quantize>(ops::QuantizeArguments{x, format, out, scales});
}

}  // namespace tilemint

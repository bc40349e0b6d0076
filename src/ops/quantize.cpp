#include "ops/quantize.hpp"

#include <algorithm>
#include <cmath>

#include "base/integers.hpp"
#include "base/profiler.hpp"
#include "base/tensor/dtype.hpp"
#include "driver/device_fault.hpp"
#include "ops/checks.hpp"
#include "ops/fixed_problem.hpp"
#include "ops/folded.hpp"
#include "ops/sample_rows.hpp"
#include "ops/user_code.hpp"
#include "runtime/launch.hpp"
#include "tilemint/quantize.hpp"

namespace tilemint {
namespace ops {
namespace {

using enum ScaleFormat;
using Sizes = std::array<std::int64_t, Tensor::max_rank>;

constexpr std::array format_names{"tensor", "row", "column", "1x128", "128x128", "mx"};

struct QuantizeProblem {
  std::int64_t rows;
  std::int64_t cols;
  DType dtype;
  DType out;
  ScaleFormat format;
  std::array<std::uint8_t, 5> padding{};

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

  [[nodiscard]] std::string line() const {
    return fmt::format("quantize rows={} cols={} dtype={} out={} format={}", rows, cols, name_of(dtype), name_of(out),
                       format_name());
  }

  [[nodiscard]] std::string kernel_name() const {
    const std::string types = fmt::format("{}, {}", device_name_of(dtype), device_name_of(out));
    if (takes_passes()) return fmt::format("quantize_in_passes<{}, {}>", types, format == column);
    if (format == block_128x128) return fmt::format("quantize_squares<{}>", types);
    const std::int64_t wide = format != row ? width() : std::clamp<std::int64_t>(next_power_of_two(cols), 128, 16384);
    return fmt::format("quantize_rows<{}, {}, {}, {}, {}>", types, device_name_of(scale_type()),
                       std::max<std::int64_t>(4096 / wide, 1), wide, format == row && cols > wide);
  }

  [[nodiscard]] std::vector<Kernel> kernels(const Target& /*target*/) const {
    return {built_in_kernel("#include \"quantize/kernel.cuh\"\n", kernel_name())};
  }
  [[nodiscard]] static std::size_t scratch_bytes(const Target& /*target*/) { return 0; }
  [[nodiscard]] Trial run(StreamRef stream) const;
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
void launch_tiles(const runtime::Loaded& kernel, StreamRef stream, const std::array<Tensor, 3>& views, int pass = 0) {
  const std::array<Argument, 4> all{views[0], views[1], views[2], pass};
  const auto arguments = std::span(all).first(kernel.description.parameter_count);
  const Tensor& covered = views[arguments.size() == 4 && pass == 0 ? 2 : 0];
  const std::int64_t tile_cols = kernel.description.tile_cols;
  const std::int64_t across =
      kernel.description.tile_rows == 1 ? 1 : ceil_div(std::max(covered.extent(2), tile_cols), tile_cols);
  const std::int64_t tiles = covered.extent(0) * ceil_div(covered.extent(1), kernel.description.tile_rows) * across;
  if (tiles > INT32_MAX) refuse("quantize: x has too many rows for its strides");
  if (tiles > 0) runtime::launch(kernel, stream, arguments, runtime::shape_with(kernel, stream, tiles));
}

/// A scale for each row of x.
void launch_rows(const runtime::Loaded& kernel, StreamRef stream, const Tensor& x, const Tensor& out,
                 const Tensor& scales) {
  if (scales.size() == 0) return;
  Folded folded({&x, &out, &scales}, x.rank() - 1);
  folded.keep(2);
  if (folded.rank() > 1 && folded.extent(1) < std::min<std::int64_t>(folded.extent(2), kernel.description.tile_rows))
    folded.swap(1, 2);
  for (std::int64_t i = 0; i < folded.launches(); ++i)
    launch_tiles(kernel, stream, {folded.view(0, i), folded.view(1, i), folded.view(2, i)});
}

void launch_matrices(const runtime::Loaded& kernel, StreamRef stream, const std::array<Tensor, 3>& tensors,
                     int passes) {
  Folded folded({tensors.data(), &tensors[1], &tensors[2]}, tensors[0].rank() - 2);
  folded.keep(1);
  const auto view = [&](std::size_t which, std::int64_t launch) {
    const Tensor& whole = tensors.at(which);
    return Tensor(folded.view(which, launch).data(), whole.dtype(),
                  {folded.extent(1), whole.extent(-2), whole.extent(-1)},
                  {folded.stride(which, 1), whole.stride(-2), whole.stride(-1)});
  };
  for (int pass = 0; pass < passes; ++pass) {
    for (std::int64_t i = 0; i < folded.launches(); ++i)
      launch_tiles(kernel, stream, {view(0, i), view(1, i), view(2, i)}, pass);
  }
}

Trial QuantizeProblem::run(StreamRef stream) const {
  const SampleRows x(stream, dtype, rows, cols, true, 1);
  const auto [down, across] = scale_extents();
  SampleRows values(stream, out, rows, cols, true);
  SampleRows scales(stream, scale_type(), down, across, true);
  // No value may be cut off, and each is within half a step of the coarsest that its type has there.
  const auto error_in = [&](std::int64_t row) {
    double worst = 0;
    for (std::int64_t col = 0; col < cols; ++col) {
      const double scale = scales(height() == 0 ? 0 : row / height(), width() == 0 ? 0 : col / width());
      const double exact = x(row, col) / scale;
      const double step = out == DType::i8     ? 1
                          : out == DType::e4m3 ? std::max(std::abs(exact) / 8, 0x1p-9)
                                               : std::max(std::abs(exact) / 4, 0x1p-16);
      worst = worse(worst, std::abs(values(row, col) - exact) / (step / 2 + std::abs(exact) * 0x1p-22));
    }
    return worst;
  };
  Trial trial = try_calls(
      stream, [&] { quantize(stream, x.tensor(), format, values.tensor(), scales.tensor()); },
      [&] {
        values.download();
        scales.download();
        return worst_of_rows(rows, cols, error_in);
      });
  trial.bytes = bytes_of(x.tensor()) + bytes_of(values.tensor()) + bytes_of(scales.tensor());
  return trial;
}

}  // namespace

Problem parse_quantize(const Fields& fields) {
  fields.allow({"rows", "cols", "dtype", "out", "format"});
  const QuantizeProblem problem{
      fields.count("rows", 1), fields.count("cols"), parse_dtype(fields.text("dtype")), fields.type("out", DType::e4m3),
      static_cast<ScaleFormat>(fields.choice("format", {format_names.begin(), format_names.end()}))};
  problem.check();
  return fixed_problem(problem);
}

}  // namespace ops

void quantize(StreamRef stream, const Tensor& x, ScaleFormat format, const Tensor& out, const Tensor& scales) {
  using namespace ops;
  const ProfilerRange range("quantize");
  if (format > mx) refuse("quantize: {} is not a format", static_cast<int>(format));
  if (x.rank() < 2 || x.rank() == Tensor::max_rank)
    refuse("quantize: x has {} dimensions ({}), but must have 2 to 7", x.rank(), x.shape_text());
  const QuantizeProblem p{x.extent(-2), x.extent(-1), x.dtype(), out.dtype(), format};
  p.check();
  check_extents("quantize", {"out", out}, {"x", x});
  check_type("quantize", {"scales", scales}, p.scale_type());
  const Tensor full = full_scales(p, x, scales);
  if (scales.size() == 0) return;
  // The scale that an empty batch shares is that of one empty matrix.
  if (full.size() == 0) return quantize(stream, as_empty_matrices(x), format, as_empty_matrices(out), scales);
  const driver::CallScope scope(stream.device());
  check_memory("quantize", stream, std::array<Named, 3>{{{"out", out}, {"scales", scales}, {"x", x}}}, 2);
  const runtime::Loaded& kernel = *loaded_kernels(p, stream)[0];
  if (p.height() != 1) {
    const bool flips = format != column && std::abs(x.stride(-2)) < std::abs(x.stride(-1));
    return launch_matrices(
        kernel, stream,
        flips ? std::array{x.transposed(), out.transposed(), full.transposed()} : std::array{x, out, full},
        p.takes_passes() ? 3 : 1);
  }
  const std::int64_t whole = format == row ? 0 : p.cols / p.width();
  const std::int64_t first = whole * p.width();
  if (whole > 0) {
    launch_rows(kernel, stream, as_blocks(x, whole, p.width()), as_blocks(out, whole, p.width()),
                as_blocks(full, whole, 1));
  }
  launch_rows(kernel, stream, x.slice(-1, first, p.cols), out.slice(-1, first, p.cols),
              full.slice(-1, whole, full.extent(-1)));
}

}  // namespace tilemint

#include "ops/map.hpp"

#include <algorithm>

#include "base/access.hpp"
#include "base/integers.hpp"
#include "base/profiler.hpp"
#include "base/tensor/dtype.hpp"
#include "base/text.hpp"
#include "driver/device_fault.hpp"
#include "ops/checks.hpp"
#include "ops/code_shape.hpp"
#include "ops/fixed_problem.hpp"
#include "ops/folded.hpp"
#include "ops/map_probe.hpp"
#include "runtime/launch.hpp"
#include "tilemint/map.hpp"

namespace tilemint {
namespace ops {
namespace {

constexpr std::string_view map_call = "map";

struct MapProblem {
  std::int64_t batch = 1;
  std::int64_t rows = 1;
  std::int64_t cols = 0;
  CodeShape operands;
  DType out{};
  bool crosswise = false;  ///< An operand is contiguous down the output's columns.
  bool deep = false;       ///< The batch has more than one dimension.
  std::array<std::uint8_t, 5> padding{};

  [[nodiscard]] int rank() const { return deep ? 5 : batch > 1 || rows > 1 ? 3 : 1; }

  /// A thread moves 32 bytes of the narrowest tensor. A crosswise tile gives a warp whole sectors in both directions.
  [[nodiscard]] std::pair<std::int64_t, std::int64_t> tile() const {
    std::size_t narrowest = size_of(out);
    for (std::size_t i = 0; i < operands.count(); ++i) {
      if (operands.is_tensor[i]) narrowest = std::min(narrowest, size_of(operands.types[i]));
    }
    const auto elements = static_cast<std::int64_t>(8192 / std::max<std::size_t>(narrowest, 2));
    if (crosswise) return {256, elements / 256};
    if (rank() == 1 || cols % elements == 0 || cols > 4 * elements) return {1, elements};
    const std::int64_t width = cols <= 12 ? 4 : cols <= 160 ? 32 : 256;
    return {std::min<std::int64_t>(elements / width, 512), width};
  }

  [[nodiscard]] std::string line() const {
    return fmt::format("map{}{} cols={} dtype={}{}{} expression={}{}",
                       batch == 1 ? "" : fmt::format(" batch={}", batch),
                       rows == 1 ? "" : fmt::format(" rows={}", rows), cols, name_of(out), deep ? " batch_dims=3" : "",
                       crosswise ? " crosswise=1" : "", escape(operands.code->expressions[0]), operands.fields());
  }

  [[nodiscard]] std::vector<Kernel> kernels(const Target& /*target*/) const {
    if (batch == 0 || rows == 0 || cols == 0) return {};
    const auto [height, width] = tile();
    const std::string probe = probe_source(operands, out);
    return {built_in_kernel("#include \"map/kernel.cuh\"\n" +
                                operands.rule_source({}, "expression", operands.code->expressions[0], probe,
                                                     probe.empty() ? "" : "using Probe = ::tilemint_probe;\n"),
                            fmt::format("map_elements<UserRule, {}, {}, {}, {}{}>", device_name_of(out), rank(), height,
                                        width, operands.arguments(rank())),
                            operands.code)};
  }

  static std::size_t scratch_bytes(const Target& /*target*/) { return 0; }
  static Trial run(StreamRef /*stream*/) { refuse_without_reference(); }
};

Tensor broadcast(std::string_view name, const Tensor& tensor, const Tensor& out) {
  std::array<std::int64_t, Tensor::max_rank> strides{};
  for (int back = 1; back <= tensor.rank(); ++back) {
    if (back > out.rank() || (tensor.extent(-back) != 1 && tensor.extent(-back) != out.extent(-back)))
      refuse("map: {} is {}, which does not broadcast to out, {}", name, tensor.shape_text(), out.shape_text());
    if (tensor.extent(-back) != 1) strides[out.rank() - back] = tensor.stride(-back);
  }
  return {tensor.data(), tensor.dtype(), out.extents(),
          std::span<const std::int64_t>(strides.data(), out.extents().size())};
}

/// Makes the dimension along which an operand is contiguous, if it is not the output's, the rows.
bool turn_crosswise(Folded& folded, std::size_t operands) {
  for (std::size_t i = 1; i <= operands && folded.extent(1) >= 8; ++i) {
    for (int back = 2; back <= folded.rank() && std::abs(folded.stride(i, 1)) > 1; ++back) {
      if (folded.stride(i, back) != 1 || folded.extent(back) < 32) continue;
      folded.swap(2, back);
      return true;
    }
  }
  return false;
}

/// Makes the longest dimension the rows, if the present ones would leave most of a tile empty.
void fill_tiles(Folded& folded, std::int64_t tile_rows) {
  int longest = 2;
  for (int back = 3; back <= folded.rank(); ++back) {
    if (folded.extent(back) > folded.extent(longest)) longest = back;
  }
  if (longest != 2 && 4 * folded.extent(2) <= tile_rows) folded.swap(2, longest);
}

/// The kernel tells by the type of its second parameter. See Narrowed in kernels_templates/map/kernel.cuh.
void check_not_narrowed(const tile::abi::Description& kernel, DType out) {
  const tile::abi::Type narrowed = kernel.parameters[1].type;
  if (narrowed == tile::abi::Type::boolean) return;
  refuse("map: the expression gives {}, which a result of {} cannot hold; choose the result's type with out_dtype",
         narrowed == tile::abi::Type::f32 ? "a float" : "a wider integer", name_of(out));
}

}  // namespace

Problem parse_map(const Fields& fields) {
  fields.allow({"cols", "rows", "batch", "dtype", "out", "expression", "extras", "definitions", "link", "batch_dims",
                "crosswise"});
  const DType dtype = parse_dtype(fields.text("dtype"));
  const DType out = fields.type("out", dtype);
  const Expression expression(unescape(fields.text("expression")), CodeShape::names_in(fields),
                              read_code_options(fields));
  const MapProblem problem{
      fields.count("batch", 1),
      fields.count("rows", 1),
      fields.count("cols"),
      CodeShape::read(fields, state_of(expression), out == DType::f64 || dtype == DType::f64, dtype),
      out,
      fields.flag("crosswise"),
      fields.choice("batch_dims", {"1", "3"}) == 1};
  (void)device_name_of(out);
  check_size(map_call, problem.rows, problem.cols);
  check_size(map_call, problem.batch, problem.rows * problem.cols);
  return fixed_problem(problem);
}

}  // namespace ops

Expression::Expression(std::string_view text, const std::vector<std::string>& names, const CodeOptions& options) {
  if (trim(text).empty()) refuse("an Expression is empty");
  state_ = &ops::intern({{std::string(text)}, names, options}, "an Expression", {});
}

void map(StreamRef stream, const Expression& expression, std::span<const Argument> operands, const Tensor& out,
         const MapOptions& options) {
  using namespace ops;
  const ProfilerRange range("map");
  if (out.dtype() > DType::boolean) refuse("map: out cannot be of type {}", name_of(out.dtype()));
  MapProblem problem{.operands = CodeShape::of(map_call, state_of(expression), operands, {}, out.dtype(), true),
                     .out = out.dtype()};
  std::array<std::optional<Tensor>, 1 + max_extras> tensors{out};
  std::array<const Tensor*, 1 + max_extras> pointers{&out};
  std::array<Named, 1 + max_extras> named{{{"out", out}}};
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (!problem.operands.is_tensor[i]) continue;
    const std::string& name = state_of(expression).extra_names[i];
    pointers[i + 1] = &tensors[i + 1].emplace(broadcast(name, *std::get<const Tensor*>(operands[i].value), out));
    named[i + 1] = {name, tensors[i + 1]};
  }
  if (out.size() == 0) return;
  const driver::CallScope scope(stream.device());
  check_memory(map_call, stream, named, 1, InPlace::allowed);

  Folded folded(pointers, out.rank());
  problem.crosswise = turn_crosswise(folded, operands.size());
  problem.deep = folded.rank() > 3;
  problem.cols = folded.extent(1);
  problem.rows = folded.extent(2);
  if (!problem.crosswise) fill_tiles(folded, problem.tile().first);
  folded.keep(problem.deep ? 5 : folded.rank() > 1 ? 3 : 1, 2);
  problem.rows = folded.extent(2);
  problem.batch = folded.extent(3) * folded.extent(4) * folded.extent(5);
  const runtime::Loaded& kernel = *loaded_kernels(problem, stream)[0];
  if (options.refuse_narrowing) check_not_narrowed(kernel.description, out.dtype());
  const auto [height, width] = problem.tile();
  const std::int64_t tiles = problem.batch * ceil_div(problem.rows, height) * ceil_div(problem.cols, width);
  if (tiles > INT32_MAX) refuse("map: out, {}, is too large for its strides; map it in parts", out.shape_text());

  std::array<Argument, 2 + max_extras> arguments{};
  std::ranges::copy(operands, arguments.begin() + 2);
  std::array<std::optional<Tensor>, 1 + max_extras> views;
  for (std::int64_t launch = 0; launch < folded.launches(); ++launch) {
    for (std::size_t i = 0; i <= operands.size(); ++i) {
      if (tensors[i]) arguments[i == 0 ? 0 : i + 1] = views[i].emplace(folded.view(i, launch, false));
    }
    runtime::launch(kernel, stream, std::span(arguments).first(2 + operands.size()),
                    runtime::shape_with(kernel, stream, tiles));
  }
}

}  // namespace tilemint

#include "ops/map/arguments.hpp"
#include "ops/map/probe.hpp"

namespace tilemint {
namespace ops {
namespace {

struct MapPlan {
  std::int64_t rows;
  std::int64_t cols;

  [[nodiscard]] std::string name() const { return fmt::format("tile={}x{}", rows, cols); }
  bool operator==(const MapPlan&) const = default;
};

struct MapProblem {
  std::int64_t batch = 1;
  std::int64_t rows = 1;
  std::int64_t cols = 0;
  Extras operands;
  DType out{};
  bool crosswise = false;  ///< An operand is contiguous down the output's columns.
  bool deep = false;       ///< The batch has more than one dimension.
  std::array<std::uint8_t, 5> padding{};

  [[nodiscard]] int rank() const { return deep ? 5 : batch > 1 || rows > 1 ? 3 : 1; }

  static std::string_view name() { return "map"; }
  static bool has_user_code() { return true; }
  [[nodiscard]] bool is_empty() const { return batch == 0 || rows == 0 || cols == 0; }

  void fields(Fields& line) {
    line.optional("batch", batch, 1);
    line.optional("rows", rows, 1);
    line.required("cols", cols);
    DType dtype = out;  // a printed line gives each operand's own
    line.required("dtype", dtype);
    line.optional("out", out, dtype);
    line.choice("batch_dims", deep, {"1", "3"});
    line.optional("crosswise", crosswise, false);
    operands.code_fields(line, {"expression"}, intern_expression);
    operands.extras_field(line, {out == DType::f64 || dtype == DType::f64 ? DType::f64 : DType::f32, DType::i64,
                                 Spread::matrix, dtype, false, true});
  }

  void check() const {
    if (operands.code == nullptr) refuse("the field expression is missing");
    check_size(name(), rows, cols);
    check_size(name(), batch, rows * cols);
  }

  /// The elements of a tile: a thread moves 32 bytes of the narrowest tensor.
  [[nodiscard]] std::int64_t tile_size() const {
    std::size_t narrowest = size_of(out);
    for (const Operand& operand : operands.list) {
      if (operand.is_tensor()) narrowest = std::min(narrowest, size_of(operand.dtype));
    }
    return static_cast<std::int64_t>(8192 / std::max<std::size_t>(narrowest, 2));
  }
  [[nodiscard]] MapPlan tile_of_width(std::int64_t width) const {
    return {std::min<std::int64_t>(tile_size() / width, 512), width};
  }

  /// A crosswise tile gives a warp whole sectors in both directions.
  [[nodiscard]] MapPlan usual_tile() const {
    if (crosswise) return tile_of_width(tile_size() / 256);
    if (rank() == 1 || cols % tile_size() == 0 || cols > 4 * tile_size()) return {1, tile_size()};
    return tile_of_width(cols <= 12 ? 4 : cols <= 160 ? 32 : 256);
  }
};

/// Makes the dimension along which an operand is contiguous, if it is not the output's, the rows.
bool turn_crosswise(MergedDims& dims, std::size_t operands) {
  for (std::size_t i = 1; i <= operands && dims.extent(1) >= 8; ++i) {
    for (int back = 2; back <= dims.rank() && std::abs(dims.stride(i, 1)) > 1; ++back) {
      if (dims.stride(i, back) != 1 || dims.extent(back) < 32) continue;
      dims.swap(2, back);
      return true;
    }
  }
  return false;
}

/// Makes the longest dimension the rows, if the present ones would leave most of a tile empty.
void fill_tiles(MergedDims& dims, std::int64_t tile_rows) {
  int longest = 2;
  for (int back = 3; back <= dims.rank(); ++back) {
    if (dims.extent(back) > dims.extent(longest)) longest = back;
  }
  if (longest != 2 && 4 * dims.extent(2) <= tile_rows) dims.swap(2, longest);
}

/// The kernel tells by the type of its second parameter. See Narrowed in kernels_templates/map/kernel.cuh.
void check_not_narrowed(const tile::abi::Description& kernel, DType out) {
  const tile::abi::Type narrowed = kernel.parameters[1].type;
  if (narrowed == tile::abi::Type::boolean) return;
  refuse("map: the expression gives {}, which a result of {} cannot hold; choose the result's type with out_dtype",
         narrowed == tile::abi::Type::f32 ? "a float" : "a wider integer", name_of(out));
}

/// As ElementIndex in the kernel.
void add_index(ArgumentList& arguments, const Tensor& indices) {
  arguments.add(reinterpret_cast<std::intptr_t>(indices.data()) - reinterpret_cast<std::intptr_t>(placeholder()));
  for (int back = 1; back <= 5; ++back) arguments.add(back <= indices.rank() ? indices.stride(-back) : 0);
  for (int back = 3; back <= 4; ++back) arguments.add(extent_from_end(indices, back));
}

struct Map {
  class Reference;

  MapProblem problem;
  const MapArguments* given = nullptr;
  std::shared_ptr<Tensor> indices;  ///< Bytes that lie as far from placeholder() as each element's index says.
  MergedDims dims;                  ///< Of out, each operand that is a tensor, and those.

  explicit Map(const MapProblem& problem) : problem(problem) {}

  static Map describe(const MapArguments& given) {
    const auto& [expression, operands, out, options] = given;
    Map call(
        {.operands = Extras::of("map", &state_of(expression), operands, {.tensors = Spread::matrix, .takes_fp8 = true}),
         .out = out.dtype()});
    MapProblem& p = call.problem;
    p.operands.narrow_reals("map", operands, {}, out.dtype());
    p.check();
    std::array<const Tensor*, 2 + max_extras> tensors{&out};
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (!p.operands.list[i].is_tensor()) continue;
      const Tensor& tensor = *(tensors[i + 1] = std::get<const Tensor*>(operands[i].value));
      for (int back = 1; back <= tensor.rank(); ++back) {
        if (back > out.rank() || (tensor.extent(-back) != 1 && tensor.extent(-back) != out.extent(-back)))
          refuse("map: {} is {}, which does not broadcast to out, {}", p.operands.name(i), tensor.shape_text(),
                 out.shape_text());
      }
    }
    if (out.size() == 0) return call;

    call.given = &given;
    if (uses_index(p.operands))
      tensors.back() = (call.indices = std::make_shared<Tensor>(placeholder(), DType::u8, out.extents())).get();
    MergedDims& dims = call.dims = MergedDims(tensors, out.extents(), 0, MergedDims::as_in_memory);
    p.crosswise = turn_crosswise(dims, operands.size());
    p.deep = dims.rank() > 3;
    p.cols = dims.extent(1);
    p.rows = dims.extent(2);
    if (!p.crosswise) fill_tiles(dims, p.usual_tile().rows);
    dims.keep(p.deep ? 5 : dims.rank() > 1 ? 3 : 1, 2);
    p.rows = dims.extent(2);
    p.batch = dims.extent(3) * dims.extent(4) * dims.extent(5);
    return call;
  }

  static Plans<MapPlan> plans(const MapProblem& p, const Target& /*target*/, Search search) {
    if (p.deep && search.kind == Search::wide) return {};  // its line does not tell its batch dimensions
    if (p.rank() == 1 || p.crosswise) return ruled_plans(search, p.usual_tile(), p.usual_tile());
    return ruled_plans(search, p.usual_tile(), p.tile_of_width(256),
                       {p.tile_of_width(p.tile_size()), p.tile_of_width(32), p.tile_of_width(4)});
  }

  void enqueue(const MapPlan& tile, Launches& to) const {
    const MapProblem& p = problem;
    const bool has_index = uses_index(p.operands);
    const KernelRef kernel = to.kernel([&] {
      const std::string probe = probe_source(p.operands, p.out);
      return built_in_kernel(
          "map/kernel.cuh",
          fmt::format("map_elements<UserRule, {}, {}, {}, {}{}{}>", device_name_of(p.out), p.rank(), tile.rows,
                      tile.cols, has_index ? ", ElementIndex" : "", p.operands.parameter_types(p.rank())),
          {p.operands.rule_source(std::vector<std::string>(has_index ? 1 : 0, "long long index"), "expression",
                                  p.operands.expression(), probe,
                                  probe.empty() ? "" : "using Probe = ::tilemint_probe;\n"),
           p.operands.code});
    });
    if (to.is_dry()) return;
    if (given->options.refuse_narrowing) check_not_narrowed(kernel.loaded->description, p.out);
    const std::int64_t tiles = p.batch * ceil_div(p.rows, tile.rows) * ceil_div(p.cols, tile.cols);
    if (tiles > INT32_MAX)
      refuse("map: out, {}, is too large for its strides; map it in parts", given->out.shape_text());
    to.for_each(dims.slices(), [&](std::int64_t slice) {
      ArgumentList operands;
      if (has_index) add_index(operands, dims.view(1 + max_extras, slice));
      for (std::size_t i = 0; i < p.operands.count(); ++i)
        p.operands.list[i].is_tensor() ? operands.add(dims.view(i + 1, slice)) : operands.add(given->operands[i]);
      to.launch(kernel, Tiles{tiles}, {dims.view(0, slice), 0}, operands);
    });
  }
};

/// Only for the tuner, which compares plans with one another. The gaps between its rows keep them from merging.
class Map::Reference : public SampleCall {
 public:
  Reference(const MapProblem& problem, StreamRef stream) : SampleCall(stream), p_(problem) {
    for (std::size_t i = 0; i < p_.operands.count(); ++i) {
      const Operand& operand = p_.operands.list[i];
      add_extra(operand.dtype, operand.is_tensor() ? Dims({p_.batch, p_.rows, p_.cols}) : Dims());
    }
  }

  void with_arguments(const auto& f) const {
    const UserCode& code = *p_.operands.code;
    const std::int64_t pitch = out_.tensor().stride(0);
    const Tensor out(out_.tensor().data(), p_.out, {p_.batch, p_.rows, p_.cols}, {(p_.rows + 1) * pitch, pitch, 1});
    f(MapArguments{Expression(code.expressions[0], code.extra_names, code.options), extras(), out, {}});
  }
  static double error(bool /*thorough*/) { return 0; }

 private:
  MapProblem p_;
  const SampleRows& out_ = output(p_.out, p_.batch*(p_.rows + 1), p_.cols + 1);
};

}  // namespace

Problem parse_map(const Fields::Values& values) { return parse<Map>(values); }

}  // namespace ops

void map(StreamRef stream, const Expression& expression, std::span<const Argument> operands, const Tensor& out,
         const MapOptions& options) {
  ops::run<ops::Map>(stream, ops::MapArguments{expression, operands, out, options});
}

Problem map_problem(const Expression& expression, std::span<const Argument> operands, const Tensor& out,
                    const MapOptions& options) {
  return ops::problem_of<ops::Map>(ops::MapArguments{expression, operands, out, options});
}

}  // namespace tilemint

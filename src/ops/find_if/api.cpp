#include "dispatch/operation.hpp"
#include "ops/find_if/arguments.hpp"

namespace tilemint {
namespace ops {
namespace {

struct FindProblem {
  std::int64_t cols = 0;
  Extras predicate;
  DType dtype{};
  bool aligned = true;
  std::array<std::uint8_t, 6> padding{};

  static std::string_view name() { return "find_if"; }
  static bool is_empty() { return false; }
  static bool has_user_code() { return true; }

  void fields(Fields& line) {
    line.required("cols", cols);
    line.required("dtype", dtype);
    aligned_field(line, aligned, 1, cols, dtype);
    predicate.code_fields(line, {"predicate"}, intern_expression);
    predicate.extras_field(line, {dtype == DType::f64 ? DType::f64 : DType::f32});
  }

  void check() const {
    if (predicate.code == nullptr) refuse("the field predicate is missing");
    check_number_type(name(), "x", dtype);
    check_size(name(), 1, cols);
    for (const std::string& extra : predicate.code->extra_names) {
      if (extra == "x" || extra == "index")
        refuse("find_if: an extra cannot be called {}: the predicate has that name already", extra);
    }
  }
};

struct Find {
  FindProblem problem;
  Tensor x = absent(1);
  Tensor out = absent(1);
  std::span<const Argument> extras{};

  static Find describe(const FindIfArguments& given) {
    const auto& [x, predicate, out, options] = given;
    const std::string_view call = FindProblem::name();
    check_rank(call, {"x", x}, 1, "[elements]");
    check_type(call, {"out", out}, DType::i64);
    if (out.size() != 1) refuse("find_if: out is {}, but must have one element", out.shape_text());
    FindProblem p{x.size(), Extras::of(call, &state_of(predicate), options.extras, {}), x.dtype(),
                  MergedDims({&x}, 0).has_aligned_rows(0)};
    // The index is far below 2^53, so to a number it is no more than an i32.
    const bool sees_index = p.predicate.expression().find("index") != std::string::npos;
    p.predicate.narrow_reals(call, options.extras, {x.dtype(), sees_index ? DType::i32 : x.dtype()}, DType::boolean);
    p.check();
    return {p, x, out, options.extras};
  }

  void enqueue(OnlyPlan /*plan*/, Launches& to) const {
    constexpr std::string_view header = "search/find_if.cuh";
    const FindProblem& p = problem;
    if (p.cols == 0) return to.clear(out);
    to.launch(to.kernel(header, "set_value<Index>"), Grid{1, 1}, {out, p.cols});
    const KernelRef search = to.main_kernel([&] {
      const std::string element = fmt::format("{} x", widened_name_of(p.dtype));
      return built_in_kernel(
          header,
          fmt::format("find_if<UserRule, {}, {}{}>", device_name_of(p.dtype), p.aligned, p.predicate.parameter_types()),
          {p.predicate.rule_source({element, "tile::i64 index"}, "predicate", p.predicate.expression()),
           p.predicate.code});
    });
    // All the blocks must run at once, or the later ones would start their sweep when the others had ended theirs.
    const std::int64_t blocks = std::min<std::int64_t>(ceil_div(p.cols, 1024), std::int64_t{4} * to.target().sm_count);
    to.launch(search, Grid{blocks, 256}, {x, out}, extras);
  }
};

}  // namespace

Problem parse_find_if(const Fields::Values& values) { return parse<Find>(values); }

}  // namespace ops

void find_if(StreamRef stream, const Tensor& x, const Expression& predicate, const Tensor& out,
             const FindOptions& options) {
  ops::run<ops::Find>(stream, ops::FindIfArguments{x, predicate, out, options});
}

Problem find_if_problem(const Tensor& x, const Expression& predicate, const Tensor& out, const FindOptions& options) {
  return ops::problem_of<ops::Find>(ops::FindIfArguments{x, predicate, out, options});
}

}  // namespace tilemint

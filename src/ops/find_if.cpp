#include <algorithm>

#include "base/access.hpp"
#include "base/integers.hpp"
#include "base/profiler.hpp"
#include "base/tensor/dtype.hpp"
#include "driver/device_fault.hpp"
#include "ops/checks.hpp"
#include "ops/code_shape.hpp"
#include "ops/fixed_problem.hpp"
#include "ops/folded.hpp"
#include "ops/plain_launch.hpp"
#include "ops/search.hpp"
#include "tilemint/search.hpp"

namespace tilemint {
namespace ops {
namespace {

constexpr std::string_view find_call = "find_if";

struct FindProblem {
  std::int64_t cols;
  CodeShape predicate;
  DType dtype;
  bool aligned;
  std::array<std::uint8_t, 6> padding{};

  void check() const {
    check_number_type(find_call, "x", dtype);
    check_size(find_call, 1, cols);
    for (const std::string& name : predicate.code->extra_names) {
      if (name == "x" || name == "index")
        refuse("find_if: an extra cannot be called {}: the predicate has that name already", name);
    }
  }

  [[nodiscard]] std::string line() const {
    return fmt::format("find_if cols={} dtype={}{} predicate={}{}", cols, name_of(dtype),
                       aligned_field(aligned, 1, cols, dtype), escape(predicate.code->expressions[0]),
                       predicate.fields());
  }

  [[nodiscard]] std::vector<Kernel> kernels(const Target& /*target*/) const {
    if (cols == 0) return {};
    const std::string rule = predicate.rule_source({fmt::format("{} x", widened_name_of(dtype)), "tile::i64 index"},
                                                   "predicate", predicate.code->expressions[0]);
    return {built_in_kernel(
                "#include \"search/find_if.cuh\"\n" + rule,
                fmt::format("find_if<UserRule, {}, {}{}>", device_name_of(dtype), aligned, predicate.arguments()),
                predicate.code),
            built_in_kernel("#include \"search/find_if.cuh\"\n", "set_value<Index>")};
  }

  static std::size_t scratch_bytes(const Target& /*target*/) { return 0; }
  static Trial run(StreamRef /*stream*/) { refuse_without_reference(); }
};

}  // namespace

Problem parse_find_if(const Fields& fields) {
  fields.allow({"cols", "dtype", "predicate", "extras", "definitions", "link", "unaligned"});
  const DType dtype = parse_dtype(fields.text("dtype"));
  const Expression predicate(unescape(fields.text("predicate")), CodeShape::names_in(fields),
                             read_code_options(fields));
  const FindProblem problem{fields.count("cols"), CodeShape::read(fields, state_of(predicate), dtype == DType::f64),
                            dtype, !fields.flag("unaligned")};
  problem.check();
  return fixed_problem(problem);
}

}  // namespace ops

void find_if(StreamRef stream, const Tensor& x, const Expression& predicate, const Tensor& out,
             const FindOptions& options) {
  using namespace ops;
  const ProfilerRange range("find_if");
  check_rank(find_call, {"x", x}, 1, "[elements]");
  check_type(find_call, {"out", out}, DType::i64);
  if (out.size() != 1) refuse("find_if: out is {}, but must have one element", out.shape_text());
  const UserCode& code = state_of(predicate);
  const bool sees_index = code.expressions[0].find("index") != std::string::npos;
  // The index is far below 2^53, so to a number it is no more than an i32.
  const CodeShape shape =
      CodeShape::of(find_call, code, options.extras, {x.dtype(), sees_index ? DType::i32 : x.dtype()}, DType::boolean);
  const FindProblem p{x.size(), shape, x.dtype(), Folded({&x}, 0).has_aligned_rows(0)};
  p.check();
  const driver::CallScope scope(stream.device());
  check_memory(find_call, stream, std::array<Named, 2>{{{"out", out}, {"x", x}}}, 1);
  const LoadedKernels kernels = loaded_kernels(p, stream);
  if (p.cols == 0) return fill_bytes(stream, out.data(), 1, &p.cols, sizeof p.cols);
  launch_plain(*kernels[1], stream, {1, 1}, {out, p.cols});
  // All the blocks must run at once, or the later ones would start their sweep when the others had ended theirs.
  const std::int64_t blocks =
      std::min<std::int64_t>(ceil_div(p.cols, 1024), std::int64_t{4} * stream.target().sm_count);
  launch_plain(*kernels[0], stream, {blocks, 256}, {x, out}, options.extras);
}

}  // namespace tilemint

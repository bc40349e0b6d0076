#include <cmath>

#include "ops/rope/arguments.hpp"
#include "ops/rope/rotation.hpp"

namespace tilemint {
namespace ops {
namespace {

struct RopeProblem {
  std::int64_t tokens = 0;  ///< Of the whole batch.
  std::int64_t heads = 0;
  std::int64_t dim = 0;
  Rotation rotation;
  DType dtype{};
  std::array<std::uint8_t, 7> padding{};

  static std::string_view name() { return "rope"; }
  [[nodiscard]] bool is_empty() const { return std::min({tokens, heads, dim}) == 0; }

  void fields(Fields& line) {
    line.required("tokens", tokens);
    line.required("heads", heads);
    line.required("dim", dim);
    line.required("dtype", dtype);
    rotation.fields(line, dim);
  }

  void check() const {
    Refusals wrong(name());
    wrong.unless(is_float(dtype) && dtype != DType::f64, "x is {}, but must be bf16, f16 or f32", name_of(dtype));
    wrong.unless(dim <= 4096, "the head size is {}, but must be at most 4096", dim);
    wrong.check([&] { rotation.check(name(), dim, is_empty()); });
    wrong.check([&] { check_rows(name(), 1, heads, tokens); });
    wrong.raise();
  }
};

float direction_of(const RopeOptions& options) { return options.inverse ? -1 : 1; }

struct Rope {
  class Reference;

  RopeProblem problem;
  const RopeArguments* given = nullptr;

  static RotaryTensors tensors_of(const RopeArguments& given) {
    return {given.x, given.out, given.cos, given.sin, given.options.positions};
  }

  static Rope describe(const RopeArguments& given) {
    const std::string_view call = RopeProblem::name();
    const Rotation rotation = tensors_of(given).describe(call, "x", given.options.interleaved);
    const Tensor x = by_head(given.x);
    const RopeProblem p{x.extent(0) * x.extent(2), x.extent(1), x.extent(3), rotation, x.dtype()};
    Refusals wrong(call);
    wrong.check([&] { p.check(); });
    wrong.check([&] { tensors_of(given).check(call, "x"); });
    wrong.raise();
    return {p, &given};
  }

  void enqueue(OnlyPlan /*plan*/, Launches& to) const {
    const Rotation& r = problem.rotation;
    const KernelRef kernel = to.kernel("rope/kernel.cuh", "rope<{}, {}, {}, {}, {}>", device_name_of(problem.dtype),
                                       device_name_of(r.tables), device_name_of(r.positions), r.interleaved, r.width());
    if (to.is_dry()) return;
    ArgumentList arguments;
    tensors_of(*given).add_arguments(arguments);
    arguments.add(unsqueezed(to.fault_word(), 1));
    arguments.add(direction_of(given->options));
    const std::int64_t down = ceil_div(problem.tokens * problem.heads, kernel.tile_rows());
    to.launch(kernel, Tiles{down * ceil_div(r.pairs, r.width())}, {}, arguments);
  }
};

class Rope::Reference : public SampleCall {
 public:
  Reference(const RopeProblem& problem, StreamRef stream) : SampleCall(stream), p_(problem) {
    positions_.assign([&](std::int64_t token) { return static_cast<double>(position_of(token)); }, p_.tokens);
  }

  void with_arguments(const auto& f) const {
    const auto heads = [&](const SampleRows& all) { return all.reshaped({p_.tokens, p_.heads, p_.dim}); };
    const auto table = [&](const SampleRows& all) { return all.reshaped({p_.tokens, r_.pairs}); };
    f(RopeArguments{heads(x_),
                    table(cos_),
                    table(sin_),
                    heads(out_),
                    {Tensor(positions_.data(), r_.positions, {p_.tokens}), r_.interleaved}});
  }

  [[nodiscard]] double error(bool /*thorough*/) const {
    if (out_.count_written() != out_.tensor().size()) return HUGE_VAL;
    return worst_error({p_.tokens, p_.heads, p_.dim}, 16384, [&](const Point& at) {
      const std::int64_t head = (at[0] * p_.heads + at[1]) * p_.dim;
      const std::int64_t angles = position_of(at[0]) * r_.pairs;
      if (at[2] >= 2 * r_.pairs) return out_(0, head + at[2]) == x_(0, head + at[2]) ? 0 : HUGE_VAL;
      const auto [wanted, terms] = r_.turned(
          at[2], [&](std::int64_t col) { return x_(0, head + col); },
          [&](std::int64_t pair) { return cos_(0, angles + pair); },
          [&](std::int64_t pair) { return sin_(0, angles + pair); });
      return error_of(out_(0, head + at[2]), wanted, 0x1p-23 * terms, p_.dtype);
    });
  }

 private:
  [[nodiscard]] std::int64_t position_of(std::int64_t token) const { return p_.tokens - 1 - token; }

  RopeProblem p_;
  Rotation r_ = p_.rotation;
  const SampleRows& x_ = input(p_.dtype, 1, p_.tokens* p_.heads* p_.dim);
  const SampleRows& cos_ = input(r_.tables, 1, p_.tokens* r_.pairs);
  const SampleRows& sin_ = input(r_.tables, 1, p_.tokens* r_.pairs);
  const SampleRows& out_ = output(p_.dtype, 1, p_.tokens* p_.heads* p_.dim);
  Sample positions_{stream, r_.positions, p_.tokens};
};

}  // namespace

Problem parse_rope(const Fields::Values& values) { return parse<Rope>(values); }

}  // namespace ops

void rope(StreamRef stream, const Tensor& x, const Tensor& cos, const Tensor& sin, const Tensor& out,
          const RopeOptions& options) {
  ops::run<ops::Rope>(stream, ops::RopeArguments{x, cos, sin, out, options});
}

Problem rope_problem(const Tensor& x, const Tensor& cos, const Tensor& sin, const Tensor& out,
                     const RopeOptions& options) {
  return ops::problem_of<ops::Rope>(ops::RopeArguments{x, cos, sin, out, options});
}

}  // namespace tilemint

#include <cmath>

#include "ops/attention/sequences.hpp"
#include "ops/rope/arguments.hpp"

namespace tilemint {
namespace ops {
namespace {

struct RopeProblem {
  std::int64_t tokens = 0;  ///< Of the whole batch.
  std::int64_t heads = 0;
  std::int64_t dim = 0;
  std::int64_t pairs = 0;
  DType dtype{};
  DType tables = DType::f32;
  DType positions = DType::i64;  ///< Also where there are none.
  bool interleaved = false;
  std::array<std::uint8_t, 4> padding{};

  static std::string_view name() { return "rope"; }
  [[nodiscard]] bool is_empty() const { return std::min({tokens, heads, dim}) == 0; }

  void fields(Fields& line) {
    line.required("tokens", tokens);
    line.required("heads", heads);
    line.required("dim", dim);
    line.required("dtype", dtype);
    line.optional("pairs", pairs, dim / 2);
    line.optional("tables", tables, DType::f32);
    line.optional("positions", positions, DType::i64);
    line.optional("interleaved", interleaved, false);
  }

  void check() const {
    Refusals wrong(name());
    for (const auto& [tensor, type] : {std::pair("x", dtype), std::pair("cos", tables)})
      wrong.unless(is_float(type) && type != DType::f64, "{} is {}, but must be bf16, f16 or f32", tensor,
                   name_of(type));
    wrong.check([&] { check_index_type(name(), "positions", positions, 0); });
    wrong.unless(dim <= 4096, "the head size is {}, but must be at most 4096", dim);
    wrong.unless(pairs > 0 || is_empty(), "cos and sin have no columns, but must have one for each pair that turns");
    wrong.unless(pairs <= dim / 2,
                 "cos and sin have {} columns, one for each pair, but a head of {} has only {} pairs; of tables that "
                 "hold each angle twice, give one half",
                 pairs, dim, dim / 2);
    wrong.check([&] { check_rows(name(), 1, heads, tokens); });
    wrong.raise();
  }
};

struct Rope {
  class Reference;

  RopeProblem problem;
  const RopeArguments* given = nullptr;

  /// `tensor` must be [tokens] or [batch, tokens] before its last `trailing` dimensions.
  static void check_per_token(const Named& tensor, int trailing, std::int64_t batch, std::int64_t tokens) {
    const int rank = tensor.tensor->rank() - trailing;
    const std::int64_t own_batch = extent_from_end(*tensor.tensor, trailing + 2);
    if (rank >= 1 && rank <= 2 && tensor.tensor->extent(rank - 1) == tokens && (own_batch == 1 || own_batch == batch))
      return;
    const std::string_view rest = trailing > 0 ? ", pairs" : "";
    refuse("rope: {0} is {1}, but {2}must be [tokens{3}] or [batch, tokens{3}], with a batch of {4} and {5} tokens",
           tensor.name, tensor.tensor->shape_text(), trailing > 0 ? "without positions it " : "", rest, batch, tokens);
  }

  static Rope describe(const RopeArguments& given) {
    const Tensor& x = given.x;
    const Tensor& cos = given.cos;
    const RopeOptions& options = given.options;
    const std::string_view call = RopeProblem::name();
    if (x.rank() != 3) check_rank(call, {"x", x}, 4, "[batch, heads, tokens, dim], or else [tokens, heads, dim]");
    check_has_rows(call, {"cos", cos});
    const Tensor all = by_head(x);
    const RopeProblem p{all.extent(0) * all.extent(2),
                        all.extent(1),
                        all.extent(3),
                        cos.extent(-1),
                        x.dtype(),
                        cos.dtype(),
                        options.positions ? options.positions->dtype() : DType::i64,
                        options.interleaved};
    Refusals wrong(call);
    wrong.check([&] { p.check(); });
    for (const auto& pair : {std::pair(Named("out", given.out), Named("x", x)), {{"sin", given.sin}, {"cos", cos}}}) {
      wrong.check([&] { check_extents(call, pair.first, pair.second); });
      wrong.check([&] { check_type(call, pair.first, pair.second.tensor->dtype()); });
    }
    if (options.positions) {
      wrong.check([&] { check_rank(call, {"cos", cos}, 2, "[rows, pairs], since there are positions"); });
      wrong.check([&] { check_per_token({"positions", options.positions}, 0, all.extent(0), all.extent(2)); });
    } else {
      wrong.check([&] { check_per_token({"cos", cos}, 1, all.extent(0), all.extent(2)); });
    }
    wrong.raise();
    return {p, &given};
  }

  void enqueue(OnlyPlan /*plan*/, Launches& to) const {
    const RopeProblem& p = problem;
    const auto width = std::clamp<std::int64_t>(next_power_of_two(p.pairs), 16, 64);
    const KernelRef kernel = to.kernel("rope/kernel.cuh", "rope<{}, {}, {}, {}, {}>", device_name_of(p.dtype),
                                       device_name_of(p.tables), device_name_of(p.positions), p.interleaved, width);
    if (to.is_dry()) return;
    const Tensor x = by_head(given->x);
    const auto table = [&](const Tensor& one) { return broadcast_to(one, {x.extent(0), one.extent(-2), p.pairs}); };
    const auto& positions = given->options.positions;
    to.launch(
        kernel, Tiles{ceil_div(p.tokens * p.heads, kernel.tile_rows()) * ceil_div(p.pairs, width)},
        {by_head(given->out), x, table(given->cos), table(given->sin),
         positions ? broadcast_to(*positions, {x.extent(0), x.extent(2)}) : absent(2), unsqueezed(to.fault_word(), 1)});
  }
};

class Rope::Reference : public SampleCall {
 public:
  Reference(const RopeProblem& problem, StreamRef stream) : SampleCall(stream), p_(problem) {
    positions_.assign([&](std::int64_t token) { return static_cast<double>(position_of(token)); }, p_.tokens);
  }

  void with_arguments(const auto& f) const {
    const auto heads = [&](const SampleRows& all) { return all.reshaped({p_.tokens, p_.heads, p_.dim}); };
    const auto table = [&](const SampleRows& all) { return all.reshaped({p_.tokens, p_.pairs}); };
    f(RopeArguments{heads(x_),
                    table(cos_),
                    table(sin_),
                    heads(out_),
                    {Tensor(positions_.data(), p_.positions, {p_.tokens}), p_.interleaved}});
  }

  [[nodiscard]] double error(bool /*thorough*/) const {
    if (out_.count_written() != out_.tensor().size()) return HUGE_VAL;
    return worst_error({p_.tokens, p_.heads, p_.dim}, 16384, [&](const Point& at) {
      const auto [token, head, col] = at;
      const std::int64_t own = (token * p_.heads + head) * p_.dim + col;
      if (col >= 2 * p_.pairs) return out_(0, own) == x_(0, own) ? 0 : HUGE_VAL;
      const bool is_first = p_.interleaved ? col % 2 == 0 : col < p_.pairs;
      const std::int64_t apart = p_.interleaved ? 1 : p_.pairs;
      const std::int64_t angle = position_of(token) * p_.pairs + (p_.interleaved ? col / 2 : col % p_.pairs);
      const double kept = x_(0, own) * cos_(0, angle);
      const double turned = (is_first ? -x_(0, own + apart) : x_(0, own - apart)) * sin_(0, angle);
      return error_of(out_(0, own), kept + turned, 0x1p-23 * (std::abs(kept) + std::abs(turned)), p_.dtype);
    });
  }

 private:
  [[nodiscard]] std::int64_t position_of(std::int64_t token) const { return p_.tokens - 1 - token; }

  RopeProblem p_;
  const SampleRows& x_ = input(p_.dtype, 1, p_.tokens* p_.heads* p_.dim);
  const SampleRows& cos_ = input(p_.tables, 1, p_.tokens* p_.pairs);
  const SampleRows& sin_ = input(p_.tables, 1, p_.tokens* p_.pairs);
  const SampleRows& out_ = output(p_.dtype, 1, p_.tokens* p_.heads* p_.dim);
  Sample positions_{stream, p_.positions, p_.tokens};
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

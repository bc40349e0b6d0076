#include <cmath>

#include "ops/attention/sequences.hpp"
#include "ops/merge_attention/arguments.hpp"

namespace tilemint {
namespace ops {
namespace {

struct MergeProblem {
  std::int64_t parts = 0;
  std::int64_t rows = 0;
  std::int64_t dim = 0;
  DType dtype{};
  DType out{};
  std::array<std::uint8_t, 6> padding{};

  static std::string_view name() { return "merge_attention"; }
  void fields(Fields& line);
  void check() const;
  [[nodiscard]] bool is_empty() const { return rows == 0; }
};

void MergeProblem::fields(Fields& line) {
  line.required("parts", parts);
  line.required("rows", rows);
  line.required("dim", dim);
  line.required("dtype", dtype);
  line.optional("out", out, dtype);
}

void MergeProblem::check() const {
  for (const DType type : {dtype, out}) {
    if (type != DType::bf16 && type != DType::f16 && type != DType::f32)
      refuse("merge_attention: the types are {} and {}, but must be bf16, f16 or f32", name_of(dtype), name_of(out));
  }
  if (dim < 1 || dim > 65536 || parts > 65536)
    refuse("merge_attention: there are {} parts with a head size of {}; each is at most 65536, and a head is not empty",
           parts, dim);
  check_rows(name(), 1, ceil_div(dim, 128), rows);
}

/// Whether each query gets a block, which then loads all its parts at once.
bool merges_deep(std::int64_t rows, std::int64_t parts, const Target& target) {
  // A wave of rows takes about as long as a row's loads of two parts one after the other, and more with many parts.
  return parts >= 4 && ceil_div(rows, target.sm_count) * (44 + parts) <= std::max<std::int64_t>(20 * parts + 12, 96);
}

struct MergePlan {
  bool deep;

  [[nodiscard]] std::string name() const { return fmt::format("deep={:d}", deep); }
  bool operator==(const MergePlan&) const = default;
};

struct Merge {
  class Reference;

  MergeProblem problem;
  Tensor outs = absent(5);
  Tensor lses = absent(5);
  Tensor out = absent(4);
  Tensor lse = absent(4);

  static Merge describe(const MergeAttentionArguments& given) {
    const auto& [outs, lses, out, lse] = given;
    const std::string_view call = MergeProblem::name();
    if (outs.rank() != 4)
      check_rank(call, {"outs", outs}, 5, "[parts, batch, heads, queries, dim] or [parts, tokens, heads, dim]");
    check_extents(call, {"lses", lses}, {"outs", outs}, 0, 1);
    check_type(call, {"lses", lses}, DType::f32);
    check_extents(call, {"out", out}, {"outs", outs}, 1, 0);
    if (lse) check_extents(call, {"lse", lse}, {"outs", outs}, 1, 1);
    if (lse) check_type(call, {"lse", lse}, DType::f32);
    const std::int64_t rows = out.size() / std::max<std::int64_t>(out.extent(-1), 1);
    const MergeProblem problem{outs.extent(0), rows, out.extent(-1), outs.dtype(), out.dtype()};
    problem.check();
    const auto with_batch = [&](const Tensor& tensor, int at) {
      return given.outs.rank() == 5 ? tensor : unsqueezed(tensor, at);
    };
    return {problem, with_batch(outs, 1), unsqueezed(with_batch(lses, 1), 4), with_batch(out, 0),
            lse ? unsqueezed(with_batch(*lse, 0), 3) : absent(4)};
  }

  static Plans<MergePlan> plans(const MergeProblem& p, const Target& target, Search search) {
    return ruled_plans<MergePlan>(search, {merges_deep(p.rows, p.parts, target)}, {false}, {{true}});
  }

  void enqueue(const MergePlan& plan, Launches& to) const {
    const KernelRef kernel = to.kernel("attention/merge.cuh", "merge_attention<{}, {}, {}>",
                                       device_name_of(problem.dtype), device_name_of(problem.out), plan.deep);
    const std::int64_t down = ceil_div(problem.rows, plan.deep ? 1 : kernel.tile_rows());
    to.launch(kernel, Tiles{down * ceil_div(problem.dim, kernel.tile_cols())}, {outs, lses, out, lse});
  }
};

class Merge::Reference : public SampleCall {
 public:
  Reference(const MergeProblem& problem, StreamRef stream) : SampleCall(stream), p_(problem) {}

  void with_arguments(const auto& f) const {
    f(MergeAttentionArguments{outs_.reshaped({p_.parts, p_.rows, 1, p_.dim}), lses_.reshaped({p_.parts, p_.rows, 1}),
                              out_.reshaped({p_.rows, 1, p_.dim}), std::nullopt});
  }

  [[nodiscard]] double error(bool /*thorough*/) const {
    return worst_error({1, p_.rows, p_.dim}, 4096, [&](const Point& at) {
      double sum = 0;
      double total = 0;
      for (std::int64_t row = at[1]; row < p_.parts * p_.rows; row += p_.rows) {
        const double weight = std::exp(lses_(0, row));
        sum += weight * outs_(0, row * p_.dim + at[2]);
        total += weight;
      }
      return error_of(out_(0, at[1] * p_.dim + at[2]), total > 0 ? sum / total : 0, 0x1p-17, p_.out);
    });
  }

 private:
  MergeProblem p_;
  const SampleRows& outs_ = input(p_.dtype, 1, p_.parts* p_.rows* p_.dim);
  const SampleRows& lses_ = input(DType::f32, 1, p_.parts* p_.rows);
  const SampleRows& out_ = output(p_.out, 1, p_.rows* p_.dim);
};

}  // namespace

Problem parse_merge_attention(const Fields::Values& values) { return parse<Merge>(values); }

}  // namespace ops

void merge_attention(StreamRef stream, const Tensor& outs, const Tensor& lses, const Tensor& out,
                     const std::optional<Tensor>& lse) {
  ops::run<ops::Merge>(stream, ops::MergeAttentionArguments{outs, lses, out, lse});
}

Problem merge_attention_problem(const Tensor& outs, const Tensor& lses, const Tensor& out,
                                const std::optional<Tensor>& lse) {
  return ops::problem_of<ops::Merge>(ops::MergeAttentionArguments{outs, lses, out, lse});
}

}  // namespace tilemint

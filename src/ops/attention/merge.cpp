#include "ops/attention/merge.hpp"

#include "base/access.hpp"
#include "base/integers.hpp"
#include "base/profiler.hpp"
#include "base/tensor/dtype.hpp"
#include "driver/device_fault.hpp"
#include "ops/attention/tensors.hpp"
#include "ops/fixed_problem.hpp"
#include "ops/user_code.hpp"
#include "runtime/launch.hpp"
#include "tilemint/attention.hpp"

namespace tilemint {
namespace ops {
namespace {

constexpr std::string_view merge_call = "merge_attention";

void check_merge(const MergeProblem& p) {
  for (const DType dtype : {p.dtype, p.out}) {
    if (dtype != DType::bf16 && dtype != DType::f16 && dtype != DType::f32)
      refuse("merge_attention: the types are {} and {}, but must be bf16, f16 or f32", name_of(p.dtype),
             name_of(p.out));
  }
  if (p.dim < 1 || p.dim > 65536 || p.parts > 65536)
    refuse("merge_attention: there are {} parts with a head size of {}; each is at most 65536, and a head is not empty",
           p.parts, p.dim);
  check_rows(merge_call, 1, ceil_div(p.dim, 128), p.rows);
}

class AnyMerge final : public detail::AnyProblem {
 public:
  explicit AnyMerge(const MergeProblem& problem) : p_(problem) { check_merge(p_); }

  [[nodiscard]] std::string line() const override {
    return fmt::format("merge_attention parts={} rows={} dim={} dtype={}{}", p_.parts, p_.rows, p_.dim,
                       name_of(p_.dtype), p_.out == p_.dtype ? "" : fmt::format(" out={}", name_of(p_.out)));
  }

  [[nodiscard]] std::vector<Kernel> kernels(const Target& target) const override {
    if (p_.rows == 0) return {};
    return {merging_kernel(p_.dtype, p_.out, merges_deep(p_.rows, p_.parts, target))};
  }

  [[nodiscard]] Trial run(StreamRef stream) const override { return try_merge(p_, stream); }

 private:
  MergeProblem p_;
};

}  // namespace

bool merges_deep(std::int64_t rows, std::int64_t parts, const Target& target) {
  return parts >= 4 && rows <= std::int64_t{2} * target.sm_count;
}

const Kernel& merging_kernel(DType in, DType out, bool deep) {
  return built_in_kernel("#include \"attention/merge.cuh\"\n",
                         fmt::format("merge_attention<{}, {}, {}>", device_name_of(in), device_name_of(out), deep));
}

void launch_merge(const runtime::Loaded& kernel, bool deep, StreamRef stream, const Parts& parts, const Tensor& offsets,
                  const Tensor& out, const Tensor& lse) {
  const std::int64_t rows = out.size() / out.extent(-1);
  const std::int64_t blocks =
      ceil_div(rows, deep ? 1 : kernel.description.tile_rows) * ceil_div(out.extent(-1), kernel.description.tile_cols);
  const std::array<Argument, 6> arguments{parts.outs, parts.lses, offsets, parts.counts, out, lse};
  runtime::launch(kernel, stream, arguments, runtime::shape_with(kernel, stream, blocks));
}

Problem parse_merge(const Fields& fields) {
  fields.allow({"parts", "rows", "dim", "dtype", "out"});
  const DType dtype = parse_dtype(fields.text("dtype"));
  return from_state<Problem>(std::make_shared<const AnyMerge>(MergeProblem{
      fields.count("parts"), fields.count("rows"), fields.count("dim"), dtype, fields.type("out", dtype)}));
}

}  // namespace ops

void merge_attention(StreamRef stream, const Tensor& outs, const Tensor& lses, const Tensor& out,
                     const std::optional<Tensor>& lse) {
  using namespace ops;
  const ProfilerRange range("merge_attention");
  if (outs.rank() != 4)
    check_rank(merge_call, {"outs", outs}, 5, "[parts, batch, heads, queries, dim] or [parts, tokens, heads, dim]");
  check_extents(merge_call, {"lses", lses}, {"outs", outs}, 0, 1);
  check_type(merge_call, {"lses", lses}, DType::f32);
  check_extents(merge_call, {"out", out}, {"outs", outs}, 1, 0);
  if (lse) check_extents(merge_call, {"lse", lse}, {"outs", outs}, 1, 1);
  if (lse) check_type(merge_call, {"lse", lse}, DType::f32);
  const std::int64_t rows = out.size() / std::max<std::int64_t>(out.extent(-1), 1);
  const MergeProblem problem{outs.extent(0), rows, out.extent(-1), outs.dtype(), out.dtype()};
  check_merge(problem);
  if (rows == 0) return;

  const driver::CallScope scope(stream.device());
  check_memory(merge_call, stream, std::array<Named, 4>{{{"out", out}, {"lse", lse}, {"outs", outs}, {"lses", lses}}},
               2);
  const runtime::Loaded& kernel = *loaded_kernels<MergeProblem, AnyMerge>(problem, stream)[0];
  const auto with_batch = [&](const Tensor& tensor, int at) {
    return outs.rank() == 5 ? tensor : unsqueezed(tensor, at);
  };
  const Parts parts{with_batch(outs, 1), unsqueezed(with_batch(lses, 1), 4), absent(4)};
  launch_merge(kernel, merges_deep(rows, problem.parts, stream.target()), stream, parts, absent(1), with_batch(out, 0),
               lse ? unsqueezed(with_batch(*lse, 0), 3) : absent(4));
}

}  // namespace tilemint

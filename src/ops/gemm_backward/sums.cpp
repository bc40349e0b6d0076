#include "ops/gemm_backward/sums.hpp"

#include "ops/gemm_backward/arguments.hpp"

namespace tilemint::ops {

void enqueue_sums(Launches& to, const SumArguments& given) {
  const auto launch = [&](const Tensor& x, const Tensor& out, std::int64_t rows, const SumArguments& with) {
    const std::int64_t cols = 4096 / rows;
    const KernelRef kernel = to.kernel("sums/kernel.cuh", "sum_rows<{}, {}, {}, {}, {}>", device_name_of(x.dtype()),
                                       device_name_of(out.dtype()),
                                       device_name_of(with.offsets ? with.offsets->dtype() : DType::i32), rows, cols);
    const std::int64_t items = out.extent(0) * out.extent(1) * ceil_div(out.extent(2), cols);
    if (items > INT32_MAX) refuse("a gradient of {} is too large to add up", out.shape_text());
    if (items > 0)
      to.launch(kernel, Tiles{items}, {x, out, with.factor, or_absent(with.offsets, 1), or_absent(with.weights, 1)});
  };
  const Tensor& x = given.x;
  const std::int64_t batch = given.offsets ? given.offsets->size() - 1 : x.extent(0);
  const std::int64_t rows = x.extent(1) / (given.offsets ? std::max<std::int64_t>(batch, 1) : 1);
  const std::int64_t blocks = std::max<std::int64_t>(batch * ceil_div(x.extent(2), 128), 1);
  const std::int64_t parts = std::min(ceil_div(4 * std::int64_t{to.target().sm_count}, blocks), rows / 256);
  const Tensor out = unsqueezed(given.out, 1);
  if (parts <= 1) return launch(x, out, 32, given);
  const Tensor partial = to.scratch(x.dtype() == DType::f64 ? DType::f64 : DType::f32, {batch, parts, x.extent(2)});
  launch(x, given.out.size() == 0 ? partial.slice(2, 0, 0) : partial, 32, given);
  launch(partial, out, 128, {partial, out});
}

Problem parse_sum_rows(const Fields::Values& values) { return parse<SumRows>(values); }

void SumProblem::fields(Fields& line) {
  line.optional("batch", batch, 1);
  line.required("rows", rows);
  line.required("cols", cols);
  line.required("dtype", dtype);
  line.optional("out", out, dtype);
  line.optional("grouped", is_grouped, false);
  line.optional("offsets", offsets, DType::i32);
}

void SumProblem::check() const {
  if (!is_float(dtype) || !is_float(out))
    refuse("a gradient is {}, but must be bf16, f16, f32 or f64", name_of(is_float(out) ? dtype : out));
  check_index_type(name(), "offsets", offsets, 0);
  check_size(name(), batch, cols);
  check_size(name(), rows, is_grouped ? cols : batch * cols);
}

SumRows SumRows::describe(const SumArguments& given) {
  const SumProblem p{given.out.extent(0),      given.x.extent(1), given.x.extent(2),
                     given.x.dtype(),          given.out.dtype(), given.offsets ? given.offsets->dtype() : DType::i32,
                     given.offsets.has_value()};
  p.check();
  return {p, &given};
}

void SumRows::enqueue(OnlyPlan /*plan*/, Launches& to) const {
  if (given != nullptr) return enqueue_sums(to, *given);
  const SumProblem& p = problem;
  const auto offsets = p.is_grouped ? std::optional(Tensor(placeholder(), p.offsets, {p.batch + 1})) : std::nullopt;
  enqueue_sums(to, {Tensor(placeholder(), p.dtype, {p.is_grouped ? 1 : p.batch, p.rows, p.cols}),
                    Tensor(placeholder(), p.out, {p.batch, p.cols}), 1, offsets});
}

}  // namespace tilemint::ops

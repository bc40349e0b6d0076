// rope_append_kv: QK-norm, RoPE and the write to a KV cache.
#include <bit>
#include <cmath>

#include "ops/append_kv/reference.hpp"
#include "ops/rope/arguments.hpp"
#include "ops/rope/rotation.hpp"
#include "rope/config.cuh"
#include "runtime/repack.hpp"

namespace tilemint {
namespace ops {
namespace {

struct RopeAppendProblem {
  AppendProblem append{.kind = AppendProblem::Kind::rope_append};
  Rotation rotation;
  std::int64_t heads = 0;
  bool has_norm = false;
  DType weights{};
  std::array<std::uint8_t, 6> padding{};

  static std::string_view name() { return "rope_append_kv"; }
  [[nodiscard]] bool is_empty() const { return append.is_empty(); }

  void fields(Fields& line) {
    line.required("heads", heads);
    append.fields(line);
    rotation.fields(line, append.dim);
    line.optional("qk_norm", has_norm, false);
    line.optional("weight", weights, append.dtype);
  }

  void check_own() const {
    Refusals wrong(name());
    wrong.unless(!is_fp8(append.dtype), "the keys are {}, but must be bf16 or f16", name_of(append.dtype));
    wrong.unless(is_fp8(append.dtype) || (is_float(weights) && weights != DType::f64),
                 "q_weight is {}, but must be bf16, f16 or f32", name_of(weights));
    wrong.unless((heads == 0) == (append.kv_heads == 0), "q has {} heads and k has {}", heads, append.kv_heads);
    wrong.check([&] { rotation.check(name(), append.dim, is_empty()); });
    wrong.check([&] { check_rows(name(), append.batch, heads, append.tokens); });
    wrong.raise();
  }

  void check() const {
    append.check();
    check_own();
  }
};

struct RopeAppend {
  class Reference;

  RopeAppendProblem problem;
  Append append{};
  const RopeAppendKvArguments* given = nullptr;

  static RotaryTensors tensors_of(const RopeAppendKvArguments& given) {
    return {given.q, given.out, given.cos, given.sin, given.options.positions};
  }

  static void check_norm(const RopeAppendOptions& options, std::int64_t dim) {
    const std::string_view call = RopeAppendProblem::name();
    Refusals wrong(call);
    wrong.unless(options.q_weight.has_value() == options.k_weight.has_value(),
                 "QK-norm needs both q_weight and k_weight, but only one is given");
    wrong.unless(options.q_weight || !options.zero_centered, "zero_centered is for QK-norm, but there is no q_weight");
    wrong.unless(options.eps >= 0, "eps is {}, but must not be negative", options.eps);
    wrong.check([&] { check_f32(call, "eps", options.eps); });
    if (options.q_weight && options.k_weight) {
      wrong.unless(options.q_weight->rank() == 1 && options.q_weight->extent(0) == dim,
                   "q_weight is {}, but must have one element for each of a head's {} columns",
                   options.q_weight->shape_text(), dim);
      wrong.check([&] { check_extents(call, {"k_weight", options.k_weight}, {"q_weight", options.q_weight}); });
      wrong.check([&] { check_type(call, {"k_weight", options.k_weight}, options.q_weight->dtype()); });
    }
    wrong.raise();
  }

  static RopeAppend describe(const RopeAppendKvArguments& given) {
    const std::string_view call = RopeAppendProblem::name();
    const RopeAppendOptions& options = given.options;
    const Rotation rotation = tensors_of(given).describe(call, "q", options.interleaved);
    const Append append = Append::describe({given.k,
                                            given.v,
                                            given.k_cache,
                                            given.v_cache,
                                            given.key_lengths,
                                            {options.offsets, options.page_table, options.cache_rows, options.k_scale,
                                             options.v_scale, options.k_scale_value, options.v_scale_value}},
                                           AppendProblem::Kind::rope_append);
    const Tensor q = by_head(given.q);
    const Tensor k = by_head(given.k);
    const RopeAppendProblem p{append.problem, rotation, q.extent(1), options.q_weight.has_value(),
                              options.q_weight ? options.q_weight->dtype() : k.dtype()};
    Refusals wrong(call);
    wrong.unless(given.q.rank() == given.k.rank() && q.extent(0) == k.extent(0) && q.extent(2) == k.extent(2) &&
                     q.extent(3) == k.extent(3),
                 "q is {} but k is {}; they may differ only in their heads", given.q.shape_text(),
                 given.k.shape_text());
    wrong.check([&] { check_type(call, {"q", q}, k.dtype()); });
    wrong.unless(append.sequences > 0 || q.size() == 0, "offsets has no sequence, but q is {}", given.q.shape_text());
    wrong.check([&] { p.check_own(); });
    wrong.check([&] { tensors_of(given).check(call, "q"); });
    wrong.check([&] { check_norm(options, k.extent(3)); });
    wrong.raise();
    return {p, append, &given};
  }

  void enqueue(OnlyPlan /*plan*/, Launches& to) const {
    const AppendProblem& a = problem.append;
    const Rotation& r = problem.rotation;
    const KernelRef kernel =
        to.kernel("rope/append.cuh", "rope_append_kv<{}, {}, {}, {}, {}, {}, {}>", device_name_of(a.dtype),
                  device_name_of(a.cache), device_name_of(r.tables), device_name_of(r.positions),
                  device_name_of(problem.weights), problem.has_norm, r.interleaved);
    if (to.is_dry()) return;
    const RopeAppendOptions& options = given->options;
    ArgumentList arguments;
    tensors_of(*given).add_arguments(arguments);
    arguments.add(or_absent(options.q_weight, 1));
    arguments.add(or_absent(options.k_weight, 1));
    arguments.add(Argument(options.eps));
    arguments.add(Argument(options.zero_centered ? 1.0 : 0.0));
    append.add_arguments(arguments, to);
    const bool is_aligned = has_aligned_runs();
    const std::int64_t units = ceil_div(std::max(a.dim, a.value_dim), is_aligned ? 2 * kernels::rope_append_run : 2);
    const std::int64_t threads = std::min<std::int64_t>(next_power_of_two(units), 32);
    arguments.add(Argument(std::countr_zero(static_cast<unsigned>(threads))));
    arguments.add(Argument(is_aligned));
    const std::int64_t all = a.batch * a.tokens * (problem.heads + 2 * a.kv_heads) * threads;
    to.launch(kernel, Grid{ceil_div(all, kernels::rope_append_threads), kernels::rope_append_threads}, {}, arguments);
  }

  [[nodiscard]] bool has_aligned_runs() const {
    const auto has_them = [](const Tensor& tensor) {
      return tensor.extent(-1) % kernels::rope_append_run == 0 && runtime::is_aligned_operand(tensor, false);
    };
    const RopeAppendOptions& options = given->options;
    return std::ranges::all_of(
        std::array{given->q, given->k, given->v, given->cos, given->sin, given->k_cache, given->v_cache, given->out,
                   options.q_weight.value_or(given->q), options.k_weight.value_or(given->q)},
        has_them);
  }
};

class RopeAppend::Reference : public SampleCall {
 public:
  Reference(const RopeAppendProblem& problem, StreamRef stream) : SampleCall(stream), p_(problem) {
    positions_.assign([&](std::int64_t token) { return static_cast<double>(a_.tokens - 1 - token); }, a_.tokens);
  }

  void with_arguments(const auto& f) const {
    const auto heads = [&](const SampleRows& all, std::int64_t count, std::int64_t dim) {
      return all.reshaped({a_.batch, count, a_.tokens, dim});
    };
    RopeAppendOptions options{.positions = Tensor(positions_.data(), r_.positions, {a_.tokens}),
                              .interleaved = r_.interleaved,
                              .page_table = places_.page_table()};
    if (p_.has_norm) {
      options.q_weight = q_weight_.reshaped({a_.dim});
      options.k_weight = k_weight_.reshaped({a_.dim});
    }
    f(RopeAppendKvArguments{
        heads(q_, p_.heads, a_.dim), heads(k_, a_.kv_heads, a_.dim), heads(v_, a_.kv_heads, a_.value_dim),
        cos_.reshaped({a_.tokens, r_.pairs}), sin_.reshaped({a_.tokens, r_.pairs}), places_.cache(k_cache_, a_.dim),
        places_.cache(v_cache_, a_.value_dim), places_.lengths(), heads(out_, p_.heads, a_.dim), options});
  }

  [[nodiscard]] double error(bool /*thorough*/) const {
    if (out_.count_written() != out_.tensor().size()) return HUGE_VAL;
    if (!is_fp8(a_.cache) && k_cache_.count_written() != k_.tensor().size()) return HUGE_VAL;
    const double of_q = worst_error({a_.batch, p_.heads * a_.tokens, a_.dim}, 4096, [&](const Point& at) {
      const std::int64_t row = at[0] * p_.heads * a_.tokens + at[1];
      return error_at(out_(0, row * a_.dim + at[2]), q_, q_weight_, row, at[2], a_.dtype);
    });
    const double of_k = worst_error({a_.batch, a_.kv_heads * a_.tokens, a_.dim}, 4096, [&](const Point& at) {
      const double got = k_cache_(0, places_.row_of(at[0], at[1]) * a_.dim + at[2]);
      return error_at(got, k_, k_weight_, at[0] * a_.kv_heads * a_.tokens + at[1], at[2], a_.cache);
    });
    return worse(worse(of_q, of_k), places_.error_of_copy(v_, v_cache_, a_.value_dim));
  }

  void count_work(Trial& trial) const { trial.bytes = 2 * bytes_of(q_.tensor()) + places_.bytes_moved(k_, v_); }

 private:
  [[nodiscard]] double error_at(double got, const SampleRows& x, const SampleRows& weight, std::int64_t row,
                                std::int64_t col, DType dtype) const {
    double squares = 0;
    for (std::int64_t i = 0; i < a_.dim; ++i) squares += std::pow(x(0, row * a_.dim + i), 2);
    const double scale = 1 / std::sqrt(squares / static_cast<double>(a_.dim) + RopeAppendOptions{}.eps);
    const std::int64_t angles = (a_.tokens - 1 - row % a_.tokens) * r_.pairs;
    const auto [wanted, terms] = r_.turned(
        col, [&](std::int64_t i) { return x(0, row * a_.dim + i) * (p_.has_norm ? scale * weight(0, i) : 1); },
        [&](std::int64_t pair) { return cos_(0, angles + pair); },
        [&](std::int64_t pair) { return sin_(0, angles + pair); });
    const double slack = (p_.has_norm ? 0x1p-20 : 0x1p-23) * terms;
    return is_fp8(dtype) ? quantized_error(got, 1, wanted, slack, dtype) : error_of(got, wanted, slack, dtype);
  }

  [[nodiscard]] std::int64_t elements(std::int64_t heads, std::int64_t dim) const {
    return a_.batch * heads * a_.tokens * dim;
  }

  RopeAppendProblem p_;
  AppendProblem a_ = p_.append;
  Rotation r_ = p_.rotation;
  AppendPlaces places_{a_, stream};
  const SampleRows& q_ = input(a_.dtype, 1, elements(p_.heads, a_.dim));
  const SampleRows& k_ = input(a_.dtype, 1, elements(a_.kv_heads, a_.dim));
  const SampleRows& v_ = input(a_.dtype, 1, elements(a_.kv_heads, a_.value_dim));
  const SampleRows& cos_ = input(r_.tables, 1, a_.tokens* r_.pairs);
  const SampleRows& sin_ = input(r_.tables, 1, a_.tokens* r_.pairs);
  const SampleRows& q_weight_ = input(p_.weights, 1, a_.dim);
  const SampleRows& k_weight_ = input(p_.weights, 1, a_.dim);
  const SampleRows& out_ = output(a_.dtype, 1, elements(p_.heads, a_.dim));
  const SampleRows& k_cache_ = output(a_.cache, 1, places_.rows() * a_.dim);
  const SampleRows& v_cache_ = output(a_.cache, 1, places_.rows() * a_.value_dim);
  Sample positions_{stream, r_.positions, a_.tokens};
};

}  // namespace

Problem parse_rope_append_kv(const Fields::Values& values) { return parse<RopeAppend>(values); }

}  // namespace ops

void rope_append_kv(StreamRef stream, const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& cos,
                    const Tensor& sin, const Tensor& k_cache, const Tensor& v_cache, const Tensor& key_lengths,
                    const Tensor& out, const RopeAppendOptions& options) {
  ops::run<ops::RopeAppend>(stream,
                            ops::RopeAppendKvArguments{q, k, v, cos, sin, k_cache, v_cache, key_lengths, out, options});
}

Problem rope_append_kv_problem(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& cos, const Tensor& sin,
                               const Tensor& k_cache, const Tensor& v_cache, const Tensor& key_lengths,
                               const Tensor& out, const RopeAppendOptions& options) {
  return ops::problem_of<ops::RopeAppend>(
      ops::RopeAppendKvArguments{q, k, v, cos, sin, k_cache, v_cache, key_lengths, out, options});
}

}  // namespace tilemint

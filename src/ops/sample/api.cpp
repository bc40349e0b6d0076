// The entry points of sample, the checks of its arguments, and its two launches.
#include <cmath>

#include "ops/sample/reference.hpp"
#include "sample/config.cuh"

namespace tilemint {

void sample(StreamRef stream, const Tensor& logits, const Tensor& out, const SampleOptions& options) {
  ops::run<ops::Sampling>(stream, ops::SampleArguments{logits, out, options});
}

Problem sample_problem(const Tensor& logits, const Tensor& out, const SampleOptions& options) {
  return ops::problem_of<ops::Sampling>(ops::SampleArguments{logits, out, options});
}

namespace ops {
namespace {

/// With 1024 chunks in each, the first kernel's blocks still fit a grid.
constexpr std::int64_t max_rows = 1 << 23;

/// With `has_number`, the call gives a number for it too.
void check_setting(const Named& setting, std::int64_t rows, bool has_number) {
  if (has_number) refuse("sample: there is both a {0} and a {0}_value, but only one can hold", setting.name);
  if (setting.tensor->rank() > 1 || (setting.tensor->size() != 1 && setting.tensor->size() != rows))
    refuse("sample: the shape of {} is {}, but must be [], [1] or [rows], with {} rows", setting.name,
           setting.tensor->shape_text(), rows);
}

Tensor as_list(const Tensor* tensor) {
  return tensor == nullptr ? absent(1) : tensor->rank() == 0 ? unsqueezed(*tensor, 0) : *tensor;
}

}  // namespace

Problem parse_sample(const Fields::Values& values) { return parse<Sampling>(values); }

void SamplingProblem::fields(Fields& line) {
  line.shown("rows", rows, 1);
  line.required("vocab", vocab);
  line.required("dtype", dtype);
  line.optional("out", out, DType::i64);
}

void SamplingProblem::check() const {
  Refusals wrong(name());
  wrong.unless(is_float(dtype) && dtype != DType::f64, "the logits are {}, but must be bf16, f16 or f32",
               name_of(dtype));
  wrong.unless(vocab >= 1 && vocab <= kernels::max_vocab, "a row has {} logits, but must have from 1 to {}", vocab,
               kernels::max_vocab);
  wrong.unless(rows <= max_rows, "there are {} rows, but may be at most {}", rows, max_rows);
  wrong.check([&] { check_index_type(name(), "out", out, 0); });
  wrong.raise();
}

Sampling Sampling::describe(const SampleArguments& given) {
  const Tensor& logits = given.logits;
  const Tensor& out = given.out;
  const SampleOptions& options = given.options;
  const std::string_view call = SamplingProblem::name();
  if (logits.rank() != 1) check_rank(call, {"logits", logits}, 2, "[rows, vocab] or [vocab], such as logits[:, -1]");
  const SamplingProblem p{logits.rank() == 1 ? 1 : logits.extent(0), logits.extent(-1), logits.dtype(), out.dtype()};
  Refusals wrong(call);
  wrong.check([&] { p.check(); });
  wrong.check([&] { check_extents(call, {"out", out}, {"logits", logits}, 0, 1); });
  if (options.logprobs) {
    wrong.check([&] { check_extents(call, {"logprobs", options.logprobs}, {"logits", logits}, 0, 1); });
    wrong.check([&] { check_type(call, {"logprobs", options.logprobs}, DType::f32); });
  }
  const auto setting = [&](const Named& one, std::optional<DType> dtype, bool has_number) {
    if (one.tensor == nullptr) return;
    wrong.check(
        [&] { dtype ? check_type(call, one, *dtype) : check_index_type(call, one.name, one.tensor->dtype(), 0); });
    wrong.check([&] { check_setting(one, p.rows, has_number); });
  };
  setting({"temperature", options.temperature}, DType::f32, options.temperature_value != 1);
  setting({"top_k", options.top_k}, std::nullopt, options.top_k_value > 0);
  setting({"top_p", options.top_p}, DType::f32, options.top_p_value != 1);
  setting({"min_p", options.min_p}, DType::f32, options.min_p_value != 0);
  setting({"seed", options.seed}, DType::i64, options.seed_value.has_value());
  setting({"counter", options.counter}, DType::i64, false);
  wrong.unless(options.temperature_value >= 0 && std::isfinite(options.temperature_value),
               "the temperature is {}, but must be finite and not negative", options.temperature_value);
  for (const auto& [name, value] : {std::pair("top_p", options.top_p_value), std::pair("min_p", options.min_p_value)})
    wrong.unless(value >= 0 && value <= 1, "{} is {}, but must be from 0 to 1", name, value);
  for (const auto& [name, value] : {std::pair("temperature", options.temperature_value),
                                    std::pair("top_p", options.top_p_value), std::pair("min_p", options.min_p_value)})
    wrong.check([&, name = name, value = value] { check_f32(call, name, value); });
  wrong.raise();
  return {p, &given};
}

void Sampling::enqueue(OnlyPlan /*plan*/, Launches& to) const {
  const SamplingProblem& p = problem;
  const int chunk_size = kernels::chunk_size_for(static_cast<int>(p.vocab));
  const std::int64_t chunks = p.rows * ceil_div(p.vocab, chunk_size);
  const Tensor summaries = to.scratch(chunks * std::int64_t{sizeof(kernels::ChunkSummary)});
  const Tensor settings = to.scratch(p.rows * std::int64_t{sizeof(kernels::SamplingSettings)});
  const KernelRef summarize = to.kernel("sample/chunks.cuh", "summarize_chunks<{}>", device_name_of(p.dtype));
  const KernelRef draw = to.kernel([&] {
    return built_in_kernel("sample/draw.cuh",
                           fmt::format("draw_tokens<{}, {}>", device_name_of(p.dtype), device_name_of(p.out)),
                           {.compiler_options = {"--device-int128"}});  // for the headers of top-k
  });
  if (to.is_dry()) return;

  const SampleOptions& options = given->options;
  const Tensor logits = given->logits.rank() == 1 ? unsqueezed(given->logits, 0) : given->logits;
  const auto list = [](const std::optional<Tensor>& tensor) { return as_list(or_null(tensor)); };
  const auto top_k_of = [&](DType dtype) {
    return options.top_k && options.top_k->dtype() == dtype ? list(options.top_k) : absent(1);
  };
  const std::int64_t seed =
      options.seed_value ? static_cast<std::int64_t>(*options.seed_value & kernels::seed_mask) : -1;
  to.launch(
      summarize, Grid{ceil_div(chunks, kernels::summarizing_threads / 32), kernels::summarizing_threads},
      {logits, chunk_size, summaries, settings, options.logprobs.has_value(), list(options.temperature),
       options.temperature_value, top_k_of(DType::i32), top_k_of(DType::i64), options.top_k_value, list(options.top_p),
       options.top_p_value, list(options.min_p), options.min_p_value, list(options.seed), seed, list(options.counter)});
  to.launch(draw, Grid{p.rows, kernels::drawing_threads},
            {logits, chunk_size, summaries, settings, as_list(&given->out), list(options.logprobs),
             list(options.counter), to.fault_word()});
}

}  // namespace ops
}  // namespace tilemint

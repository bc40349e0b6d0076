#include "capi/boundary.hpp"

using namespace tilemint;
using namespace tilemint::capi;

namespace {

/// Calls f(stream, a, b, out, options) with their C++ forms.
template <class F>
void with_gemm_arguments(tilemint_stream stream, const tilemint_tensor* a, const tilemint_tensor* b,
                         const tilemint_tensor* out, const tilemint_gemm_options* options, F f,
                         std::string_view call = "gemm") {
  const TensorReader read(stream, call);
  const StreamRef& on = read.stream;
  const Tensor left = read(a, "a");
  const Tensor right = read(b, "b");
  const Tensor result = read(out, "out");
  static const GemmOptions defaults;
  if (options == nullptr) return f(on, left, right, result, defaults);

  const auto given = read_options(options, "tilemint_gemm_options");
  if (given.activation < 0 || given.activation > TILEMINT_ACTIVATION_SILU)
    refuse("{}: {} is not an activation", call, given.activation);
  if (given.reserved != 0) refuse("{}: the member reserved is {}, but must be 0", call, given.reserved);
  const ArgumentList<max_extras> extras(given.extras, given.extra_count, on.device(), "gemm's extras");
  f(on, left, right, result,
    {.alpha = given.alpha == nullptr ? 1.0 : *given.alpha,
     .beta = given.beta,
     .c = read.if_given(given.c, "c"),
     .bias = read.if_given(given.bias, "bias"),
     .activation = static_cast<Activation>(given.activation),
     .gate = read.if_given(given.gate, "gate"),
     .gate_bias = read.if_given(given.gate_bias, "gate_bias"),
     .residual = read.if_given(given.residual, "residual"),
     .epilogue = given.epilogue == nullptr ? std::nullopt : std::optional(given.epilogue->epilogue),
     .extras = extras.list(),
     .tf32 = given.tf32 != 0,
     .batch_invariant = given.batch_invariant != 0,
     .scratch = {given.scratch, given.scratch_bytes},
     .scale_a = read.if_given(given.scale_a, "scale_a"),
     .scale_b = read.if_given(given.scale_b, "scale_b"),
     .scale_gate = read.if_given(given.scale_gate, "scale_gate"),
     .fast_sums = given.fast_sums != 0,
     .emulate = given.emulate != 0,
     .scratch_limit = given.scratch_limit,
     .moduli = read.if_given(given.moduli, "moduli"),
     .zero_outside = given.zero_outside != 0});
}

}  // namespace

tilemint_status tilemint_epilogue_create(const char* expression, const tilemint_code_options* options,
                                         tilemint_epilogue* epilogue) {
  return guarded([&] {
    tilemint_epilogue& result = required(epilogue, "epilogue");
    const auto [names, code] = read_code_options(options);
    result = new tilemint_epilogue_s{Epilogue(text_of(expression, "expression"), names, code)};
  });
}

void tilemint_epilogue_destroy(tilemint_epilogue epilogue) { delete epilogue; }

tilemint_status tilemint_gemm(tilemint_stream stream, const tilemint_tensor* a, const tilemint_tensor* b,
                              const tilemint_tensor* out, const tilemint_gemm_options* options) {
  return guarded([&] {
    with_gemm_arguments(stream, a, b, out, options,
                        [](const StreamRef& on, const Tensor& left, const Tensor& right, const Tensor& result,
                           const GemmOptions& given) { gemm(on, left, right, result, given); });
  });
}

tilemint_status tilemint_gemm_prepare(tilemint_stream stream, const tilemint_tensor* a, const tilemint_tensor* b,
                                      const tilemint_tensor* out, const tilemint_gemm_options* options,
                                      size_t* scratch_bytes) {
  return guarded([&] {
    with_gemm_arguments(
        stream, a, b, out, options,
        [&](const StreamRef& on, const Tensor& left, const Tensor& right, const Tensor& result,
            const GemmOptions& given) { prepare(gemm_problem(left, right, result, given), on, scratch_bytes); });
  });
}

tilemint_status tilemint_grouped_gemm(tilemint_stream stream, const tilemint_tensor* a, const tilemint_tensor* b,
                                      const tilemint_tensor* offsets, const tilemint_tensor* out,
                                      const tilemint_gemm_options* options) {
  const auto queue = [&](const StreamRef& on, const Tensor& left, const Tensor& right, const Tensor& result,
                         const GemmOptions& given) {
    grouped_gemm(on, left, right, read_tensor(offsets, on.device(), "grouped_gemm", "offsets"), result, given);
  };
  return guarded([&] { with_gemm_arguments(stream, a, b, out, options, queue, "grouped_gemm"); });
}

tilemint_status tilemint_grouped_gemm_prepare(tilemint_stream stream, const tilemint_tensor* a,
                                              const tilemint_tensor* b, const tilemint_tensor* offsets,
                                              const tilemint_tensor* out, const tilemint_gemm_options* options,
                                              size_t* scratch_bytes) {
  const auto load = [&](const StreamRef& on, const Tensor& left, const Tensor& right, const Tensor& result,
                        const GemmOptions& given) {
    const Tensor groups = read_tensor(offsets, on.device(), "grouped_gemm", "offsets");
    prepare(grouped_gemm_problem(left, right, groups, result, given), on, scratch_bytes);
  };
  return guarded([&] { with_gemm_arguments(stream, a, b, out, options, load, "grouped_gemm"); });
}

tilemint_status tilemint_quantize(tilemint_stream stream, const tilemint_tensor* x, int32_t format,
                                  const tilemint_tensor* out, const tilemint_tensor* scales) {
  return guarded([&] {
    const TensorReader read(stream, "quantize");
    if (format < 0 || format > TILEMINT_SCALE_MX) refuse("quantize: {} is not a format", format);
    quantize(read.stream, read(x, "x"), static_cast<ScaleFormat>(format), read(out, "out"), read(scales, "scales"));
  });
}

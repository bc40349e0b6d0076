// map, and the operations on rows.
#include "capi/boundary.hpp"

using namespace tilemint;
using namespace tilemint::capi;

tilemint_status tilemint_expression_create(const char* text, const tilemint_code_options* options,
                                           tilemint_expression* expression) {
  return guarded([&] {
    tilemint_expression& result = required(expression, "expression");
    const auto [names, code] = read_code_options(options);
    result = new tilemint_expression_s{Expression(text_of(text, "text"), names, code)};
  });
}

void tilemint_expression_destroy(tilemint_expression expression) { delete expression; }

tilemint_status tilemint_map(tilemint_stream stream, tilemint_expression expression, const tilemint_argument* operands,
                             size_t count, const tilemint_tensor* out) {
  return tilemint_map_with_options(stream, expression, operands, count, out, nullptr);
}

tilemint_status tilemint_map_with_options(tilemint_stream stream, tilemint_expression expression,
                                          const tilemint_argument* operands, size_t count, const tilemint_tensor* out,
                                          const tilemint_map_options* options) {
  return guarded([&] {
    const TensorReader read(stream, "map");
    const auto given = read_options(options, "tilemint_map_options");
    const ArgumentList<max_extras> all(operands, count, read.stream.device(), "map");
    map(read.stream, required(expression, "expression").expression, all.list(), read(out, "out"),
        {.refuse_narrowing = given.refuse_narrowing != 0});
  });
}

tilemint_status tilemint_softmax(tilemint_stream stream, const tilemint_tensor* x, const tilemint_tensor* out) {
  return guarded([&] {
    const TensorReader read(stream, "softmax");
    softmax(read.stream, read(x, "x"), read(out, "out"));
  });
}

tilemint_status tilemint_rms_norm(tilemint_stream stream, const tilemint_tensor* x, const tilemint_tensor* out,
                                  const tilemint_rms_norm_options* options) {
  return guarded([&] {
    const TensorReader read(stream, "rms_norm");
    const auto given = read_options(options, "tilemint_rms_norm_options");
    rms_norm(read.stream, read(x, "x"), read(out, "out"),
             {read.if_given(given.weight, "weight"), given.eps == nullptr ? RmsNormOptions{}.eps : *given.eps,
              read.if_given(given.residual, "residual"), read.if_given(given.sum, "sum")});
  });
}

tilemint_status tilemint_layer_norm(tilemint_stream stream, const tilemint_tensor* x, const tilemint_tensor* out,
                                    const tilemint_layer_norm_options* options) {
  return guarded([&] {
    const TensorReader read(stream, "layer_norm");
    const auto given = read_options(options, "tilemint_layer_norm_options");
    layer_norm(read.stream, read(x, "x"), read(out, "out"),
               {read.if_given(given.weight, "weight"), read.if_given(given.bias, "bias"),
                given.eps == nullptr ? LayerNormOptions{}.eps : *given.eps});
  });
}

#include "capi/boundary.hpp"

using namespace tilemint;
using namespace tilemint::capi;

struct tilemint_operator_s {
  Operator op;
};

tilemint_status tilemint_operator_create(const char* combine, const char* identity, const char* transform,
                                         const tilemint_code_options* options, tilemint_operator* op) {
  return guarded([&] {
    tilemint_operator& result = required(op, "op");
    const auto [names, code] = read_code_options(options);
    result = new tilemint_operator_s{Operator(text_of(combine, "combine"), identity == nullptr ? "" : identity,
                                              transform == nullptr ? "" : transform, names, code)};
  });
}

void tilemint_operator_destroy(tilemint_operator op) { delete op; }

tilemint_status tilemint_reduce(tilemint_stream stream, const tilemint_tensor* x, const tilemint_tensor* out,
                                const tilemint_reduce_options* options) {
  return guarded([&] {
    const TensorReader read(stream, "reduce");
    const auto given = read_options(options, "tilemint_reduce_options");
    const ArgumentList<max_extras> extras(given.extras, given.extra_count, read.stream.device(), "reduce");
    reduce(read.stream, read(x, "x"), read(out, "out"),
           {given.op == nullptr ? Operator() : given.op->op,
            extras.list(),
            read.if_given(given.offsets, "offsets"),
            {given.scratch, given.scratch_bytes},
            given.refuse_narrowing != 0});
  });
}

tilemint_status tilemint_scan(tilemint_stream stream, const tilemint_tensor* x, const tilemint_tensor* out,
                              const tilemint_scan_options* options) {
  return guarded([&] {
    const TensorReader read(stream, "scan");
    const auto given = read_options(options, "tilemint_scan_options");
    const ArgumentList<max_extras> extras(given.extras, given.extra_count, read.stream.device(), "scan");
    scan(read.stream, read(x, "x"), read(out, "out"),
         {given.op == nullptr ? Operator() : given.op->op,
          given.exclusive != 0,
          extras.list(),
          read.if_given(given.offsets, "offsets"),
          {given.scratch, given.scratch_bytes},
          given.refuse_narrowing != 0});
  });
}

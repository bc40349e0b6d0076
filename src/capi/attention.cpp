#include "capi/boundary.hpp"

using namespace tilemint;
using namespace tilemint::capi;

namespace {

/// The arguments of tilemint_attention in their C++ form.
struct AttentionArguments {
  AttentionArguments(const TensorReader& read, const std::array<const tilemint_tensor*, 4>& tensors,
                     const tilemint_attention_options& given)
      : q(read(tensors[0], "q")),
        k(read(tensors[1], "k")),
        v(read(tensors[2], "v")),
        out(read(tensors[3], "out")),
        extras(given.extras, given.extra_count, read.stream.device(), "attention's extras"),
        options{.scale = given.scale == nullptr ? std::nullopt : std::optional(*given.scale),
                .causal = given.causal != 0,
                .window = given.window,
                .soft_cap = given.soft_cap,
                .scoring = given.scoring == nullptr ? std::nullopt : std::optional(given.scoring->scoring),
                .extras = extras.list(),
                .lse = read.if_given(given.lse, "lse"),
                .query_offsets = read.if_given(given.query_offsets, "query_offsets"),
                .key_offsets = read.if_given(given.key_offsets, "key_offsets"),
                .key_lengths = read.if_given(given.key_lengths, "key_lengths"),
                .page_table = read.if_given(given.page_table, "page_table"),
                .scratch = {given.scratch, given.scratch_bytes},
                .zero_outside = given.zero_outside != 0,
                .clear_lse_outside = given.clear_lse_outside != 0} {}

  Tensor q, k, v, out;
  ArgumentList<max_extras> extras;
  AttentionOptions options;
};

}  // namespace

tilemint_status tilemint_scoring_create(const char* score, const char* mask, const tilemint_code_options* options,
                                        tilemint_scoring* scoring) {
  return guarded([&] {
    tilemint_scoring& result = required(scoring, "scoring");
    const auto [names, code] = read_code_options(options);
    result = new tilemint_scoring_s{Scoring(score == nullptr ? "" : score, mask == nullptr ? "" : mask, names, code)};
  });
}

void tilemint_scoring_destroy(tilemint_scoring scoring) { delete scoring; }

tilemint_status tilemint_attention(tilemint_stream stream, const tilemint_tensor* q, const tilemint_tensor* k,
                                   const tilemint_tensor* v, const tilemint_tensor* out,
                                   const tilemint_attention_options* options) {
  return guarded([&] {
    const TensorReader read(stream, "attention");
    const AttentionArguments its(read, {q, k, v, out}, read_options(options, "tilemint_attention_options"));
    attention(read.stream, its.q, its.k, its.v, its.out, its.options);
  });
}

tilemint_status tilemint_attention_prepare(tilemint_stream stream, const tilemint_tensor* q, const tilemint_tensor* k,
                                           const tilemint_tensor* v, const tilemint_tensor* out,
                                           const tilemint_attention_options* options, size_t* scratch_bytes) {
  return guarded([&] {
    const TensorReader read(stream, "attention");
    const AttentionArguments its(read, {q, k, v, out}, read_options(options, "tilemint_attention_options"));
    prepare(attention_problem(its.q, its.k, its.v, its.out, its.options), read.stream, scratch_bytes);
  });
}

tilemint_status tilemint_merge_attention(tilemint_stream stream, const tilemint_tensor* outs,
                                         const tilemint_tensor* lses, const tilemint_tensor* out,
                                         const tilemint_tensor* lse) {
  return guarded([&] {
    const TensorReader read(stream, "merge_attention");
    merge_attention(read.stream, read(outs, "outs"), read(lses, "lses"), read(out, "out"), read.if_given(lse, "lse"));
  });
}

tilemint_status tilemint_append_kv(tilemint_stream stream, const tilemint_tensor* k, const tilemint_tensor* v,
                                   const tilemint_tensor* k_cache, const tilemint_tensor* v_cache,
                                   const tilemint_tensor* key_lengths, const tilemint_append_options* options) {
  return guarded([&] {
    const TensorReader read(stream, "append_kv");
    const auto given = read_options(options, "tilemint_append_options");
    append_kv(read.stream, read(k, "k"), read(v, "v"), read(k_cache, "k_cache"), read(v_cache, "v_cache"),
              read(key_lengths, "key_lengths"),
              {read.if_given(given.offsets, "offsets"), read.if_given(given.page_table, "page_table")});
  });
}

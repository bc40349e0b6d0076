#include "ops/attention/append.hpp"

#include "base/access.hpp"
#include "base/integers.hpp"
#include "base/profiler.hpp"
#include "driver/device_fault.hpp"
#include "ops/attention/tensors.hpp"
#include "ops/fixed_problem.hpp"
#include "ops/user_code.hpp"
#include "runtime/launch.hpp"
#include "tilemint/attention.hpp"

namespace tilemint {
namespace ops {
namespace {

constexpr std::string_view append_call = "append_kv";

void check_append(const AppendProblem& p) {
  if (p.dtype != DType::bf16 && p.dtype != DType::f16)
    refuse("append_kv: the keys are {}, but must be bf16 or f16", name_of(p.dtype));
  if (p.dim > 256) refuse("append_kv: the head size is {}, but must be at most 256", p.dim);
  if (p.page > max_length) refuse("append_kv: a cache has {} tokens in a row, but may have {}", p.page, max_length);
  check_rows(append_call, p.batch, p.kv_heads, p.tokens);
}

class AnyAppend final : public detail::AnyProblem {
 public:
  explicit AnyAppend(const AppendProblem& problem) : p_(problem) { check_append(p_); }

  [[nodiscard]] std::string line() const override {
    return fmt::format("append_kv batch={} kv_heads={} tokens={} dim={} dtype={}{}", p_.batch, p_.kv_heads, p_.tokens,
                       p_.dim, name_of(p_.dtype), p_.page == 0 ? "" : fmt::format(" page={}", p_.page));
  }

  [[nodiscard]] std::vector<Kernel> kernels(const Target& /*target*/) const override {
    if (std::min({p_.batch, p_.kv_heads, p_.tokens, p_.dim}) == 0) return {};
    return {built_in_kernel("#include \"attention/append.cuh\"\n", "append_kv")};
  }

  [[nodiscard]] Trial run(StreamRef stream) const override { return try_append(p_, stream); }

 private:
  AppendProblem p_;
};

/// Gives the number of sequences.
std::int64_t check_tensors(const Tensor& k, const Tensor& v, const Tensor& k_cache, const Tensor& v_cache,
                           const AppendOptions& options) {
  check_rank(append_call, {"k", k}, options.offsets ? 3 : 4,
             options.offsets ? "[tokens, kv_heads, dim], since there are offsets" : "[batch, kv_heads, tokens, dim]");
  check_rank(append_call, {"k_cache", k_cache}, 4,
             options.page_table ? "[pages, kv_heads, page, dim]" : "[batch, kv_heads, keys, dim]");
  check_extents(append_call, {"v", v}, {"k", k});
  check_extents(append_call, {"v_cache", v_cache}, {"k_cache", k_cache});
  for (const Named& other : {Named("v", v), Named("k_cache", k_cache), Named("v_cache", v_cache)})
    check_type(append_call, other, k.dtype());
  if (k.extent(1) != k_cache.extent(1) || k.extent(-1) != k_cache.extent(-1)) {
    refuse("append_kv: k is {} but k_cache is {}; their heads and head sizes must match", k.shape_text(),
           k_cache.shape_text());
  }
  const std::int64_t batch = options.offsets ? count_sequences(append_call, {"offsets", options.offsets}) : k.extent(0);
  if (!options.page_table && k_cache.extent(0) != batch)
    refuse("append_kv: k_cache is {}, but the batch has {} sequences", k_cache.shape_text(), batch);
  check_rows(append_call, batch, 1, 1);
  return batch;
}

}  // namespace

Problem parse_append(const Fields& fields) {
  fields.allow({"batch", "kv_heads", "tokens", "dim", "dtype", "page"});
  return from_state<Problem>(std::make_shared<const AnyAppend>(
      AppendProblem{fields.count("batch", 1), fields.count("kv_heads"), fields.count("tokens"), fields.count("dim"),
                    fields.count("page", 0), parse_dtype(fields.text("dtype"))}));
}

}  // namespace ops

void append_kv(StreamRef stream, const Tensor& k, const Tensor& v, const Tensor& k_cache, const Tensor& v_cache,
               const Tensor& key_lengths, const AppendOptions& options) {
  using namespace ops;
  const ProfilerRange range("append_kv");
  const std::int64_t batch = check_tensors(k, v, k_cache, v_cache, options);
  check_per_sequence(append_call, {"key_lengths", key_lengths}, 1, batch);
  check_per_sequence(append_call, {"page_table", options.page_table}, 2, batch);
  const Tensor keys = by_head(k);
  const Tensor values = by_head(v);
  AppendProblem problem{keys.extent(0), keys.extent(1), keys.extent(2), keys.extent(3), k_cache.extent(2), k.dtype()};
  check_append(problem);
  if (!options.page_table) problem.page = 0;
  if (batch == 0 || k.size() == 0) return;
  if (k_cache.size() == 0) refuse("append_kv: k_cache is {}, which has no room for any token", k_cache.shape_text());

  const driver::CallScope scope(stream.device());
  const std::array<Named, 7> tensors{{{"k_cache", k_cache},
                                      {"v_cache", v_cache},
                                      {"k", k},
                                      {"v", v},
                                      {"key_lengths", key_lengths},
                                      {"offsets", options.offsets},
                                      {"page_table", options.page_table}}};
  check_memory(append_call, stream, tensors, 2);
  const runtime::Loaded& kernel = *loaded_kernels<AppendProblem, AnyAppend>(problem, stream)[0];
  const Tensor faults = driver::fault_word(stream.device());
  const std::array<Argument, 8> arguments{
      keys,    values, or_absent(options.offsets, 1), key_lengths, or_absent(options.page_table, 2), k_cache,
      v_cache, faults};
  const std::int64_t blocks = ceil_div(k.size() / k.extent(-1), kernel.description.tile_rows) *
                              ceil_div(k.extent(-1), kernel.description.tile_cols);
  runtime::launch(kernel, stream, arguments, runtime::shape_with(kernel, stream, blocks));
}

}  // namespace tilemint

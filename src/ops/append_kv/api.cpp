#include <cmath>

#include "ops/append_kv/arguments.hpp"
#include "ops/attention/sequences.hpp"

namespace tilemint {
namespace ops {
namespace {

constexpr std::string_view append_call = "append_kv";

struct AppendProblem {
  std::int64_t batch = 0;
  std::int64_t kv_heads = 0;
  std::int64_t tokens = 0;  ///< The new ones of each sequence.
  std::int64_t dim = 0;
  std::int64_t page = 0;  ///< 0 without pages.
  DType dtype{};
  std::array<std::uint8_t, 7> padding{};

  static std::string_view name() { return append_call; }
  [[nodiscard]] bool is_empty() const { return std::min({batch, kv_heads, tokens, dim}) == 0; }

  void fields(Fields& line) {
    line.shown("batch", batch, 1);
    line.required("kv_heads", kv_heads);
    line.required("tokens", tokens);
    line.required("dim", dim);
    line.required("dtype", dtype);
    line.optional("page", page, 0);
  }

  void check() const {
    if (dtype != DType::bf16 && dtype != DType::f16)
      refuse("append_kv: the keys are {}, but must be bf16 or f16", name_of(dtype));
    if (dim > 256) refuse("append_kv: the head size is {}, but must be at most 256", dim);
    if (page > max_length) refuse("append_kv: a cache has {} tokens in a row, but may have {}", page, max_length);
    check_rows(append_call, batch, kv_heads, tokens);
  }
};

/// Gives the number of sequences.
std::int64_t check_tensors(const AppendKvArguments& given) {
  const auto& [k, v, k_cache, v_cache, key_lengths, options] = given;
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
  check_per_sequence(append_call, {"key_lengths", key_lengths}, 1, batch);
  check_per_sequence(append_call, {"page_table", options.page_table}, 2, batch);
  return batch;
}

struct Append {
  class Reference;

  AppendProblem problem;
  const AppendKvArguments* given = nullptr;

  static Append describe(const AppendKvArguments& given) {
    const std::int64_t sequences = check_tensors(given);
    const Tensor keys = by_head(given.k);
    AppendProblem p{keys.extent(0), keys.extent(1),          keys.extent(2),
                    keys.extent(3), given.k_cache.extent(2), keys.dtype()};
    p.check();
    if (!given.options.page_table) p.page = 0;
    if (sequences == 0) p.batch = 0;
    if (!p.is_empty() && given.k_cache.size() == 0)
      refuse("append_kv: k_cache is {}, which has no room for any token", given.k_cache.shape_text());
    return {p, &given};
  }

  void enqueue(OnlyPlan /*plan*/, Launches& to) const {
    const KernelRef kernel = to.kernel("attention/append.cuh", "append_kv");
    if (to.is_dry()) return;
    const auto& [k, v, k_cache, v_cache, key_lengths, options] = *given;
    const std::int64_t rows = problem.batch * problem.kv_heads * problem.tokens;
    to.launch(kernel, Tiles{ceil_div(rows, kernel.tile_rows()) * ceil_div(problem.dim, kernel.tile_cols())},
              {by_head(k), by_head(v), or_absent(options.offsets, 1), key_lengths, or_absent(options.page_table, 2),
               k_cache, v_cache, to.fault_word()});
  }
};

/// The keys and the values are the halves of one sample, and so are their caches.
class Append::Reference : public SampleCall {
 public:
  Reference(const AppendProblem& problem, StreamRef stream) : SampleCall(stream), p_(problem) {
    lengths_.fill(static_cast<std::int32_t>(earlier + p_.tokens));
  }

  void with_arguments(const auto& f) const {
    const Tensor tokens = fresh_.reshaped({2 * p_.batch, p_.kv_heads, p_.tokens, p_.dim});
    const Tensor pages = caches_.reshaped({2 * p_.batch * each_, p_.kv_heads, page_, p_.dim});
    const auto half = [](const Tensor& both, int i) {
      return both.slice(0, i * both.extent(0) / 2, (i + 1) * both.extent(0) / 2);
    };
    AppendOptions options;
    if (p_.page > 0) options.page_table = table_on_device_.view({p_.batch, each_});
    f(AppendKvArguments{half(tokens, 0), half(tokens, 1), half(pages, 0), half(pages, 1), lengths_.view({p_.batch}),
                        options});
  }

  [[nodiscard]] double error(bool /*thorough*/) const {
    if (caches_.count_written() != fresh_.tensor().size()) return HUGE_VAL;
    return worst_error({2 * p_.batch, p_.kv_heads * p_.tokens, p_.dim}, 4096, [&](const Point& at) {
      const auto [entry, row, col] = at;
      const std::int64_t position = earlier + row % p_.tokens;
      const std::int64_t own = p_.page > 0 ? table_[entry % p_.batch * each_ + position / page_] : entry % p_.batch;
      const std::int64_t slot =
          ((entry / p_.batch * p_.batch * each_ + own) * p_.kv_heads + row / p_.tokens) * page_ + position % page_;
      return caches_(0, slot * p_.dim + col) == fresh_(0, (entry * p_.kv_heads * p_.tokens + row) * p_.dim + col)
                 ? 0
                 : HUGE_VAL;
    });
  }

  void count_work(Trial& trial) const { trial.bytes = 2 * bytes_of(fresh_.tensor()); }

 private:
  static constexpr std::int64_t earlier = 5;  ///< The tokens that each sequence has already.

  AppendProblem p_;
  std::int64_t page_ = p_.page > 0 ? p_.page : earlier + p_.tokens;
  std::int64_t each_ = ceil_div(earlier + p_.tokens, page_);
  const SampleRows& fresh_ = input(p_.dtype, 1, 2 * p_.batch * p_.kv_heads * p_.tokens * p_.dim);
  const SampleRows& caches_ = output(p_.dtype, 1, 2 * p_.batch * each_ * p_.kv_heads * page_ * p_.dim);
  std::vector<std::int32_t> table_ = shuffled_pages(p_.batch * each_, p_.batch* each_);
  Buffer<std::int32_t> table_on_device_{stream, std::span<const std::int32_t>(table_)};
  Buffer<std::int32_t> lengths_{stream, static_cast<std::size_t>(p_.batch)};
};

}  // namespace

Problem parse_append_kv(const Fields::Values& values) { return parse<Append>(values); }

}  // namespace ops

void append_kv(StreamRef stream, const Tensor& k, const Tensor& v, const Tensor& k_cache, const Tensor& v_cache,
               const Tensor& key_lengths, const AppendOptions& options) {
  ops::run<ops::Append>(stream, ops::AppendKvArguments{k, v, k_cache, v_cache, key_lengths, options});
}

Problem append_kv_problem(const Tensor& k, const Tensor& v, const Tensor& k_cache, const Tensor& v_cache,
                          const Tensor& key_lengths, const AppendOptions& options) {
  return ops::problem_of<ops::Append>(ops::AppendKvArguments{k, v, k_cache, v_cache, key_lengths, options});
}

}  // namespace tilemint

#include <cmath>

#include "ops/append_kv/arguments.hpp"
#include "ops/attention/sequences.hpp"

namespace tilemint {
namespace ops {
namespace {

struct AppendProblem {
  std::int64_t batch = 0;
  std::int64_t kv_heads = 0;
  std::int64_t tokens = 0;  ///< The new ones of each sequence.
  std::int64_t dim = 0;
  std::int64_t value_dim = 0;
  std::int64_t page = 0;  ///< 0 without pages.
  DType dtype{};
  DType cache{};
  DType slots = DType::i64;
  bool scatters = false;
  std::array<std::uint8_t, 4> padding{};

  [[nodiscard]] std::string_view name() const { return scatters ? "scatter_kv" : "append_kv"; }
  [[nodiscard]] bool is_empty() const { return std::min({batch, kv_heads, tokens, std::max(dim, value_dim)}) == 0; }

  void fields(Fields& line) {
    scatters ? static_cast<void>(batch = 1) : line.shown("batch", batch, 1);
    line.required("kv_heads", kv_heads);
    line.required("tokens", tokens);
    line.required("dim", dim);
    line.required("dtype", dtype);
    scatters ? line.required("page", page) : line.optional("page", page, 0);
    line.optional("v_dim", value_dim, dim);
    line.optional("kv_dtype", cache, dtype);
    if (scatters) line.optional("slots", slots, DType::i64);
  }

  void check() const {
    Refusals wrong(name());
    wrong.unless(dtype == DType::bf16 || dtype == DType::f16 || is_fp8(dtype),
                 "the keys are {}, but must be bf16, f16 or fp8", name_of(dtype));
    wrong.unless(cache == dtype || (is_fp8(cache) && !is_fp8(dtype)),
                 "k_cache is {}, but must be {} like the keys, or fp8 for keys of 16 bits", name_of(cache),
                 name_of(dtype));
    wrong.unless(std::max(dim, value_dim) <= 576, "the head size is {}, but must be at most 576",
                 std::max(dim, value_dim));
    wrong.unless(page <= max_length, "a cache has {} tokens in a row, but may have {}", page, max_length);
    wrong.unless(page > 0 || !scatters || is_empty(), "a page has no tokens");
    wrong.check([&] { check_index_type(name(), "slots", slots, 0); });
    wrong.check([&] { check_rows(name(), batch, kv_heads, tokens); });
    wrong.raise();
  }
};

/// The new keys or values, their cache and their scales.
struct Written {
  const Tensor* tokens = nullptr;
  const Tensor* cache = nullptr;
  const Tensor* scales = nullptr;
  double scale = 1;
};

struct Append {
  class Reference;

  AppendProblem problem;
  Written k{};
  Written v{};
  std::int64_t sequences = 1;
  const Tensor* where = nullptr;  ///< The lengths, or the slots.
  const AppendOptions* options = nullptr;

  template <class Arguments>
  requires std::is_same_v<Arguments, AppendKvArguments> || std::is_same_v<Arguments, ScatterKvArguments>
  static Append of(const Arguments& given, const Tensor& where) {
    const auto& options = given.options;
    return {.problem = {.scatters = std::is_same_v<Arguments, ScatterKvArguments>},
            .k = {&given.k, &given.k_cache, or_null(options.k_scale), options.k_scale_value},
            .v = {&given.v, &given.v_cache, or_null(options.v_scale), options.v_scale_value},
            .where = &where};
  }

  static Append describe(const AppendKvArguments& given) {
    Append call = of(given, given.key_lengths);
    const AppendOptions& options = *(call.options = &given.options);
    const std::string_view name = call.problem.name();
    call.check_ranks(options.offsets ? "[tokens, kv_heads, dim], since there are offsets" : "",
                     options.page_table.has_value());
    const std::int64_t batch =
        options.offsets ? count_sequences(name, {"offsets", options.offsets}) : given.k.extent(0);
    call.sequences = batch;
    Refusals wrong(name);
    wrong.unless(options.page_table || options.cache_rows || given.k_cache.extent(0) == batch,
                 "k_cache is {}, but the batch has {} sequences", given.k_cache.shape_text(), batch);
    wrong.check([&] { check_rows(name, batch, 1, 1); });
    wrong.check([&] { check_per_sequence(name, {"key_lengths", given.key_lengths}, 1, batch); });
    wrong.check([&] { check_per_sequence(name, {"cache_rows", options.cache_rows}, 1, batch); });
    wrong.check([&] {
      check_per_sequence(name, {"page_table", options.page_table}, 2, options.cache_rows ? -1 : batch);
    });
    call.finish(wrong);
    if (!options.page_table) call.problem.page = 0;
    return call;
  }

  static Append describe(const ScatterKvArguments& given) {
    Append call = of(given, given.slots);
    call.check_ranks("[tokens, kv_heads, dim]", true);
    call.problem.slots = given.slots.dtype();
    Refusals wrong(call.problem.name());
    wrong.check([&] { check_extents(call.problem.name(), {"slots", given.slots}, {"k", given.k}, 0, 2); });
    call.finish(wrong);
    return call;
  }

  /// `ragged` says what shape ragged keys have; it is empty if they are not.
  void check_ranks(std::string_view ragged, bool is_paged) const {
    Refusals wrong(problem.name());
    for (const Named& one : {Named("k", k.tokens), Named("v", v.tokens)})
      wrong.check([&] {
        check_rank(problem.name(), one, ragged.empty() ? 4 : 3,
                   ragged.empty() ? "[batch, kv_heads, tokens, dim]" : ragged);
      });
    for (const Named& one : {Named("k_cache", k.cache), Named("v_cache", v.cache)})
      wrong.check([&] {
        check_rank(problem.name(), one, 4, is_paged ? "[pages, kv_heads, page, dim]" : "[batch, kv_heads, keys, dim]");
      });
    wrong.raise();
  }

  void finish(Refusals& wrong) {
    AppendProblem& p = problem;
    const Tensor keys = by_head(*k.tokens);
    p = {keys.extent(0),     keys.extent(1), keys.extent(2),   keys.extent(3), v.tokens->extent(-1),
         k.cache->extent(2), keys.dtype(),   k.cache->dtype(), p.slots,        p.scatters};
    wrong.check([&] { check_all_but_last(p.name(), {"v", v.tokens}, {"k", k.tokens}, p.value_dim); });
    wrong.check([&] { check_all_but_last(p.name(), {"v_cache", v.cache}, {"k_cache", k.cache}, p.value_dim); });
    wrong.check([&] { check_type(p.name(), {"v", v.tokens}, p.dtype); });
    wrong.check([&] { check_type(p.name(), {"v_cache", v.cache}, p.cache); });
    wrong.unless(p.kv_heads == k.cache->extent(1) && p.dim == k.cache->extent(-1),
                 "k is {} but k_cache is {}; their heads and head sizes must match", k.tokens->shape_text(),
                 k.cache->shape_text());
    for (const auto& [name, one] : {std::pair("k_scale", k), std::pair("v_scale", v)}) {
      wrong.unless(p.cache != p.dtype || (one.scales == nullptr && one.scale == 1),
                   "there is a {}, but it is only for keys of 16 bits and a cache of fp8", name);
      wrong.unless(one.scale > 0, "{} is {}, but must be positive", name, one.scale);
      wrong.check([&, name = name, one = one] { check_f32(p.name(), name, one.scale); });
      wrong.check([&, name = name, one = one] { check_per_head(p.name(), {name, one.scales}, sequences, p.kv_heads); });
    }
    wrong.check([&] { p.check(); });
    if (sequences == 0) p.batch = 0;
    wrong.unless(p.is_empty() || k.cache->size() > 0, "k_cache is {}, which has no room for any token",
                 k.cache->shape_text());
    wrong.raise();
  }

  void enqueue(OnlyPlan /*plan*/, Launches& to) const {
    const AppendProblem& p = problem;
    const std::string types = p.cache != p.dtype
                                  ? fmt::format("{}, {}", device_name_of(p.dtype), device_name_of(p.cache))
                              : is_fp8(p.dtype) ? "tile::u8"
                                                : "tile::u16";
    const KernelRef kernel =
        p.scatters ? to.kernel("attention/append.cuh", "scatter_kv<{}, {}>", device_name_of(p.slots), types)
                   : to.kernel("attention/append.cuh", "append_kv<{}>", types);
    if (to.is_dry()) return;
    ArgumentList arguments;
    for (const Written& one : {k, v}) {
      arguments.add(by_head(*one.tokens));
      arguments.add(*one.cache);
      arguments.add(one.scales != nullptr ? unsqueezed(broadcast_to(*one.scales, {sequences, p.kv_heads}), 2)
                                          : absent(3));
      arguments.add(Argument(one.scale));
    }
    if (p.scatters) {
      arguments.add(*where);
    } else {
      for (const Tensor& numbers : {or_absent(options->offsets, 1), *where, or_absent(options->cache_rows, 1),
                                    or_absent(options->page_table, 2)})
        arguments.add(numbers);
      arguments.add(Argument(options->page_table.has_value()));
    }
    arguments.add(to.fault_word());
    const std::int64_t down = ceil_div(p.batch * p.kv_heads * p.tokens, kernel.tile_rows());
    to.launch(kernel, Tiles{down * ceil_div(std::max(p.dim, p.value_dim), kernel.tile_cols())}, {}, arguments);
  }
};

class Append::Reference : public SampleCall {
 public:
  Reference(const AppendProblem& problem, StreamRef stream) : SampleCall(stream), p_(problem) {
    lengths_.fill(static_cast<std::int32_t>(earlier + p_.tokens));
    if (p_.scatters)
      slots_.assign([&](std::int64_t token) { return static_cast<double>(slot_of(0, token)); }, p_.tokens);
  }

  void with_arguments(const auto& f) const {
    const auto tokens = [&](const Half& half) {
      const Tensor all = half.fresh.reshaped({p_.batch, p_.kv_heads, p_.tokens, half.dim});
      return p_.scatters
                 ? Tensor(all.data(), all.dtype(), {p_.tokens, p_.kv_heads, half.dim}, {half.dim, all.stride(1), 1})
                 : all;
    };
    const auto cache = [&](const Half& half) {
      return half.cache.reshaped({p_.batch * each_, p_.kv_heads, page_, half.dim});
    };
    if (p_.scatters)
      return f(ScatterKvArguments{
          tokens(k_), tokens(v_), cache(k_), cache(v_), Tensor(slots_.data(), p_.slots, {p_.tokens}), {}});
    AppendOptions options;
    if (p_.page > 0) options.page_table = table_on_device_.view({p_.batch, each_});
    f(AppendKvArguments{tokens(k_), tokens(v_), cache(k_), cache(v_), lengths_.view({p_.batch}), options});
  }

  [[nodiscard]] double error(bool /*thorough*/) const { return worse(error_of_half(k_), error_of_half(v_)); }

  void count_work(Trial& trial) const {
    trial.bytes = (bytes_of(k_.fresh.tensor()) + bytes_of(v_.fresh.tensor())) * (p_.cache == p_.dtype ? 2 : 1.5);
  }

 private:
  static constexpr std::int64_t earlier = 5;  ///< The tokens that each sequence has already.

  struct Half {
    std::int64_t dim;
    const SampleRows& fresh;
    const SampleRows& cache;
  };

  Half half_of(std::int64_t dim) {
    return {dim, input(p_.dtype, 1, p_.batch * p_.kv_heads * p_.tokens * dim),
            output(p_.cache, 1, p_.batch * each_ * p_.kv_heads * page_ * dim)};
  }

  [[nodiscard]] std::int64_t slot_of(std::int64_t sequence, std::int64_t token) const {
    const std::int64_t position = earlier + token;
    return (p_.page > 0 ? table_[sequence * each_ + position / page_] : sequence) * page_ + position % page_;
  }

  [[nodiscard]] double error_of_half(const Half& half) const {
    if (half.dim == 0) return 0;
    if (!is_fp8(p_.cache) && half.cache.count_written() != half.fresh.tensor().size()) return HUGE_VAL;
    return worst_error({p_.batch, p_.kv_heads * p_.tokens, half.dim}, 4096, [&](const Point& at) {
      const auto [sequence, row, col] = at;
      const std::int64_t slot = slot_of(sequence, row % p_.tokens);
      const double got =
          half.cache(0, ((slot / page_ * p_.kv_heads + row / p_.tokens) * page_ + slot % page_) * half.dim + col);
      std::array<std::byte, 2> rounded{};
      write_number(p_.cache, rounded.data(),
                   half.fresh(0, (sequence * p_.kv_heads * p_.tokens + row) * half.dim + col));
      return got == read_number(p_.cache, rounded.data()) ? 0 : HUGE_VAL;
    });
  }

  AppendProblem p_;
  std::int64_t page_ = p_.page > 0 ? p_.page : earlier + p_.tokens;
  std::int64_t each_ = ceil_div(earlier + p_.tokens, page_);
  Half k_ = half_of(p_.dim);
  Half v_ = half_of(p_.value_dim);
  std::vector<std::int32_t> table_ = shuffled_pages(p_.batch * each_, p_.batch* each_);
  Buffer<std::int32_t> table_on_device_{stream, std::span<const std::int32_t>(table_)};
  Buffer<std::int32_t> lengths_{stream, static_cast<std::size_t>(p_.batch)};
  Sample slots_{stream, p_.slots, p_.tokens};
};

}  // namespace

Problem parse_append_kv(const Fields::Values& values) { return parse<Append>(values); }
Problem parse_scatter_kv(const Fields::Values& values) { return parse<Append>(values, {.scatters = true}); }

}  // namespace ops

void append_kv(StreamRef stream, const Tensor& k, const Tensor& v, const Tensor& k_cache, const Tensor& v_cache,
               const Tensor& key_lengths, const AppendOptions& options) {
  ops::run<ops::Append>(stream, ops::AppendKvArguments{k, v, k_cache, v_cache, key_lengths, options});
}

Problem append_kv_problem(const Tensor& k, const Tensor& v, const Tensor& k_cache, const Tensor& v_cache,
                          const Tensor& key_lengths, const AppendOptions& options) {
  return ops::problem_of<ops::Append>(ops::AppendKvArguments{k, v, k_cache, v_cache, key_lengths, options});
}

void scatter_kv(StreamRef stream, const Tensor& k, const Tensor& v, const Tensor& k_cache, const Tensor& v_cache,
                const Tensor& slots, const ScatterOptions& options) {
  ops::run<ops::Append>(stream, ops::ScatterKvArguments{k, v, k_cache, v_cache, slots, options});
}

Problem scatter_kv_problem(const Tensor& k, const Tensor& v, const Tensor& k_cache, const Tensor& v_cache,
                           const Tensor& slots, const ScatterOptions& options) {
  return ops::problem_of<ops::Append>(ops::ScatterKvArguments{k, v, k_cache, v_cache, slots, options});
}

}  // namespace tilemint

#include "ops/append_kv/append.hpp"
#include "ops/append_kv/reference.hpp"

namespace tilemint {
namespace ops {
namespace {

template <class Arguments>
requires std::is_same_v<Arguments, AppendKvArguments> || std::is_same_v<Arguments, ScatterKvArguments> Append
append_of(const Arguments& given, const Tensor& where, AppendProblem::Kind kind) {
  const auto& options = given.options;
  return {.problem = {.kind = kind},
          .k = {&given.k, &given.k_cache, options.k_scale, options.k_scale_value},
          .v = {&given.v, &given.v_cache, options.v_scale, options.v_scale_value},
          .where = &where};
}

}  // namespace

void AppendProblem::fields(Fields& line) {
  scatters() ? static_cast<void>(batch = 1) : line.shown("batch", batch, 1);
  line.required("kv_heads", kv_heads);
  line.required("tokens", tokens);
  line.required("dim", dim);
  line.required("dtype", dtype);
  scatters() ? line.required("page", page) : line.optional("page", page, 0);
  line.optional("v_dim", value_dim, dim);
  line.optional("kv_dtype", cache, dtype);
  if (scatters()) line.optional("slots", slots, DType::i64);
}

void AppendProblem::check() const {
  Refusals wrong(name());
  wrong.unless(dtype == DType::bf16 || dtype == DType::f16 || is_fp8(dtype),
               "the keys are {}, but must be bf16, f16 or fp8", name_of(dtype));
  wrong.unless(cache == dtype || (is_fp8(cache) && !is_fp8(dtype)),
               "k_cache is {}, but must be {} like the keys, or fp8 for keys of 16 bits", name_of(cache),
               name_of(dtype));
  wrong.unless(std::max(dim, value_dim) <= 576, "the head size is {}, but must be at most 576",
               std::max(dim, value_dim));
  wrong.unless(page <= max_length, "a cache has {} tokens in a row, but may have {}", page, max_length);
  wrong.unless(page > 0 || !scatters() || is_empty(), "a page has no tokens");
  wrong.check([&] { check_index_type(name(), "slots", slots, 0); });
  wrong.check([&] { check_rows(name(), batch, kv_heads, tokens); });
  wrong.raise();
}

Append Append::describe(const AppendKvArguments& given, AppendProblem::Kind kind) {
  Append call = append_of(given, given.key_lengths, kind);
  const AppendOptions& options = given.options;
  call.offsets = options.offsets;
  call.cache_rows = options.cache_rows;
  call.page_table = options.page_table;
  const std::string_view name = call.problem.name();
  call.check_ranks(options.offsets ? "[tokens, kv_heads, dim], since there are offsets" : "",
                   options.page_table.has_value());
  const std::int64_t batch = options.offsets ? count_sequences(name, {"offsets", options.offsets}) : given.k.extent(0);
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

Append Append::describe(const ScatterKvArguments& given) {
  Append call = append_of(given, given.slots, AppendProblem::Kind::scatter);
  call.check_ranks("[tokens, kv_heads, dim]", true);
  call.problem.slots = given.slots.dtype();
  Refusals wrong(call.problem.name());
  wrong.check([&] { check_extents(call.problem.name(), {"slots", given.slots}, {"k", given.k}, 0, 2); });
  call.finish(wrong);
  return call;
}

void Append::check_ranks(std::string_view ragged, bool is_paged) const {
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

void Append::finish(Refusals& wrong) {
  AppendProblem& p = problem;
  const Tensor keys = by_head(*k.tokens);
  p = {keys.extent(0),     keys.extent(1), keys.extent(2),   keys.extent(3), v.tokens->extent(-1),
       k.cache->extent(2), keys.dtype(),   k.cache->dtype(), p.slots,        p.kind};
  wrong.check([&] { check_all_but_last(p.name(), {"v", v.tokens}, {"k", k.tokens}, p.value_dim); });
  wrong.check([&] { check_all_but_last(p.name(), {"v_cache", v.cache}, {"k_cache", k.cache}, p.value_dim); });
  wrong.check([&] { check_type(p.name(), {"v", v.tokens}, p.dtype); });
  wrong.check([&] { check_type(p.name(), {"v_cache", v.cache}, p.cache); });
  wrong.unless(p.kv_heads == k.cache->extent(1) && p.dim == k.cache->extent(-1),
               "k is {} but k_cache is {}; their heads and head sizes must match", k.tokens->shape_text(),
               k.cache->shape_text());
  for (const auto& [name, one] : {std::pair("k_scale", k), std::pair("v_scale", v)}) {
    wrong.unless(p.cache != p.dtype || (!one.scales && one.scale == 1),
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

void Append::add_arguments(ArgumentList& arguments, Launches& to) const {
  for (const AppendedTensor& one : {k, v}) {
    arguments.add(by_head(*one.tokens));
    arguments.add(*one.cache);
    arguments.add(one.scales ? unsqueezed(broadcast_to(*one.scales, {sequences, problem.kv_heads}), 2) : absent(3));
    arguments.add(Argument(one.scale));
  }
  if (problem.scatters()) {
    arguments.add(*where);
  } else {
    for (const Tensor& numbers : {or_absent(offsets, 1), *where, or_absent(cache_rows, 1), or_absent(page_table, 2)})
      arguments.add(numbers);
    arguments.add(Argument(page_table.has_value()));
  }
  arguments.add(to.fault_word());
}

void Append::enqueue(OnlyPlan /*plan*/, Launches& to) const {
  const AppendProblem& p = problem;
  const std::string types = p.cache != p.dtype ? fmt::format("{}, {}", device_name_of(p.dtype), device_name_of(p.cache))
                            : is_fp8(p.dtype)  ? "tile::u8"
                                               : "tile::u16";
  const KernelRef kernel = p.scatters()
                               ? to.kernel("attention/append.cuh", "scatter_kv<{}, {}>", device_name_of(p.slots), types)
                               : to.kernel("attention/append.cuh", "append_kv<{}>", types);
  if (to.is_dry()) return;
  ArgumentList arguments;
  add_arguments(arguments, to);
  const std::int64_t down = ceil_div(p.batch * p.kv_heads * p.tokens, kernel.tile_rows());
  to.launch(kernel, Tiles{down * ceil_div(std::max(p.dim, p.value_dim), kernel.tile_cols())}, {}, arguments);
}

class Append::Reference : public SampleCall {
 public:
  Reference(const AppendProblem& problem, StreamRef stream) : SampleCall(stream), p_(problem) {
    if (p_.scatters())
      slots_.assign([&](std::int64_t token) { return static_cast<double>(places_.slot_of(0, token)); }, p_.tokens);
  }

  void with_arguments(const auto& f) const {
    const auto tokens = [&](const Half& half) {
      const Tensor all = half.fresh.reshaped({p_.batch, p_.kv_heads, p_.tokens, half.dim});
      return p_.scatters()
                 ? Tensor(all.data(), all.dtype(), {p_.tokens, p_.kv_heads, half.dim}, {half.dim, all.stride(1), 1})
                 : all;
    };
    const auto cache = [&](const Half& half) { return places_.cache(half.cache, half.dim); };
    if (p_.scatters())
      return f(ScatterKvArguments{
          tokens(k_), tokens(v_), cache(k_), cache(v_), Tensor(slots_.data(), p_.slots, {p_.tokens}), {}});
    const AppendOptions options{.page_table = places_.page_table()};
    f(AppendKvArguments{tokens(k_), tokens(v_), cache(k_), cache(v_), places_.lengths(), options});
  }

  [[nodiscard]] double error(bool /*thorough*/) const {
    return worse(places_.error_of_copy(k_.fresh, k_.cache, k_.dim), places_.error_of_copy(v_.fresh, v_.cache, v_.dim));
  }

  void count_work(Trial& trial) const { trial.bytes = places_.bytes_moved(k_.fresh, v_.fresh); }

 private:
  struct Half {
    std::int64_t dim;
    const SampleRows& fresh;
    const SampleRows& cache;
  };

  Half half_of(std::int64_t dim) {
    return {dim, input(p_.dtype, 1, p_.batch * p_.kv_heads * p_.tokens * dim),
            output(p_.cache, 1, places_.rows() * dim)};
  }

  AppendProblem p_;
  AppendPlaces places_{p_, stream};
  Half k_ = half_of(p_.dim);
  Half v_ = half_of(p_.value_dim);
  Sample slots_{stream, p_.slots, p_.tokens};
};

Problem parse_append_kv(const Fields::Values& values) { return parse<Append>(values); }
Problem parse_scatter_kv(const Fields::Values& values) {
  return parse<Append>(values, {.kind = AppendProblem::Kind::scatter});
}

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

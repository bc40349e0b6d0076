// A layer's problem: its line, its limits, and its two products with their plans.
#include <algorithm>

#include "base/text.hpp"
#include "moe/config.cuh"
#include "ops/moe/moe.hpp"

namespace tilemint::ops {
namespace {

constexpr std::int64_t max_experts = kernels::routing_threads;
constexpr std::int64_t max_choices = 32;

void weights_fields(Fields& line, MoeProblem& p) {
  p.up.packing.fields(line);
  bool differs = p.down.packing != p.up.packing;
  line.optional("mixed", differs, false);
  Packing own = differs ? p.down.packing : Packing{};
  own.fields(line, {"down_weights", "down_group", "down_zeros", "down_permuted"});
  if (own && !differs) refuse("down_weights needs mixed=1");
  p.down.packing = differs ? own : p.up.packing;
  line.optional("fp8", p.is_fp8, false);
  int order = (p.up.along_k ? 0 : 2) + (p.down.along_k ? 0 : 1);
  line.choice("layout", order, {"tt", "tn", "nt", "nn"});
  p.up.along_k = order < 2;
  p.down.along_k = order % 2 == 0;
}

/// A field of letters, each of which stands for a flag that has the value `meant`.
void letters_field(Fields& line, std::string_view name, std::string_view letters, std::initializer_list<bool*> flags,
                   bool meant) {
  std::string given;
  for (std::size_t i = 0; i < letters.size(); ++i) given += *flags.begin()[i] == meant ? letters.substr(i, 1) : "";
  if (given.empty()) given = "none";
  line.optional(name, given, "none");
  given = lower_case(given);
  if (given != "none" && given.find_first_not_of(letters) != std::string::npos)
    refuse("{} is '{}', but it must be none, or some of the letters {}", name, given, letters);
  for (std::size_t i = 0; i < letters.size(); ++i)
    *flags.begin()[i] = (given.find(letters[i]) != std::string::npos) == meant;
}

GemmProblem product_of(const MoeProblem& p, const ExpertWeights& weights, std::int64_t rows) {
  GemmProblem product{.batch = p.local, .m = rows, .b_batch = p.local};
  product.dtype = product.b_dtype = p.is_fp8 ? DType::e4m3 : p.dtype;
  product.out = p.dtype;
  product.b = {weights.along_k, weights.aligned};
  product.scaling = p.is_fp8 ? Scaling::blocks : Scaling::none;
  product.schedule = Schedule::listed;
  product.packing = weights.packing;
  if (weights.has_bias) product.epilogue[term::bias] = {Spread::row, p.biases};
  return product;
}

}  // namespace

const Epilogue& clamped_gate() {
  // These comparisons keep a NaN, as fmin and fmax would not.
  static const auto& epilogue = *new Epilogue(
      "((up > limit ? limit : up < -limit ? -limit : up) + offset) * (gate > limit ? limit : gate) * "
      "tilemint::kernels::fast_sigmoid(alpha * (gate > limit ? limit : gate))",
      {"limit", "alpha", "offset"});
  return epilogue;
}

void MoeProblem::fields(Fields& line) {
  line.required("tokens", tokens);
  line.required("hidden", hidden);
  line.required("intermediate", intermediate);
  line.required("experts", experts);
  line.optional("local", local, experts);
  line.required("top_k", top_k);
  line.required("dtype", dtype);
  line.optional("out", out, dtype);
  line.optional("logits", logits, dtype);
  const auto type_or_none = [&](std::string_view name, bool& has, DType& type) {
    std::string word(has ? name_of(type) : "none");
    line.optional(name, word, "none");
    if ((has = lower_case(word) != "none")) type = parse_dtype(word);
  };
  type_or_none("ids", has_ids, ids);
  line.choice("scoring", scoring, {"softmax", "sigmoid"});
  type_or_none("router_bias", has_router_bias, router_bias);
  line.optional("groups", groups, 1);
  line.optional("top_groups", top_groups, groups);
  weights_fields(line, *this);
  line.choice("gate", gating, {"separate", "interleaved", "none"});
  line.choice("activation", activation, {"silu", "gelu", "gelu_tanh", "relu"});
  line.optional("clamped", is_clamped, false);
  letters_field(line, "biases", "ugd", {&up.has_bias, &has_gate_bias, &down.has_bias}, true);
  if (gating == Gating::interleaved) has_gate_bias = up.has_bias;
  line.optional("bias_dtype", biases, dtype);
  letters_field(line, "unaligned", "xud", {&x_aligned, &up.aligned, &down.aligned}, false);
  for (ExpertWeights* weights : {&up, &down}) {
    weights->aligned |= static_cast<bool>(weights->packing);
    weights->along_k |= weights->packing || !weights->aligned;
  }
}

void MoeProblem::check() const {
  Refusals wrong(name());
  wrong.unless(dtype == DType::bf16 || dtype == DType::f16, "x is {}, but must be bf16 or f16", name_of(dtype));
  wrong.unless(out == dtype || out == DType::f32, "out is {}, but must be f32 or the type of x", name_of(out));
  for (const auto& [what, type] :
       {std::pair("router_logits", logits), {"router_bias", router_bias}, {"a bias", biases}})
    wrong.unless(is_float(type) && type != DType::f64, "{} is {}, but must be bf16, f16 or f32", what, name_of(type));
  wrong.check([&] { check_index_type(name(), "expert_ids", ids, 0); });
  wrong.unless(experts >= 1 && experts <= max_experts, "there are {} experts, but may be 1 to {}", experts,
               max_experts);
  wrong.unless(local >= 1 && local <= experts, "the weights are of {} experts, but may be of 1 to all {}", local,
               experts);
  const bool divides = groups >= 1 && groups <= 32 && experts % groups == 0;
  wrong.unless(divides, "groups is {}, but must divide the {} experts, and be at most 32", groups, experts);
  wrong.unless(top_groups >= 1 && top_groups <= groups, "top_groups is {}, but may be 1 to the {} groups", top_groups,
               groups);
  const std::int64_t most =
      has_ids || !divides ? max_choices
                          : std::min(max_choices, experts / groups * std::clamp<std::int64_t>(top_groups, 1, groups));
  wrong.unless(top_k >= 1 && top_k <= most, "top_k is {}, but may be 1 to {}{}", top_k, most,
               top_groups < groups && most < max_choices ? ", the experts of its top_groups" : "");
  wrong.unless(!has_ids || (!has_router_bias && groups == 1 && scoring == RouterScoring::softmax),
               "expert_ids are a routing that is made already, and take no scoring, router_bias or groups");
  wrong.unless(std::min(hidden, intermediate) >= 1 && std::max(hidden, intermediate) <= 1 << 20,
               "the hidden size is {} and the intermediate size {}, but each may be 1 to 2^20", hidden, intermediate);
  wrong.unless(tokens <= 1 << 23, "there are {} tokens, but may be at most 2^23", tokens);
  wrong.unless(!is_clamped || (gating != Gating::none && activation == ExpertActivation::silu),
               "gate_limit, gate_alpha and up_offset are for a gate with silu");
  wrong.unless(!has_gate_bias || gating != Gating::none, "there is a gate_bias, but no gate");
  if (is_fp8) {
    wrong.unless((hidden | intermediate) % 128 == 0,
                 "with fp8 in blocks, the hidden size {} and the intermediate size {} must be multiples of 128", hidden,
                 intermediate);
    wrong.unless(!up.packing && !down.packing && gating != Gating::interleaved,
                 "fp8 in blocks can be neither packed nor interleaved");
  }
  wrong.raise();
}

GemmProblem MoeProblem::up_problem(std::int64_t rows) const {
  GemmProblem product = product_of(*this, up, rows);
  product.n = intermediate;
  product.k = hidden;
  product.tokens = tokens;
  product.schedule = Schedule::routed;
  product.a.aligned = x_aligned || is_fp8;
  product.gate_aligned = up.aligned;
  if (is_fp8) product.out = DType::e4m3;
  // Where the rows are contiguous, every other row is a tensor as good as any.
  product.interleaved = gating == Gating::interleaved && (up.packing || !up.along_k);
  EpilogueShape& epilogue = product.epilogue;
  epilogue.gated = gating != Gating::none;
  if (has_gate_bias) epilogue[term::gate_bias] = {Spread::row, biases};
  if (is_clamped) {
    epilogue.extras =
        Extras::of(name(), &state_of(clamped_gate()), std::array<Argument, 3>{0.0, 0.0, 0.0}, epilogue.rules(dtype));
  } else {
    epilogue.activation = activation_of(activation);
  }
  product.finish();
  return product;
}

GemmProblem MoeProblem::down_problem(std::int64_t rows) const {
  GemmProblem product = product_of(*this, down, rows);
  product.n = hidden;
  product.k = intermediate;
  product.finish();
  return product;
}

/// The two products do not affect one another, so the tuner varies one at a time.
Plans<MoePlan> Moe::plans(const MoeProblem& p, const Target& target, Search search) {
  const auto of = [&](const GemmProblem& product, Search::Kind kind) {
    Plans<GemmPlan> all = Gemm::plans(product, target, {kind});
    std::ranges::stable_sort(all, {}, &Estimated<GemmPlan>::microseconds);
    return all;
  };
  const GemmProblem up = p.up_problem(p.expected_rows());
  const GemmProblem down = p.down_problem(p.expected_rows());
  const Search::Kind first = search.kind == Search::general ? Search::general : Search::usual;
  const Estimated<GemmPlan> best_up = of(up, first).front();
  const Estimated<GemmPlan> best_down = of(down, first).front();
  Plans<MoePlan> plans;
  const auto add = [&](const Estimated<GemmPlan>& one, const Estimated<GemmPlan>& other) {
    plans.push_back({{one.plan, other.plan}, one.microseconds + other.microseconds});
  };
  add(best_up, best_down);
  if (search.kind != Search::wide) return plans;
  for (const auto& one : of(up, Search::wide)) {
    if (one.plan.name() != best_up.plan.name()) add(one, best_down);
  }
  for (const auto& one : of(down, Search::wide)) {
    if (one.plan.name() != best_down.plan.name()) add(best_up, one);
  }
  return plans;
}

}  // namespace tilemint::ops

// The entry points of moe, and the checks of its arguments.
#include <algorithm>

#include "ops/moe/reference.hpp"
#include "runtime/repack.hpp"

namespace tilemint {

void moe(StreamRef stream, const Tensor& x, const Tensor& router_logits, const Tensor& up, const Tensor& down,
         const Tensor& out, const MoeOptions& options) {
  ops::run<ops::Moe>(stream, ops::MoeArguments{x, router_logits, up, down, out, options});
}

Problem moe_problem(const Tensor& x, const Tensor& router_logits, const Tensor& up, const Tensor& down,
                    const Tensor& out, const MoeOptions& options) {
  return ops::problem_of<ops::Moe>(ops::MoeArguments{x, router_logits, up, down, out, options});
}

namespace ops {
namespace {

constexpr std::string_view moe_name = "moe";

/// [experts, rows, columns], whether or not they are packed.
std::array<std::int64_t, 3> expert_extents(const Named& weights, std::int64_t code) {
  const Tensor& tensor = *weights.tensor;
  if (code == 0) {
    check_rank(moe_name, weights, 3, "[experts, out features, in features]");
    return {tensor.extent(0), tensor.extent(1), tensor.extent(2)};
  }
  const WeightLayout layout = check_packed(moe_name, weights.name, tensor, code);
  if (tensor.rank() < 2) refuse("moe: {} is one packed matrix, but must have one for each expert", weights.name);
  return {tensor.extent(0), layout.n, layout.k};
}

void read_extents(const MoeArguments& given, MoeProblem& p) {
  const MoeOptions& options = given.options;
  Refusals wrong(moe_name);
  wrong.check([&] { check_rank(moe_name, {"x", given.x}, 2, "[tokens, hidden]"); });
  wrong.check([&] {
    check_rank(moe_name, {"router_logits", given.router_logits}, 2,
               options.expert_ids ? "[tokens, top_k]" : "[tokens, experts]");
  });
  std::array<std::int64_t, 3> down{};
  wrong.check([&] { down = expert_extents({"down", given.down}, options.down_weights); });
  wrong.unless(!options.interleaved || (!options.gate && !options.gate_bias),
               "with interleaved, up and up_bias hold the gate too, so there is no gate or gate_bias");
  wrong.unless(options.scoring <= RouterScoring::sigmoid, "{} is not a scoring", static_cast<int>(options.scoring));
  wrong.unless(options.activation <= ExpertActivation::relu, "{} is not an activation",
               static_cast<int>(options.activation));
  wrong.unless(given.x.dtype() == DType::bf16 || given.x.dtype() == DType::f16, "x is {}, but must be bf16 or f16",
               name_of(given.x.dtype()));
  wrong.unless(options.top_k != 0 || options.expert_ids.has_value(), "top_k is missing");
  wrong.unless((options.groups == 0) == (options.top_groups == 0), "groups and top_groups go together");
  wrong.raise();
  p.tokens = given.x.extent(0);
  p.hidden = given.x.extent(1);
  p.local = down[0];
  p.intermediate = down[2];
  const std::int64_t columns = given.router_logits.extent(1);
  p.top_k = options.top_k != 0 ? options.top_k : columns;
  p.experts = options.experts != 0 ? options.experts : options.expert_ids ? p.local : columns;
  p.groups = options.groups != 0 ? options.groups : 1;
  p.top_groups = options.top_groups != 0 ? options.top_groups : 1;
}

/// The extents follow from x and down.
void check_tensors(const MoeArguments& given, const MoeProblem& p) {
  const MoeOptions& options = given.options;
  Refusals wrong(moe_name);
  const auto expect_extents = [&](std::string_view name, Dims got, Dims extents, std::string_view meaning) {
    const auto text = [](Dims dims) { return Tensor(nullptr, DType::u8, dims).shape_text(); };
    wrong.unless(std::ranges::equal(got, extents), "{} is {}, but must be {}: {}", name, text(got), text(extents),
                 meaning);
  };
  const auto expect = [&](const Named& one, Dims extents, std::string_view meaning, std::optional<DType> dtype = {}) {
    if (one.tensor == nullptr) return;
    expect_extents(one.name, one.tensor->extents(), extents, meaning);
    if (dtype) wrong.check([&] { check_type(moe_name, one, *dtype); });
  };
  const auto expect_weights = [&](const Named& one, std::int64_t code, const Named& scale, std::int64_t rows,
                                  std::int64_t cols, std::string_view meaning) {
    wrong.unless((scale.tensor != nullptr) == (p.is_fp8 && one.tensor != nullptr),
                 "{} is needed if {} is of e4m3, and only then", scale.name, one.name);
    if (one.tensor == nullptr) return;
    wrong.check([&] {
      expect_extents(one.name, std::span<const std::int64_t>(expert_extents(one, code)), {p.local, rows, cols},
                     meaning);
    });
    if (code == 0) wrong.check([&] { check_type(moe_name, one, p.is_fp8 ? DType::e4m3 : p.dtype); });
    expect(scale, {p.local, ceil_div(rows, 128), ceil_div(cols, 128)}, "one for each block of 128x128", DType::f32);
    wrong.unless(
        scale.tensor == nullptr || std::ranges::all_of(scale.tensor->strides(),
                                                       [](std::int64_t stride) { return std::abs(stride) < 1 << 29; }),
        "the strides of {} must be less than 2^29", scale.name);
  };
  const std::string_view of_up = options.interleaved ? "[experts, 2 x intermediate, hidden], to suit x and down"
                                                     : "[experts, intermediate, hidden], to suit x and down";
  expect_weights({"up", given.up}, options.up_weights, {"up_scale", options.up_scale}, p.up_rows(), p.hidden, of_up);
  expect_weights({"gate", options.gate}, options.up_weights, {"gate_scale", options.gate_scale}, p.intermediate,
                 p.hidden, of_up);
  expect_weights({"down", given.down}, options.down_weights, {"down_scale", options.down_scale}, p.hidden,
                 p.intermediate, "[experts, hidden, intermediate]");
  expect({"out", given.out}, {p.tokens, p.hidden}, "as x is");
  expect({"residual", options.residual}, {p.tokens, p.hidden}, "as x is", p.out);
  expect({"router_logits", given.router_logits}, {p.tokens, p.has_ids ? p.top_k : p.experts},
         p.has_ids ? "a weight for each of expert_ids" : "[tokens, experts]");
  expect({"expert_ids", options.expert_ids}, {p.tokens, p.top_k}, "[tokens, top_k]");
  expect({"router_bias", options.router_bias}, {p.experts}, "one for each expert");
  expect({"up_bias", options.up_bias}, {p.local, p.up_rows()}, "one for each row of up", p.biases);
  expect({"gate_bias", options.gate_bias}, {p.local, p.intermediate}, "one for each row of the gate", p.biases);
  expect({"down_bias", options.down_bias}, {p.local, p.hidden}, "one for each row of down", p.biases);
  if (options.first_expert) {
    wrong.unless(*options.first_expert >= 0 && *options.first_expert <= p.experts - p.local,
                 "first_expert is {} and the weights are of {} experts, but there are {} in all", *options.first_expert,
                 p.local, p.experts);
  } else {
    wrong.unless(p.local >= p.experts,
                 "there are {} experts, but the weights are of {}; if those are a part, give first_expert", p.experts,
                 p.local);
  }
  wrong.unless(options.gate_limit >= 0, "gate_limit is {}, but must be positive", options.gate_limit);
  for (const auto& [name, value] : {std::pair("routed_scale", options.routed_scale),
                                    {"gate_limit", options.gate_limit},
                                    {"gate_alpha", options.gate_alpha},
                                    {"up_offset", options.up_offset}})
    wrong.check([&, name = name, value = value] { check_f32(moe_name, name, value); });
  wrong.check([&] { p.check(); });
  wrong.raise();
}

void read_layout(ExpertWeights& weights, std::int64_t code, const Tensor& tensor, const Tensor* gate = nullptr) {
  if (code != 0) return;
  const auto is_aligned = [&](bool along_k) {
    return runtime::is_aligned_operand(tensor, !along_k) &&
           (gate == nullptr || runtime::is_aligned_operand(*gate, !along_k));
  };
  weights.along_k = is_aligned(true) || !is_aligned(false);
  weights.aligned = is_aligned(weights.along_k);
}

}  // namespace

Problem parse_moe(const Fields::Values& values) { return parse<Moe>(values); }

Moe Moe::describe(const MoeArguments& given) {
  const MoeOptions& options = given.options;
  MoeProblem p{.dtype = given.x.dtype(), .out = given.out.dtype(), .logits = given.router_logits.dtype()};
  read_extents(given, p);
  p.gating = options.interleaved ? Gating::interleaved : options.gate ? Gating::separate : Gating::none;
  p.scoring = options.scoring;
  p.activation = options.activation;
  p.is_fp8 = given.down.dtype() == DType::e4m3;
  p.is_clamped = options.gate_limit != 0 || options.gate_alpha != 1 || options.up_offset != 0;
  if ((p.has_ids = options.expert_ids.has_value())) p.ids = options.expert_ids->dtype();
  if ((p.has_router_bias = options.router_bias.has_value())) p.router_bias = options.router_bias->dtype();
  p.up.has_bias = options.up_bias.has_value();
  p.down.has_bias = options.down_bias.has_value();
  p.has_gate_bias = options.interleaved ? p.up.has_bias : options.gate_bias.has_value();
  const std::optional<Tensor>& bias = options.up_bias     ? options.up_bias
                                      : options.gate_bias ? options.gate_bias
                                                          : options.down_bias;
  p.biases = bias ? bias->dtype() : p.dtype;
  if (options.up_weights != 0) p.up.packing = Packing::of(check_packed(moe_name, "up", given.up, options.up_weights));
  if (options.down_weights != 0) p.down.packing = Packing::of(WeightLayout::from_code(options.down_weights));
  check_tensors(given, p);
  read_layout(p.up, options.up_weights, given.up, or_null(options.gate));
  read_layout(p.down, options.down_weights, given.down);
  p.x_aligned = runtime::is_aligned_operand(given.x, false);
  return {p, &given};
}

}  // namespace ops
}  // namespace tilemint

#include "ops/gemm/reference.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>

namespace tilemint::ops {
namespace {

/// A sample's batch has two dimensions, so that an operand can be broadcast along one of them.
std::int64_t inner_batch(const GemmProblem& p) {
  if (p.is_grouped()) return std::max<std::int64_t>(p.batch, 1);
  if (p.a_batch > 1 && p.a_batch < p.batch) return p.a_batch;
  if (p.b_batch > 1 && p.b_batch < p.batch) return p.batch / p.b_batch;
  for (std::int64_t outer = 2; p.rank > 3 && outer * outer <= p.batch; ++outer) {
    if (p.batch % outer == 0) return p.batch / outer;
  }
  return std::max<std::int64_t>(p.batch, 1);
}

/// The error of a sum, relative to that of its terms' magnitudes.
double summing_error(const GemmProblem& p) {
  const double root = std::sqrt(static_cast<double>(p.k));
  if (p.accumulator_type() == DType::i32) return 0;
  if (p.dtype == DType::f64) return 0x1p-53 * (4 + root);
  // Tensor cores cut each partial sum instead of rounding it, so that the errors can all have one sign.
  return 0x1p-23 * (4 + root) + (!is_fp8(p.dtype) ? 0 : p.fast_sums ? 0x1p-15 * (8 + root) : 0x1p-12);
}

}  // namespace

double activate(Activation activation, double x) {
  switch (activation) {
    case Activation::relu: return std::max(x, 0.0);
    case Activation::gelu: return x / 2 * (1 + std::erf(x / std::sqrt(2.0)));
    case Activation::gelu_tanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Activation::silu: return x / (1 + std::exp(-x));
    default: return x;
  }
}

double GemmProblem::tolerance() const {
  const double summing = dtype == DType::f64 ? 0x1p-36 : !is_fp8(dtype) ? 0x1p-10 : fast_sums ? 0x1p-4 : 0x1p-8;
  return std::max(has_out_scales() ? 0.25 : 4 * rounding_of(out), summing);
}

Gemm::Reference::Reference(const GemmProblem& problem, StreamRef stream) : SampleCall(stream), problem_(problem) {
  const GemmProblem& p = problem;
  const EpilogueShape& epilogue = p.epilogue;
  add(slot::a, p.dtype, p.a_batch, p.m, p.k, p.a);
  add_weights(slot::b, p.b);
  add(slot::out, p.out, p.out_batch(), p.m, p.n, p.c);
  add_output(*samples_[slot::out]);
  if (p.has_out_scales()) {
    add(slot::out_scales, DType::f32, p.out_batch(), p.m, ceil_div(p.n, 128), {});
    add_output(*samples_[slot::out_scales]);
  }
  if (epilogue.gated) add_weights(slot::gate, {p.b.column_major, p.gate_aligned});
  add_scales();
  if (p.is_grouped()) add_offsets();
  for (std::size_t index = 0; index < term::scale_a; ++index) {
    const Operand& term = epilogue[index];
    if (!term.is_tensor()) continue;
    add(slot::first_term + index, term.dtype, term.spread == Spread::matrix ? p.out_batch() : 1,
        term.spread == Spread::row ? 1 : p.m, term.spread == Spread::column ? 1 : p.n,
        {term.spread == Spread::matrix && p.c.column_major, true});
  }
  options_ = {.alpha = epilogue[term::alpha] ? 0.75 : 1,
              .beta = epilogue[term::beta] ? -1.5 : 0,
              .c = tensors_[slot::first_term + term::c],
              .bias = tensors_[slot::first_term + term::bias],
              .activation = epilogue.activation,
              .gate = tensors_[slot::gate],
              .gate_bias = tensors_[slot::first_term + term::gate_bias],
              .residual = tensors_[slot::first_term + term::residual],
              .tf32 = p.tf32,
              .batch_invariant = p.batch_invariant,
              .scale_a = tensors_[slot::scale_a],
              .scale_b = tensors_[slot::scale_b],
              .scale_gate = tensors_[slot::scale_gate],
              .fast_sums = p.fast_sums,
              .emulate = p.is_emulated(),
              .scratch_limit = static_cast<std::size_t>(p.scratch_limit),
              .weights = p.packing ? p.weight_layout().code() : 0,
              .out_scales = tensors_[slot::out_scales],
              .constant_weights = p.constant_weights};
  if (p.has_norm()) add_norm();
  if (epilogue.extras.code == nullptr) return;
  for (std::size_t index = term::first_extra; index < term::count && epilogue[index]; ++index) {
    const Operand& term = epilogue[index];
    const std::vector extents{term.spread == Spread::row ? 1 : p.m, term.spread == Spread::column ? 1 : p.n};
    add_extra(term.dtype, term.is_tensor() ? Dims(extents) : Dims());
  }
  options_.epilogue =
      Epilogue(epilogue.extras.code->expressions[0], epilogue.extras.code->extra_names, epilogue.extras.code->options);
  options_.extras = extras();
}

void Gemm::Reference::add_weights(std::size_t slot, OperandLayout layout) {
  const GemmProblem& p = problem_;
  if (!p.packing) return add(slot, p.b_dtype, p.b_batch, p.k, p.n, layout);
  PackedSample& sample = packed_.at(slot == slot::b ? 0 : 1).emplace(stream, p.weight_layout(), p.b_batch);
  sample.fill(slot, 1 / std::sqrt(static_cast<double>(p.k)));
  tensors_[slot] = sample.tensor();
}

void Gemm::Reference::add_scales() {
  const GemmProblem& p = problem_;
  const bool is_mx = p.scaling == Scaling::mx;
  for (const std::size_t slot : {slot::scale_a, slot::scale_b, slot::scale_gate}) {
    const Operand& term = p.epilogue[slot - slot::first_term];
    if (!term && (p.scaling == Scaling::none || (slot == slot::scale_gate && !p.epilogue.gated))) continue;
    const bool is_left = slot == slot::scale_a;
    const bool is_one = term.spread == Spread::element;
    const std::int64_t channels = is_one ? 1 : is_left ? p.m : ceil_div(p.n, p.scaling == Scaling::blocks ? 128 : 1);
    const std::int64_t steps = term ? 1 : p.scales_along_k();
    const std::int64_t groups = p.is_grouped() && !is_left ? p.batch : 1;
    const std::int64_t count = groups * channels * steps + 1;
    Sample& sample = samples_[slot].emplace(stream, is_mx ? DType::e8m0 : DType::f32, count);
    const double size = p.dtype == DType::i8 ? 0x1p-5 : 1;
    const double weight = is_left ? size : size / std::sqrt(static_cast<double>(std::max<std::int64_t>(p.k, 1)));
    sample.assign([&](std::int64_t i) { return weight * (0.3 + static_cast<double>((i * i + 5 * i + slot) % 13) / 7); },
                  count);
    const Tensor all(sample.data() + (p.scales_aligned ? 0 : 1), is_mx ? DType::e8m0 : DType::f32,
                     {groups, channels, steps});
    const Tensor matrices = is_left ? all : all.transposed();
    const std::size_t rank = groups > 1 ? 3 : is_one ? 0 : 2;
    tensors_[slot].emplace(all.data(), all.dtype(), matrices.extents().last(rank), matrices.strides().last(rank));
  }
}

void Gemm::Reference::add_norm() {
  const GemmProblem& p = problem_;
  Sample& sample = norm_weight_.emplace(stream, p.norm_dtype, p.k + 1);
  sample.assign([](std::int64_t i) { return static_cast<double>((i * i + 3 * i) % 17 - 5) / 8; }, p.k + 1);
  options_.norm_weight = Tensor(sample.data() + (p.norm_aligned ? 0 : size_of(p.norm_dtype)), p.norm_dtype, {p.k});
  options_.norm_eps = 0.5;  // or else rows of unit variance would hardly be scaled
  options_.norm_zero_centered = p.norm == Norm::zero_centered;
}

void Gemm::Reference::add_offsets() {
  std::mt19937_64 random(1);  // NOLINT(cert-msc51-cpp): a trial is repeatable
  offsets_.assign(static_cast<std::size_t>(problem_.batch) + 1, 0);
  for (std::int64_t g = 0; g < problem_.batch; ++g) {
    std::binomial_distribution<std::int64_t> size(problem_.m - offsets_[g],
                                                  1 / static_cast<double>(problem_.batch - g));
    offsets_[g + 1] = offsets_[g] + size(random);
  }
  const DType dtype = problem_.schedule == Schedule::groups ? DType::i32 : DType::i64;
  Sample& sample = samples_[slot::offsets].emplace(stream, dtype, problem_.batch + 1);
  sample.assign([&](std::int64_t i) { return static_cast<double>(offsets_[i]); }, problem_.batch + 1);
  tensors_[slot::offsets].emplace(sample.data(), dtype, Dims{problem_.batch + 1});
}

void Gemm::Reference::add(std::size_t slot, DType dtype, std::int64_t matrices, std::int64_t rows, std::int64_t cols,
                          OperandLayout layout) {
  const auto bytes = static_cast<std::int64_t>(size_of(dtype));
  const std::int64_t length = layout.column_major ? rows : cols;
  const std::int64_t pitch = layout.aligned ? round_up(length, 16 / bytes) : length;
  const std::int64_t inner = inner_batch(problem_);
  const std::int64_t outer = problem_.batch / inner;
  const bool on_outer = matrices == problem_.batch || (slot != slot::a && matrices == outer);
  const bool on_inner = matrices == problem_.batch || (!on_outer && matrices == inner);
  // Gaps in the output keep a call from merging what the problem keeps apart: its batch and rows, or two dimensions.
  const std::int64_t gap = slot == slot::out && problem_.out_batch() > 1 ? 128 / bytes : 0;
  const std::int64_t matrix =
      pitch * (layout.column_major ? cols : rows) + (problem_.b_batch < problem_.batch ? gap : 0);
  const std::int64_t group = (on_inner ? inner * matrix : matrix) + (problem_.rank > 3 ? gap : 0);
  const std::int64_t shift = layout.aligned ? 0 : 1;
  Sample& sample = samples_[slot].emplace(stream, dtype, (on_outer ? outer : 1) * group + shift);
  // Sums of about 1 exercise an activation, and stay within the range of f16. Bytes get there through their scales.
  const bool is_weight = slot == slot::b || slot == slot::gate;
  const bool is_small =
      is_weight && (bytes > 1 || (problem_.scaling == Scaling::none && !problem_.epilogue[term::scale_b]));
  const double deviation = is_small ? 1 / std::sqrt(static_cast<double>(std::max<std::int64_t>(problem_.k, 1))) : 1;
  if (slot != slot::out && slot != slot::out_scales) sample.randomize(slot, dtype == DType::i8 ? 32 : deviation);
  const std::array extents{on_outer ? outer : 1, on_inner ? inner : 1, rows, cols};
  const std::array strides{group, matrix, layout.column_major ? 1 : pitch, layout.column_major ? pitch : 1};
  const std::size_t rank = !problem_.is_grouped() ? 4 : is_weight ? 3 : 2;
  tensors_[slot].emplace(sample.data() + shift * bytes, dtype, Dims(std::span(extents).last(rank)),
                         Dims(std::span(strides).last(rank)));
}

double Gemm::Reference::at(std::size_t slot, std::int64_t batch, std::int64_t row, std::int64_t col) const {
  if (!tensors_[slot]) return 0;
  const Tensor& tensor = *tensors_[slot];
  const std::int64_t inner = problem_.is_grouped() ? problem_.batch : tensors_[slot::out]->extent(1);
  const std::array coordinates{col, row, batch % inner, batch / inner};
  std::int64_t offset = 0;
  for (int back = 1; back <= tensor.rank(); ++back)
    offset += tensor.extent(-back) == 1 ? 0 : coordinates.at(back - 1) * tensor.stride(-back);
  return samples_[slot]->at(tensor.data(), offset);
}

double Gemm::Reference::scale_at(std::size_t right, std::int64_t batch, std::int64_t row, std::int64_t col,
                                 std::int64_t k) const {
  const std::int64_t step = k / (problem_.scaling == Scaling::mx ? 32 : 128);
  const std::size_t own = right == slot::b ? slot::scale_b : slot::scale_gate;
  return (tensors_[slot::scale_a] ? at(slot::scale_a, batch, row, step) : 1) *
         (tensors_[own] ? at(own, batch, step, problem_.scaling == Scaling::blocks ? col / 128 : col) : 1);
}

std::vector<double> Gemm::Reference::row_of_a(std::int64_t batch, std::int64_t row) const {
  std::vector<double> values(static_cast<std::size_t>(problem_.k));
  for (std::int64_t i = 0; i < problem_.k; ++i) values[i] = at(slot::a, batch, row, i);
  if (!problem_.has_norm()) return values;
  const double squares = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
  const double scale = 1 / std::sqrt(squares / static_cast<double>(problem_.k) + options_.norm_eps);
  for (std::int64_t i = 0; i < problem_.k; ++i)
    values[i] *= scale * (norm_weight_->at(options_.norm_weight->data(), i) + (options_.norm_zero_centered ? 1 : 0));
  return values;
}

double Gemm::Reference::error_at(std::int64_t batch, std::int64_t row, std::int64_t col) const {
  struct Value {
    double exact = 0;
    double slack = 0;
  };
  if (problem_.is_grouped()) batch = std::ranges::upper_bound(offsets_, row) - offsets_.begin() - 1;
  const auto term_at = [&](std::size_t index) { return at(slot::first_term + index, batch, row, col); };
  const double unit = 4 * rounding_of(problem_.epilogue.number);
  const std::vector<double> a = row_of_a(batch, row);
  const auto product = [&](std::size_t right, double added) {
    long double sum = 0;
    double sizes = 0;
    double squares = 0;
    const auto& packed = packed_.at(right == slot::b ? 0 : 1);
    const std::vector<double> weights = packed ? packed->row(batch % problem_.b_batch, col) : std::vector<double>{};
    for (std::int64_t i = 0; i < problem_.k; ++i) {
      const long double term = static_cast<long double>(options_.alpha * scale_at(right, batch, row, col, i)) * a[i] *
                               (packed ? weights[i] : at(right, batch, i, col));
      sum += term;
      sizes += std::abs(static_cast<double>(term));
      squares += static_cast<double>(term * term);
    }
    const auto exact = static_cast<double>(sum + added);
    // These are about seven deviations. A packed weight is rounded after its scale is.
    const double roundings = (packed ? 1.5 : 0) + (problem_.has_norm() ? 1 : 0);
    const double rounded_inputs =
        4 * std::sqrt(squares) * (roundings * rounding_of(problem_.dtype) + (problem_.tf32 ? 0x1p-11 : 0));
    const double scaling = size_of(problem_.dtype) == 1 ? unit * std::abs(static_cast<double>(sum)) : 0;
    return Value{exact, sizes * summing_error(problem_) + rounded_inputs + scaling + unit * (1 + std::abs(added))};
  };

  Value value = product(slot::b, options_.beta.value_or(0) * term_at(term::c) + term_at(term::bias));
  const auto activated = [&](Value x) {
    if (options_.activation == Activation::none) return x;
    return Value{activate(options_.activation, x.exact), 1.13 * x.slack + 4 * unit * std::abs(x.exact)};
  };
  if (options_.gate) {
    const Value gate = activated(product(slot::gate, term_at(term::gate_bias)));
    value = {gate.exact * value.exact,
             std::abs(gate.exact) * value.slack + (std::abs(value.exact) + value.slack) * gate.slack};
  } else {
    value = activated(value);
  }
  const double got = at(slot::out, batch, row, col);
  const double exact = value.exact + term_at(term::residual);
  if (problem_.has_out_scales())
    return quantized_error(got, at(slot::out_scales, batch, row, col / 128), exact, 2 * value.slack, problem_.out);
  if (is_integer(problem_.out)) return got == exact ? 0 : HUGE_VAL;
  if (problem_.out == DType::f64) return strict_error_of(got, exact, value.slack + unit * std::abs(exact), DType::f64);
  return error_of(got, exact, value.slack, problem_.out);
}

double Gemm::Reference::error(bool thorough) const {
  return sampled_error(thorough ? static_cast<int>(std::clamp<std::int64_t>((1 << 22) / (problem_.k + 1), 16, 4096))
                                : 64);
}

double Gemm::Reference::sampled_error(int count) const {
  if (problem_.is_empty()) return 0;
  if (samples_[slot::out]->count_written() != problem_.out_batch() * problem_.m * problem_.n) return HUGE_VAL;
  return worst_error({problem_.out_batch(), problem_.m, problem_.n}, count,
                     [&](const Point& where) { return error_at(where[0], where[1], where[2]); });
}

void Gemm::Reference::count_work(Trial& trial) const {
  trial.flop = (problem_.epilogue.gated ? 4 : 2) * static_cast<double>(tensor(slot::out).size()) *
               static_cast<double>(problem_.k);
}

}  // namespace tilemint::ops

// The entry points of gemm and grouped_gemm, and the checks of their arguments.
#include "ops/gemm/emulation.hpp"
#include "ops/gemm/reference.hpp"
#include "runtime/repack.hpp"
#include "tilemint/map.hpp"

#include <algorithm>

namespace tilemint {

void gemm(StreamRef stream, const Tensor& a, const Tensor& b, const Tensor& out, const GemmOptions& options) {
  ops::run<ops::Gemm>(stream, ops::GemmArguments{a, b, out, options});
}

void grouped_gemm(StreamRef stream, const Tensor& a, const Tensor& b, const Tensor& offsets, const Tensor& out,
                  const GemmOptions& options) {
  const bool has_groups = ops::run<ops::Gemm>(stream, ops::GroupedGemmArguments{a, b, offsets, out, options});
  if (has_groups || !options.zero_outside) return;
  map(stream, Expression("0"), {}, out);
  if (options.out_scales) map(stream, Expression("0"), {}, *options.out_scales);
}

Problem gemm_problem(const Tensor& a, const Tensor& b, const Tensor& out, const GemmOptions& options) {
  return ops::problem_of<ops::Gemm>(ops::GemmArguments{a, b, out, options});
}

Problem grouped_gemm_problem(const Tensor& a, const Tensor& b, const Tensor& offsets, const Tensor& out,
                             const GemmOptions& options) {
  return ops::problem_of<ops::Gemm>(ops::GroupedGemmArguments{a, b, offsets, out, options});
}

namespace ops {

Problem parse_gemm(const Fields::Values& values) { return parse<Gemm>(values); }
Problem parse_grouped_gemm(const Fields::Values& values) {
  GemmProblem blank;
  blank.schedule = Schedule::groups;
  return parse<Gemm>(values, blank);
}

namespace {

std::int64_t stride_from_end(const Tensor& tensor, int back) {
  return extent_from_end(tensor, back) == 1 ? 0 : tensor.stride(-back);
}

/// With both orders possible, as for a single row, the one contiguous in k.
OperandLayout layout_of(const Tensor& matrix, bool prefers_column_major, bool written = false) {
  for (const bool column_major : {prefers_column_major, !prefers_column_major}) {
    if (runtime::is_aligned_operand(matrix, column_major, written)) return {column_major, true};
  }
  return {runtime::leans_column_major(matrix), false};
}

std::int64_t distinct_matrices(const Tensor& view) {
  std::int64_t count = 1;
  for (int d = 0; d < view.rank() - 2; ++d) count *= view.stride(d) == 0 ? 1 : view.extent(d);
  return count;
}

}  // namespace

Gemm::Gemm(const GemmProblem& problem) : problem(problem) {
  static const GemmOptions defaults;
  options_ = &defaults;
  tensors_[slot::offsets] = &absent(1);
}

Gemm::Gemm(const Tensor& a, const Tensor& b, const Tensor& out, const GemmOptions& options, const Tensor* offsets)
    : options_(&options) {
  tensors_[slot::a] = &a;
  tensors_[slot::b] = &b;
  tensors_[slot::out] = &out;
  if (options.gate) tensors_[slot::gate] = &*options.gate;
  tensors_[slot::offsets] = offsets;
  if (offsets != nullptr) problem.schedule = Schedule::groups;
  if (options.weights != 0) read_packed_weights();
  if (offsets != nullptr) {
    problem.schedule = offsets->dtype() == DType::i64 ? Schedule::long_groups : Schedule::groups;
    check_groups();
  }
  const Tensor& batched = offsets != nullptr ? *tensors_[slot::b] : out;
  batch_ = batched.extents().first(std::max(batched.rank() - 2, 0));
  check_shapes();

  problem.m = out.extent(-2);
  problem.n = out.extent(-1);
  problem.k = a.extent(-1);
  problem.dtype = a.dtype();
  problem.out = out.dtype();
  problem.tf32 = options.tf32 && a.dtype() == DType::f32;
  problem.batch_invariant = options.batch_invariant;
  problem.fast_sums = options.fast_sums;
  problem.constant_weights = options.constant_weights;
  problem.b_dtype = problem.packing ? a.dtype() : b.dtype();
  problem.scratch_limit = emulation_limit(problem.name(), options.emulate, options.scratch_limit);
  if (options.moduli && (!options.emulate || options.moduli->size() != 1 || options.moduli->dtype() != DType::i32))
    wrong("moduli must be one i32, and needs emulate");
  for (const std::size_t operand : {slot::a, slot::b, slot::out, slot::gate}) {
    if (tensors_[operand] != nullptr) add(operand, *tensors_[operand]);
  }
  read_out_scales();
  read_norm();
  read_epilogue();
  if (options.scale_a || options.scale_b || options.scale_gate) read_scales();
  std::array batched_tensors = tensors_;
  batched_tensors[slot::offsets] = nullptr;
  dims_ = MergedDims(batched_tensors, batch_, 2, MergedDims::as_given);
  merge_batch_into_rows();
  problem.rank = dims_.rank() > 1 ? 5 : 3;
  dims_.keep(problem.rank - 2, problem.rank - 2);
  problem.batch = dims_.slices() == 0 ? 0 : dims_.extent(1) * dims_.extent(2) * dims_.extent(3);
  if (dims_.slices() > 1 && (options.epilogue || options.emulate)) {
    wrong("with {}, the batch dimensions of {} must merge into at most 3",
          options.emulate ? "emulate" : "an epilogue of your own", out.shape_text());
  }
  describe_operands();
  problem.check();
  check_ranges();
  problem.finish();
}

Gemm::Gemm(const GemmProblem& problem, const GroupedGemmArguments& given, const Routing& routing)
    : problem(problem), options_(&given.options), routing_(routing) {
  const GemmOptions& options = given.options;
  const auto put = [&](std::size_t slot, const Tensor* tensor) {
    if (tensor != nullptr) add(slot, *tensor);
  };
  put(slot::a, &given.a);
  put(slot::b, &given.b);
  put(slot::out, &given.out);
  put(slot::gate, or_null(options.gate));
  put(slot::out_scales, or_null(options.out_scales));
  put(slot::first_term + term::bias, or_null(options.bias));
  put(slot::first_term + term::gate_bias, or_null(options.gate_bias));
  put(slot::first_term + term::residual, or_null(options.residual));
  put(slot::scale_a, or_null(options.scale_a));
  put(slot::scale_b, or_null(options.scale_b));
  put(slot::scale_gate, or_null(options.scale_gate));
  if (problem.packing || problem.interleaved) stand_in_for_weights();
  batch_ = tensors_[slot::b]->extents().first(1);
  dims_ = MergedDims(tensors_, batch_, 2, MergedDims::as_given);
  dims_.keep(1, 1);
  tensors_[slot::offsets] = &given.offsets;
}

Gemm Gemm::as(const GemmProblem& other, const Tensor& count) const {
  Gemm call = *this;
  call.problem = other;
  call.tensors_[slot::offsets] = &count;
  return call;
}

std::string_view Gemm::name_of(std::size_t slot) const {
  constexpr std::array<std::string_view, slot::first_term> names{"a", "b", "out", "gate", "offsets", "out_scales"};
  return slot < slot::first_term ? names[slot] : problem.epilogue.name_of(slot - slot::first_term);
}

bool Gemm::broadcasts(const Tensor& tensor, int skipped) const {
  for (int back = skipped + 1; back <= tensor.rank(); ++back) {
    const int d = static_cast<int>(batch_.size()) + 2 - back;
    const std::int64_t whole = back <= 2 ? tensors_[slot::out]->extent(-back) : d >= 0 ? batch_[d] : 1;
    if (tensor.extent(-back) != 1 && tensor.extent(-back) != whole) return false;
  }
  return true;
}

void Gemm::check_broadcast(std::size_t slot, const Tensor& tensor, int skipped) const {
  if (broadcasts(tensor, skipped)) return;
  const std::string out = tensors_[slot::out]->shape_text();
  wrong("{} is {}, which does not broadcast to {}", name_of(slot), tensor.shape_text(),
        problem.is_grouped() ? fmt::format("[groups, m, n], {}x{}", batch_[0], out) : "out, " + out);
}

void Gemm::check_groups() const {
  const Tensor& b = *tensors_[slot::b];
  const Tensor& offsets = *tensors_[slot::offsets];
  check_rank(problem.name(), {"a", tensors_[slot::a]}, 2, "[m, k]");
  check_rank(problem.name(), {"b", b}, 3, "[groups, k, n]");
  check_rank(problem.name(), {"out", tensors_[slot::out]}, 2, "[m, n]");
  check_index_type(problem.name(), "offsets", offsets.dtype(), 0);
  if (offsets.rank() != 1 || offsets.size() != b.extent(0) + 1) {
    wrong("b is {}, so offsets must be {} long: where each group starts, and where the last ends. But it is {}",
          b.shape_text(), b.extent(0) + 1, offsets.shape_text());
  }
}

void Gemm::check_shapes() const {
  const Tensor& a = *tensors_[slot::a];
  const Tensor& b = *tensors_[slot::b];
  const Tensor& out = *tensors_[slot::out];
  for (const std::size_t operand : {slot::a, slot::b, slot::out}) {
    const Tensor& tensor = *tensors_[operand];
    if (tensor.rank() < 2 && tensor.dtype() == DType::u8 && operand == slot::b)
      wrong("b is {} u8; if it is packed weights, give their layout as the option weights", tensor.shape_text());
    if (tensor.rank() < 2)
      wrong("{} has {} dimensions ({}), but needs at least 2", name_of(operand), tensor.rank(), tensor.shape_text());
  }
  if (a.extent(-1) != b.extent(-2))
    wrong("a is {} but b is {}; the inner extents must match", a.shape_text(), b.shape_text());
  if (out.extent(-2) != a.extent(-2) || out.extent(-1) != b.extent(-1)) {
    wrong("a is {} and b is {}, so out must end in {}x{}, but it is {}", a.shape_text(), b.shape_text(), a.extent(-2),
          b.extent(-1), out.shape_text());
  }
  if (!broadcasts(a, 2) || !broadcasts(b, 2)) {
    wrong("a is {} and b is {}, whose leading extents do not broadcast to those of out, {}", a.shape_text(),
          b.shape_text(), out.shape_text());
  }
  const Tensor* const gate = tensors_[slot::gate];
  if (gate != nullptr && (gate->dtype() != b.dtype() || !std::ranges::equal(gate->extents(), b.extents()))) {
    wrong("gate is {} {} but b is {} {}; they must match", gate->shape_text(), tilemint::name_of(gate->dtype()),
          b.shape_text(), tilemint::name_of(b.dtype()));
  }
}

void Gemm::add(std::size_t slot, const Tensor& tensor) {
  tensors_[slot] = &tensor;
  strides_[slot] = {stride_from_end(tensor, 2), stride_from_end(tensor, 1)};
}

void Gemm::add_term(std::size_t index, const Tensor& tensor) {
  const std::size_t slot = slot::first_term + index;
  check_broadcast(slot, tensor, 0);
  if (index < term::first_extra && !is_float(tensor.dtype()))
    wrong("{} cannot be of type {}", name_of(slot), tilemint::name_of(tensor.dtype()));
  add(slot, tensor);
  // A residual of one row is still a matrix, or one row of input would need a kernel of its own.
  const bool is_bias = index == term::bias || index == term::gate_bias;
  const bool is_row = extent_from_end(tensor, 2) == 1 && (is_bias || tensor.rank() < 2 || problem.m > 1);
  const bool is_column = extent_from_end(tensor, 1) == 1 && problem.n > 1;
  problem.epilogue[index] = {is_row ? Spread::row : is_column ? Spread::column : Spread::matrix, tensor.dtype()};
}

void Gemm::read_epilogue() {
  EpilogueShape& shape = problem.epilogue;
  if (options_->activation > Activation::silu) wrong("{} is not an activation", static_cast<int>(options_->activation));
  const double beta = options_->beta.value_or(0);
  if (beta != 0 && !options_->c) wrong("beta is {}, but there is no c", beta);
  if (options_->c && !options_->beta)
    wrong("there is a c, but no beta; give beta = 1 to add c, or 0 to leave it unread");
  if (options_->gate_bias && !options_->gate) wrong("there is a gate_bias, but no gate");
  shape.number = number_for(problem.out);
  shape.activation = options_->activation;
  shape.gated = options_->gate.has_value();
  if (options_->alpha != 1) shape[term::alpha] = {Spread::scalar, shape.number};
  if (beta != 0) {
    shape[term::beta] = {Spread::scalar, shape.number};
    add_term(term::c, *options_->c);
  }
  if (options_->bias) add_term(term::bias, *options_->bias);
  if (options_->gate_bias) add_term(term::gate_bias, *options_->gate_bias);
  if (options_->residual) add_term(term::residual, *options_->residual);

  const UserCode* const code = options_->epilogue ? &state_of(*options_->epilogue) : nullptr;
  shape.extras = Extras::of(problem.name(), code, options_->extras, shape.rules(problem.out));
  for (std::size_t i = 0; i < shape.extras.count(); ++i) {
    if (const auto* const* tensor = std::get_if<const Tensor*>(&options_->extras[i].value))
      add_term(term::first_extra + i, **tensor);
  }
}

void Gemm::read_out_scales() {
  const Tensor& out = *tensors_[slot::out];
  if (options_->out_scales.has_value() != is_fp8(out.dtype()))
    wrong("the output is {}, but out_scales go with an output of e4m3 or e5m2, which needs them",
          tilemint::name_of(out.dtype()));
  if (!options_->out_scales) return;
  const Tensor expected = out.slice(-1, 0, ceil_div(problem.n, 128));
  if (options_->out_scales->dtype() != DType::f32 ||
      !std::ranges::equal(options_->out_scales->extents(), expected.extents())) {
    wrong("out_scales is {} {}, but for an out of {} it must be {} f32", options_->out_scales->shape_text(),
          tilemint::name_of(options_->out_scales->dtype()), out.shape_text(), expected.shape_text());
  }
  add(slot::out_scales, *options_->out_scales);
}

void Gemm::check_ranges() const {
  if (problem.out == DType::i32 && problem.k > max_k_in_i32 && !problem.is_empty()) {
    wrong("k is {}, but an out of i32 holds every sum only up to a k of {}; use i64 or a float type", problem.k,
          max_k_in_i32);
  }
  if (problem.epilogue.number != DType::f32) return;
  check_f32(problem.name(), "alpha", options_->alpha);
  check_f32(problem.name(), "beta", options_->beta.value_or(0));
}

/// A batch that shares its b, as the tokens of a linear layer do, is one tall product.
void Gemm::merge_batch_into_rows() {
  if (dims_.rank() == 0 || problem.is_grouped() || options_->epilogue) return;  // an expression sees the coordinates
  if (dims_.extent(1) * problem.m > runtime::max_operand_extent) return;
  if (problem.scaling != Scaling::none && std::abs(dims_.stride(slot::scale_a, 1)) >= scale_stride_limit) return;
  const auto is_right = [](std::size_t slot) {
    return slot == slot::b || slot == slot::gate || slot == slot::scale_b || slot == slot::scale_gate;
  };
  for (std::size_t slot = 0; slot < slot::count; ++slot) {
    if (tensors_[slot] == nullptr) continue;
    const std::int64_t stride = dims_.stride(slot, 1);
    const Spread spread = slot >= slot::first_term ? problem.epilogue[slot - slot::first_term].spread : Spread{};
    const bool is_one_row = is_right(slot) || spread == Spread::row || spread == Spread::element;
    if (is_one_row ? stride != 0 : problem.m != 1 && stride != strides_[slot].row * problem.m) return;
  }
  for (std::size_t slot = 0; slot < slot::count && problem.m == 1; ++slot) {
    if (tensors_[slot] != nullptr && !is_right(slot)) strides_[slot].row = dims_.stride(slot, 1);
  }
  problem.m *= dims_.extent(1);
  dims_.drop_last();
}

bool Gemm::batch_strides_divide(std::size_t slot, std::int64_t elements, int first_back) const {
  for (int back = first_back; back <= dims_.rank(); ++back) {
    if (dims_.stride(slot, back) % elements != 0) return false;
  }
  return true;
}

void Gemm::describe_operands() {
  problem.a_batch = problem.out_batch();
  problem.b_batch = problem.batch;
  if (problem.is_empty()) return;
  // Each later slice starts elsewhere, and must be as aligned as the first.
  const auto stays_aligned = [&](std::size_t slot) {
    return batch_strides_divide(slot, static_cast<std::int64_t>(16 / size_of(tensors_[slot]->dtype())), 4);
  };
  const Tensor a = view(slot::a, 0);
  const Tensor b = view(slot::b, 0);
  problem.a = layout_of(a, false);
  if (!problem.packing) problem.b = layout_of(b, true);
  problem.c = layout_of(view(slot::out, 0), false, true);
  problem.a.aligned &= stays_aligned(slot::a);
  problem.b.aligned &= stays_aligned(slot::b);
  // A group starts at any row, where TMA cannot if the output is column-major.
  problem.c.aligned &= stays_aligned(slot::out) && !(problem.is_grouped() && problem.c.column_major);
  problem.a_batch = distinct_matrices(a);
  if (!problem.is_grouped()) problem.b_batch = distinct_matrices(b);
  if (problem.scaling == Scaling::mx) describe_mx_scales();
  if (!options_->gate) return;
  const Tensor gate = view(slot::gate, 0);
  problem.gate_aligned =
      problem.packing || (runtime::is_aligned_operand(gate, problem.b.column_major) && stays_aligned(slot::gate));
  if (distinct_matrices(gate) != problem.b_batch) problem.b_batch = problem.batch;
}

std::array<std::int64_t, 2> Gemm::matrix_extents(std::size_t slot) const {
  const GemmProblem& p = problem;
  if (slot == slot::a) return {p.is_routed() ? p.tokens : p.m, p.k};
  if (slot == slot::out_scales) return {p.m, ceil_div(p.n, 128)};
  if (slot == slot::b || slot == slot::gate) return {p.k, p.n};
  if (p.scaling == Scaling::none || slot < slot::scale_a || slot > slot::scale_gate) return {p.m, p.n};
  if (slot == slot::scale_a) return {p.m, p.scales_along_k()};
  return {p.scales_along_k(), p.scaling == Scaling::blocks ? ceil_div(p.n, 128) : p.n};
}

Tensor Gemm::view(std::size_t slot, std::int64_t slice) const {
  const auto [rows, cols] = matrix_extents(slot);
  if (tensors_[slot::out] != nullptr)
    return dims_.view(slot, slice, {rows, cols}, {strides_[slot].row, strides_[slot].col});
  // In a dry run, an input has as many distinct matrices as the problem says.
  const bool is_left = slot == slot::a || slot == slot::scale_a;
  const bool is_input = slot == slot::a || slot == slot::b || slot == slot::gate;
  const bool is_scale = problem.scaling == Scaling::mx && slot >= slot::scale_a && slot <= slot::scale_gate;
  const std::int64_t matrices = !is_input && !is_scale ? 1 : is_left ? problem.a_batch : problem.b_batch;
  const std::array<std::int64_t, 5> extents{1, 1, matrices, rows, cols};
  return {placeholder(),
          !is_input ? DType::e8m0
          : is_left ? problem.dtype
                    : problem.b_dtype,
          Dims(std::span(extents).last(problem.rank))};
}

Argument Gemm::number(std::size_t term) const {
  if (term < term::first_extra) return term == term::alpha ? options_->alpha : options_->beta.value_or(0);
  return options_->extras.empty() ? Argument() : options_->extras[term - term::first_extra];
}

}  // namespace ops
}  // namespace tilemint

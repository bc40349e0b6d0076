#include "ops/gemm/call.hpp"

#include <algorithm>

#include "base/access.hpp"
#include "base/tensor/dtype.hpp"
#include "base/tensor/overlap.hpp"
#include "ops/checks.hpp"
#include "ops/gemm/emulation.hpp"
#include "runtime/repack.hpp"

namespace tilemint::ops {
namespace {

std::int64_t stride_from_end(const Tensor& tensor, int back) {
  return extent_from_end(tensor, back) == 1 ? 0 : tensor.stride(-back);
}

/// With both orders possible, as for a single row, the one contiguous in k.
Lie lie_of(const Tensor& matrix, bool prefers_column_major, bool written = false) {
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

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): add() fills the strides that are used
GemmCall::GemmCall(const Tensor& a, const Tensor& b, const Tensor& out, const GemmOptions& options,
                   const Tensor* offsets)
    : options_(options) {
  tensors_[slot::a] = &a;
  tensors_[slot::b] = &b;
  tensors_[slot::out] = &out;
  if (options.gate) tensors_[slot::gate] = &*options.gate;
  tensors_[slot::guide] = offsets;
  if (offsets != nullptr) {
    problem_.schedule = offsets->dtype() == DType::i64 ? Schedule::long_groups : Schedule::groups;
    check_groups();
  }
  const Tensor& batched = offsets != nullptr ? b : out;
  batch_dims_ = std::max(batched.rank() - 2, 0);
  std::copy_n(batched.extents().begin(), batch_dims_, batch_.begin());
  check_shapes();

  problem_.m = out.extent(-2);
  problem_.n = out.extent(-1);
  problem_.k = a.extent(-1);
  problem_.dtype = a.dtype();
  problem_.out = out.dtype();
  problem_.tf32 = options.tf32 && a.dtype() == DType::f32;
  problem_.invariant = options.batch_invariant;
  problem_.b_dtype = b.dtype();
  if (options.emulate) problem_.scratch_limit = limit_or_usual(options.scratch_limit);
  if (options.scratch_limit != 0 && !options.emulate) wrong("scratch_limit needs emulate");
  if (options.moduli && (!options.emulate || options.moduli->size() != 1 || options.moduli->dtype() != DType::i32))
    wrong("moduli must be one i32, and needs emulate");
  for (const std::size_t operand : {slot::a, slot::b, slot::out, slot::gate}) {
    if (tensors_[operand] != nullptr) add(operand, *tensors_[operand]);
  }
  if (offsets != nullptr) strides_[slot::guide] = {};
  read_epilogue();
  if (options.scale_a || options.scale_b || options.scale_gate) read_scales();
  problem_.fast = options.fast_sums && is_fp8(a.dtype()) && problem_.scaling == Scaling::none;
  if (batch_dims_ > 0) {
    merge_batch_dims();
    fold_batch_into_rows();
  }
  problem_.rank = batch_dims_ > 1 ? 5 : 3;
  for (int d = 0; d < batch_dims_; ++d) (d < batch_dims_ - 3 ? launches_ : problem_.batch) *= batch_[d];
  if (launches_ > 1 && (options.epilogue || options.emulate)) {
    wrong("with {}, the batch dimensions of {} must merge into at most 3",
          options.emulate ? "emulate" : "an epilogue of your own", out.shape_text());
  }
  if (launches_ == 0) problem_.batch = 0;
  describe_operands();
  check_gemm(problem_);
  check_ranges();
  problem_.widened = pays_to_widen(problem_);
}

GemmCall GemmCall::counted_by(const Tensor& count) const {
  GemmCall call = *this;
  call.problem_ = fallback_of(problem_);
  call.tensors_[slot::guide] = &count;
  return call;
}

std::string_view GemmCall::name_of(std::size_t slot) const {
  constexpr std::array<std::string_view, slot::first_term> names{"a", "b", "out", "gate", "offsets"};
  return slot < slot::first_term ? names[slot] : problem_.epilogue.name_of(slot - slot::first_term);
}

bool GemmCall::broadcasts(const Tensor& tensor, int skipped) const {
  for (int back = skipped + 1; back <= tensor.rank(); ++back) {
    const int d = batch_dims_ + 2 - back;
    const std::int64_t whole = back <= 2 ? tensors_[slot::out]->extent(-back) : d >= 0 ? batch_[d] : 1;
    if (tensor.extent(-back) != 1 && tensor.extent(-back) != whole) return false;
  }
  return true;
}

void GemmCall::check_broadcast(std::size_t slot, const Tensor& tensor, int skipped) const {
  if (broadcasts(tensor, skipped)) return;
  const std::string out = tensors_[slot::out]->shape_text();
  wrong("{} is {}, which does not broadcast to {}", name_of(slot), tensor.shape_text(),
        problem_.is_grouped() ? fmt::format("[groups, m, n], {}x{}", batch_[0], out) : "out, " + out);
}

void GemmCall::check_groups() const {
  const Tensor& b = *tensors_[slot::b];
  const Tensor& offsets = *tensors_[slot::guide];
  check_rank(problem_.call(), {"a", tensors_[slot::a]}, 2, "[m, k]");
  check_rank(problem_.call(), {"b", b}, 3, "[groups, k, n]");
  check_rank(problem_.call(), {"out", tensors_[slot::out]}, 2, "[m, n]");
  check_index_type(problem_.call(), "offsets", offsets.dtype(), 0);
  if (offsets.rank() != 1 || offsets.size() != b.extent(0) + 1) {
    wrong("b is {}, so offsets must be {} long: where each group starts, and where the last ends. But it is {}",
          b.shape_text(), b.extent(0) + 1, offsets.shape_text());
  }
}

void GemmCall::check_shapes() const {
  const Tensor& a = *tensors_[slot::a];
  const Tensor& b = *tensors_[slot::b];
  const Tensor& out = *tensors_[slot::out];
  for (const std::size_t operand : {slot::a, slot::b, slot::out}) {
    const Tensor& tensor = *tensors_[operand];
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

void GemmCall::add(std::size_t slot, const Tensor& tensor) {
  tensors_[slot] = &tensor;
  Strides& strides = strides_[slot];
  strides.row = stride_from_end(tensor, 2);
  strides.col = stride_from_end(tensor, 1);
  for (int d = 0; d < batch_dims_; ++d) strides.batch[d] = stride_from_end(tensor, batch_dims_ + 2 - d);
}

void GemmCall::add_term(std::size_t index, const Tensor& tensor) {
  const std::size_t slot = slot::first_term + index;
  check_broadcast(slot, tensor, 0);
  if (index < term::first_extra ? !is_float(tensor.dtype()) : tensor.dtype() > DType::boolean) {
    wrong("{} cannot be of type {}", name_of(slot), tilemint::name_of(tensor.dtype()));
  }
  add(slot, tensor);
  // A residual of one row is still a matrix, or one row of input would need a kernel of its own.
  const bool is_bias = index == term::bias || index == term::gate_bias;
  const bool is_row = extent_from_end(tensor, 2) == 1 && (is_bias || tensor.rank() < 2 || problem_.m > 1);
  const bool is_column = extent_from_end(tensor, 1) == 1 && problem_.n > 1;
  problem_.epilogue.terms[index] = {is_row ? Spread::row : is_column ? Spread::column : Spread::matrix, tensor.dtype()};
}

void GemmCall::read_epilogue() {
  EpilogueShape& shape = problem_.epilogue;
  if (options_.activation > Activation::silu) wrong("{} is not an activation", static_cast<int>(options_.activation));
  const double beta = options_.beta.value_or(0);
  if (beta != 0 && !options_.c) wrong("beta is {}, but there is no c", beta);
  if (options_.c && !options_.beta) wrong("there is a c, but no beta; give beta = 1 to add c, or 0 to leave it unread");
  if (options_.gate_bias && !options_.gate) wrong("there is a gate_bias, but no gate");
  shape.number = number_for(problem_.out);
  shape.activation = options_.activation;
  shape.gated = options_.gate.has_value();
  shape.custom = options_.epilogue ? &state_of(*options_.epilogue) : nullptr;
  if (options_.alpha != 1) shape.terms[term::alpha] = {Spread::scalar, shape.number};
  if (beta != 0) {
    shape.terms[term::beta] = {Spread::scalar, shape.number};
    add_term(term::c, *options_.c);
  }
  if (options_.bias) add_term(term::bias, *options_.bias);
  if (options_.gate_bias) add_term(term::gate_bias, *options_.gate_bias);
  if (options_.residual) add_term(term::residual, *options_.residual);

  const std::size_t names = shape.custom == nullptr ? 0 : shape.custom->extra_names.size();
  if (options_.extras.size() != names)
    wrong("the epilogue names {} extras, but {} were given", names, options_.extras.size());
  for (std::size_t i = 0; i < names; ++i) {
    const auto& value = options_.extras[i].value;
    const std::size_t index = term::first_extra + i;
    if (std::holds_alternative<Bytes>(value)) wrong("the extra {} must be a number or a tensor", shape.name_of(index));
    if (const auto* const* tensor = std::get_if<const Tensor*>(&value)) {
      add_term(index, **tensor);
    } else {
      shape.terms[index] = {Spread::scalar, std::holds_alternative<double>(value) ? shape.number : DType::i64};
    }
  }
}

void GemmCall::check_ranges() const {
  if (problem_.out == DType::i32 && problem_.k > max_k_in_i32 && !problem_.is_empty()) {
    wrong("k is {}, but an out of i32 holds every sum only up to a k of {}; use i64 or a float type", problem_.k,
          max_k_in_i32);
  }
  for (std::size_t index = 0; index < term::count; ++index) {
    const Term& term = problem_.epilogue.terms[index];
    if (term.spread == Spread::scalar && term.dtype == DType::f32)
      check_f32(problem_.call(), problem_.epilogue.name_of(index), std::get<double>(scalar(index).value));
  }
}

void GemmCall::merge_batch_dims() {
  int kept = 0;
  for (int d = 0; d < batch_dims_; ++d) {
    if (batch_[d] == 1) continue;
    bool merges = kept > 0;
    for (std::size_t slot = 0; slot < slot::count && merges; ++slot) {
      merges = tensors_[slot] == nullptr || strides_[slot].batch[kept - 1] == strides_[slot].batch[d] * batch_[d];
    }
    const std::int64_t extent = merges ? batch_[--kept] * batch_[d] : batch_[d];
    for (std::size_t slot = 0; slot < slot::count; ++slot) {
      if (tensors_[slot] != nullptr) strides_[slot].batch[kept] = strides_[slot].batch[d];
    }
    batch_[kept++] = extent;
  }
  batch_dims_ = kept;
}

/// A batch that shares its b, as the tokens of a linear layer do, is one tall product.
void GemmCall::fold_batch_into_rows() {
  if (batch_dims_ == 0 || problem_.is_grouped() || options_.epilogue) return;  // an expression sees the coordinates
  const int last = batch_dims_ - 1;
  if (batch_[last] * problem_.m > runtime::max_operand_extent) return;
  if (problem_.scaling != Scaling::none && std::abs(strides_[slot::scale_a].batch[last]) >= scale_stride_limit) return;
  const auto is_right = [](std::size_t slot) {
    return slot == slot::b || slot == slot::gate || slot == slot::scale_b || slot == slot::scale_gate;
  };
  for (std::size_t slot = 0; slot < slot::count; ++slot) {
    if (tensors_[slot] == nullptr) continue;
    const std::int64_t stride = strides_[slot].batch[last];
    const Spread spread = slot >= slot::first_term ? problem_.epilogue.terms[slot - slot::first_term].spread : Spread{};
    const bool is_one_row = is_right(slot) || spread == Spread::row || spread == Spread::element;
    if (is_one_row ? stride != 0 : problem_.m != 1 && stride != strides_[slot].row * problem_.m) return;
  }
  for (std::size_t slot = 0; slot < slot::count && problem_.m == 1; ++slot) {
    if (tensors_[slot] != nullptr && !is_right(slot)) strides_[slot].row = strides_[slot].batch[last];
  }
  problem_.m *= batch_[last];
  --batch_dims_;
}

void GemmCall::describe_operands() {
  problem_.a_batch = problem_.out_batch();
  problem_.b_batch = problem_.batch;
  if (problem_.is_empty()) return;
  // Each later launch starts elsewhere, and must be as aligned as the first.
  const auto stays_aligned = [&](std::size_t slot) {
    const auto bytes = static_cast<std::int64_t>(size_of(tensors_[slot]->dtype()));
    const auto* const first = strides_[slot].batch.data();
    return std::all_of(first, first + std::max(batch_dims_ - 3, 0),
                       [&](std::int64_t stride) { return stride * bytes % 16 == 0; });
  };
  const Tensor a = view(slot::a, 0);
  const Tensor b = view(slot::b, 0);
  problem_.a = lie_of(a, false);
  problem_.b = lie_of(b, true);
  problem_.c = lie_of(view(slot::out, 0), false, true);
  problem_.a.aligned &= stays_aligned(slot::a);
  problem_.b.aligned &= stays_aligned(slot::b);
  // A group starts at any row, where TMA cannot if the rows are neighbours.
  problem_.c.aligned &= stays_aligned(slot::out) && !(problem_.is_grouped() && problem_.c.column_major);
  problem_.a_batch = distinct_matrices(a);
  if (!problem_.is_grouped()) problem_.b_batch = distinct_matrices(b);
  if (problem_.scaling == Scaling::mx) describe_mx_scales();
  if (!options_.gate) return;
  const Tensor gate = view(slot::gate, 0);
  problem_.gate_aligned = runtime::is_aligned_operand(gate, problem_.b.column_major) && stays_aligned(slot::gate);
  if (distinct_matrices(gate) != problem_.b_batch) problem_.b_batch = problem_.batch;
}

std::array<std::int64_t, 2> GemmCall::matrix_extents(std::size_t slot) const {
  const GemmProblem& p = problem_;
  if (slot == slot::a) return {p.m, p.k};
  if (slot == slot::b || slot == slot::gate) return {p.k, p.n};
  if (p.scaling == Scaling::none || slot < slot::scale_a || slot > slot::scale_gate) return {p.m, p.n};
  if (slot == slot::scale_a) return {p.m, p.scales_along_k()};
  return {p.scales_along_k(), p.scaling == Scaling::blocks ? ceil_div(p.n, 128) : p.n};
}

Tensor GemmCall::view(std::size_t slot, std::int64_t launch) const {
  const Strides& all = strides_[slot];
  const std::size_t rank = problem_.rank;
  std::array<std::int64_t, 5> extents{1, 1, 1, 1, 1};
  std::array<std::int64_t, 5> strides{};
  std::ranges::copy(matrix_extents(slot), &extents[rank - 2]);
  strides[rank - 2] = all.row;
  strides[rank - 1] = all.col;
  std::int64_t offset = 0;
  for (int d = batch_dims_ - 1, to = problem_.rank - 3; d >= 0; --d, --to) {
    if (to >= 0) {
      extents[to] = batch_[d];
      strides[to] = all.batch[d];
    } else {
      offset += launch % batch_[d] * all.batch[d];
      launch /= batch_[d];
    }
  }
  const Tensor& tensor = *tensors_[slot];
  const char* data = static_cast<const char*>(tensor.data());
  if (offset != 0 && tensor.size() > 0) data += offset * static_cast<std::int64_t>(size_of(tensor.dtype()));
  return {data, tensor.dtype(), std::span<const std::int64_t>(extents.data(), rank),
          std::span<const std::int64_t>(strides.data(), rank)};
}

Argument GemmCall::scalar(std::size_t term) const {
  if (term >= term::first_extra) return options_.extras[term - term::first_extra];
  return term == term::alpha ? options_.alpha : options_.beta.value_or(0);
}

void GemmCall::check_memory(StreamRef stream) const {
  const Tensor& out = *tensors_[slot::out];
  check_writable(problem_.call(), {"out", out});
  if (overlaps_itself(out)) wrong("the strides of out, {}, make some of its elements share memory", out.shape_text());
  if (options_.moduli) {
    check_writable(problem_.call(), {"moduli", options_.moduli});
    if (const auto why = runtime::why_unusable(stream, *options_.moduli)) wrong("moduli {}", *why);
    check_scratch(problem_.call(), options_.scratch, std::array{Named("moduli", options_.moduli)});
  }
  for (std::size_t slot = 0; slot < slot::count; ++slot) {
    if (tensors_[slot] == nullptr) continue;
    const Tensor& tensor = *tensors_[slot];
    if (const auto why = runtime::why_unusable(stream, tensor)) wrong("{} {}", name_of(slot), *why);
    check_scratch(problem_.call(), options_.scratch, std::array{Named(name_of(slot), tensor)});
    if (options_.moduli && overlap(tensor, *options_.moduli)) wrong("moduli shares memory with {}", name_of(slot));
    if (slot == slot::out || !overlap(tensor, out)) continue;
    if (slot < slot::first_term || (slot >= slot::scale_a && slot <= slot::scale_gate))
      wrong("out shares memory with {}; write the result elsewhere", name_of(slot));
    const Strides& its = strides_[slot];
    const Strides& outs = strides_[slot::out];
    const bool is_out = tensor.data() == out.data() && size_of(tensor.dtype()) == size_of(out.dtype()) &&
                        its.row == outs.row && its.col == outs.col &&
                        std::equal(its.batch.begin(), its.batch.begin() + batch_dims_, outs.batch.begin());
    if (!is_out) wrong("out shares memory with {}, without being exactly that tensor", name_of(slot));
  }
}

}  // namespace tilemint::ops

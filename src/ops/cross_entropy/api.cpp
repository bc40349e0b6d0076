// The entry points of the losses, as composites.
#include "ops/cross_entropy/rows.hpp"
#include "ops/gemm_backward/views.hpp"
#include "tilemint/gemm.hpp"
#include "tilemint/map.hpp"

namespace tilemint {
namespace ops {
namespace {

/// What the four calls share. The result, or its gradient, is called `loss`.
void check_loss(std::string_view call, const Named& rows, const Tensor& targets, const Named& loss,
                const CrossEntropyOptions& options) {
  check_has_rows(call, rows);
  Refusals wrong(call);
  wrong.check([&] { check_extents(call, {"targets", targets}, rows, 0, 1); });
  wrong.check([&] { check_index_type(call, "targets", targets.dtype(), 0); });
  wrong.check([&] { check_type(call, loss, DType::f32); });
  wrong.unless(options.reduction <= Reduction::none, "{} is not a reduction", static_cast<int>(options.reduction));
  if (options.reduction == Reduction::none) {
    wrong.check([&] { check_extents(call, loss, rows, 0, 1); });
  } else {
    wrong.unless(loss.tensor->size() == 1, "{} is {}, but with a reduction it has one element", loss.name,
                 loss.tensor->shape_text());
  }
  wrong.unless(options.soft_cap == 0 || (options.soft_cap >= 1e-6 && options.soft_cap <= 1e4),
               "the soft cap is {}, but must be from 1e-6 to 1e4, or 0 for none", options.soft_cap);
  wrong.raise();
}

/// A result as rows: itself, or else scratch that is copied to it at the end.
class FlatOutput {
 public:
  FlatOutput(Composite& to, const Tensor& tensor, int kept) : to_(to), tensor_(tensor), kept_(kept) {
    if (!flattened(tensor, kept)) copy_ = to.scratch(tensor.dtype(), tensor.extents(), kept == 0);
  }

  [[nodiscard]] Tensor rows() const { return flattened(copy_.value_or(tensor_), kept_).value_or(tensor_); }
  void finish() const {
    if (copy_) copy_into(to_, *copy_, tensor_);
  }

 private:
  Composite& to_;
  Tensor tensor_;
  int kept_;
  std::optional<Tensor> copy_;
};

/// The tensors with a value for each row, as [batch, rows].
class RowValues {
 public:
  /// `batch` is 1, or the first extent of the targets.
  RowValues(Composite& to, const Tensor& targets, std::int64_t batch, const CrossEntropyOptions& options,
            const Tensor* out, const Tensor* grad_out)
      : to_(to), options_(options), batch_(batch), targets_(batched(flat_input(to, targets, 0))) {
    const auto one = [](const Tensor& tensor) { return Tensor(tensor.data(), DType::f32, {1}); };
    const bool reduces = options.reduction != Reduction::none;
    if (grad_out != nullptr)
      grad_out_ = reduces ? broadcast_to(one(*grad_out), targets_.extents()) : batched(flat_input(to, *grad_out, 0));
    if (out == nullptr) return;
    if (reduces) total_ = one(*out);
    losses_.emplace(to, reduces ? to.scratch(DType::f32, targets.extents(), true) : *out, 0);
  }

  /// `logits` has the rows from `first_row` on.
  void take(const Tensor& logits, std::int64_t first_row, const std::optional<Tensor>& grad_logits) const {
    const bool is_last = first_row + logits.extent(1) == targets_.extent(1);
    const auto losses = losses_ ? std::optional(batched(losses_->rows())) : std::nullopt;
    to_.call<CrossEntropy>(LossArguments{options_, logits, targets_, first_row, grad_out_, grad_logits, losses,
                                         is_last ? total_ : std::nullopt, to_.spare()});
    if (is_last && losses_) losses_->finish();
  }

 private:
  [[nodiscard]] Tensor batched(const Tensor& flat) const {
    const std::int64_t rows = flat.size() / batch_;
    return {flat.data(), flat.dtype(), {batch_, rows}, {rows * flat.stride(0), flat.stride(0)}};
  }

  Composite& to_;
  const CrossEntropyOptions& options_;
  std::int64_t batch_;
  Tensor targets_;
  std::optional<Tensor> grad_out_;
  std::optional<Tensor> total_;
  std::optional<FlatOutput> losses_;
};

Composite::Compose loss_of_logits(const Tensor& logits, const Tensor& targets, const CrossEntropyOptions& options,
                                  const Tensor* out, const Tensor* grad_out, const Tensor* grad_logits) {
  const std::string_view call = out == nullptr ? "cross_entropy_backward" : "cross_entropy";
  check_loss(call, {"logits", logits}, targets, out == nullptr ? Named("grad_out", grad_out) : Named("out", out),
             options);
  check_gradient(call, {"grad_logits", grad_logits}, {"logits", logits});
  return [=, &logits, &targets, &options](Composite& to) {
    // As they are, the logits may be those of all but the last token of each sequence.
    if (logits.rank() == 3 && logits.extent(0) > 0 &&
        !(flattened(logits, 1) && (grad_logits == nullptr || flattened(*grad_logits, 1)))) {
      return RowValues(to, targets, logits.extent(0), options, out, grad_out)
          .take(logits, 0, grad_logits == nullptr ? std::nullopt : std::optional(*grad_logits));
    }
    const Tensor rows = unsqueezed(flat_input(to, logits, 1), 0);
    const RowValues values(to, targets, 1, options, out, grad_out);
    if (grad_logits == nullptr) return values.take(rows, 0, std::nullopt);
    const FlatOutput gradient(to, *grad_logits, 1);
    values.take(rows, 0, unsqueezed(gradient.rows(), 0));
    gradient.finish();
  };
}

struct LinearLoss {
  const Tensor& x;
  const Tensor& weight;
  const Tensor& targets;
  CrossEntropyOptions options;
  std::optional<Tensor> grad_x;
  std::optional<Tensor> grad_weight;
  const Tensor* out = nullptr;
  const Tensor* grad_out = nullptr;

  void check() const {
    const std::string_view call = out == nullptr ? "linear_cross_entropy_backward" : "linear_cross_entropy";
    check_loss(call, {"x", x}, targets, out == nullptr ? Named("grad_out", grad_out) : Named("out", out), options);
    check_rank(call, {"weight", weight}, 2, "[classes, hidden]");
    Refusals wrong(call);
    wrong.unless(is_float(x.dtype()) && x.dtype() != DType::f64, "x is {}, but must be bf16, f16 or f32",
                 name_of(x.dtype()));
    wrong.check([&] { check_type(call, {"weight", weight}, x.dtype()); });
    wrong.unless(weight.extent(1) == x.extent(-1), "x is {} but weight is {}; their last extents must match",
                 x.shape_text(), weight.shape_text());
    wrong.check([&] { check_gradient(call, {"grad_x", grad_x}, {"x", x}); });
    wrong.check([&] { check_gradient(call, {"grad_weight", grad_weight}, {"weight", weight}); });
    wrong.raise();
  }

  /// Each chunk reads and rounds grad_weight once more, so there are few: 4, or up to 8 to keep to 512 MiB.
  [[nodiscard]] std::int64_t chunk_rows(std::int64_t rows) const {
    const std::int64_t bytes = rows * weight.extent(0) * static_cast<std::int64_t>(size_of(x.dtype()));
    return round_up(
        std::max<std::int64_t>(ceil_div(rows, std::clamp<std::int64_t>(ceil_div(bytes, 512 << 20), 4, 8)), 1), 256);
  }

  void operator()(Composite& to) const {
    check();
    const Tensor rows = flat_input(to, x, 1);
    const std::int64_t count = rows.extent(0);
    const std::int64_t chunk = chunk_rows(count);
    const Tensor room = to.scratch(x.dtype(), {std::min(chunk, count), weight.extent(0)});
    const RowValues values(to, targets, 1, options, out, grad_out);
    const std::optional<FlatOutput> of_x =
        grad_x ? std::optional<FlatOutput>(std::in_place, to, *grad_x, 1) : std::nullopt;
    for (std::int64_t first = 0; first == 0 || first < count; first += chunk) {
      const std::int64_t end = std::min(first + chunk, count);
      const Tensor own = rows.slice(0, first, end);
      const Tensor logits = room.slice(0, 0, end - first);
      to.call(gemm, gemm_problem, own, weight.transposed(), logits, {.scratch = to.spare()});
      values.take(unsqueezed(logits, 0), first,
                  grad_x || grad_weight ? std::optional(unsqueezed(logits, 0)) : std::nullopt);
      if (of_x) to.call(gemm, gemm_problem, logits, weight, of_x->rows().slice(0, first, end), {.scratch = to.spare()});
      if (grad_weight)
        to.call(gemm, gemm_problem, logits.transposed(), own, *grad_weight,
                {.residual = first == 0 ? std::nullopt : grad_weight, .scratch = to.spare()});
    }
    if (of_x) of_x->finish();
  }
};

LinearLoss linear_loss(const Tensor& x, const Tensor& weight, const Tensor& targets, const Tensor& out,
                       const LinearCrossEntropyOptions& options) {
  return {x,
          weight,
          targets,
          {options.reduction, options.ignore_index, options.soft_cap},
          options.grad_x,
          options.grad_weight,
          &out};
}

LinearLoss linear_loss(const Tensor& grad_out, const Tensor& x, const Tensor& weight, const Tensor& targets,
                       const LinearCrossEntropyBackwardOptions& options) {
  return {x,
          weight,
          targets,
          {options.reduction, options.ignore_index, options.soft_cap},
          options.grad_x,
          options.grad_weight,
          nullptr,
          &grad_out};
}

}  // namespace
}  // namespace ops

void cross_entropy(StreamRef stream, const Tensor& logits, const Tensor& targets, const Tensor& out,
                   const CrossEntropyOptions& options) {
  ops::Composite::run(stream, ops::CrossEntropyArguments{logits, targets, out, options},
                      ops::loss_of_logits(logits, targets, options, &out, nullptr, nullptr));
}

Problem cross_entropy_problem(const Tensor& logits, const Tensor& targets, const Tensor& out,
                              const CrossEntropyOptions& options) {
  return ops::Composite::problem(ops::loss_of_logits(logits, targets, options, &out, nullptr, nullptr));
}

void cross_entropy_backward(StreamRef stream, const Tensor& grad_out, const Tensor& logits, const Tensor& targets,
                            const Tensor& grad_logits, const CrossEntropyOptions& options) {
  ops::Composite::run(stream, ops::CrossEntropyBackwardArguments{grad_out, logits, targets, grad_logits, options},
                      ops::loss_of_logits(logits, targets, options, nullptr, &grad_out, &grad_logits));
}

Problem cross_entropy_backward_problem(const Tensor& grad_out, const Tensor& logits, const Tensor& targets,
                                       const Tensor& grad_logits, const CrossEntropyOptions& options) {
  return ops::Composite::problem(ops::loss_of_logits(logits, targets, options, nullptr, &grad_out, &grad_logits));
}

void linear_cross_entropy(StreamRef stream, const Tensor& x, const Tensor& weight, const Tensor& targets,
                          const Tensor& out, const LinearCrossEntropyOptions& options) {
  ops::Composite::run(stream, ops::LinearCrossEntropyArguments{x, weight, targets, out, options},
                      ops::linear_loss(x, weight, targets, out, options));
}

Problem linear_cross_entropy_problem(const Tensor& x, const Tensor& weight, const Tensor& targets, const Tensor& out,
                                     const LinearCrossEntropyOptions& options) {
  return ops::Composite::problem(ops::linear_loss(x, weight, targets, out, options));
}

void linear_cross_entropy_backward(StreamRef stream, const Tensor& grad_out, const Tensor& x, const Tensor& weight,
                                   const Tensor& targets, const LinearCrossEntropyBackwardOptions& options) {
  ops::Composite::run(stream, ops::LinearCrossEntropyBackwardArguments{grad_out, x, weight, targets, options},
                      ops::linear_loss(grad_out, x, weight, targets, options));
}

Problem linear_cross_entropy_backward_problem(const Tensor& grad_out, const Tensor& x, const Tensor& weight,
                                              const Tensor& targets, const LinearCrossEntropyBackwardOptions& options) {
  return ops::Composite::problem(ops::linear_loss(grad_out, x, weight, targets, options));
}

}  // namespace tilemint

// The kernels of cross-entropy, as one call; see dispatch/operation.hpp.
#pragma once

#include "ops/cross_entropy/arguments.hpp"
#include "ops/rows/rows.hpp"

namespace tilemint::ops {

/// Some rows of a loss. Each of the last three may be left out.
struct LossArguments {
  static constexpr const char* name = "cross_entropy";
  static constexpr std::size_t tensor_count = 6;
  static constexpr std::size_t value_count = 5;

  const CrossEntropyOptions& options;
  const Tensor& logits;   ///< [batch, rows, classes]
  const Tensor& targets;  ///< [batch, all rows]. So are grad_out and the losses.
  std::int64_t first_row;
  std::optional<Tensor> grad_out;
  std::optional<Tensor> grad_logits;
  std::optional<Tensor> losses;
  std::optional<Tensor> total;  ///< [1]: their sum or their mean.
  Scratch scratch;

  void visit(Signature& to) const {
    to.tensor("logits", logits, Use::in_place);
    to.tensor("targets", targets, Use::read);
    to.tensor("grad_out", grad_out, Use::read);
    to.tensor("grad_logits", grad_logits, Use::write);
    to.tensor("out", losses, Use::write);
    to.tensor("out", total, Use::write);
    to.value(first_row);
    to.value(options.reduction);
    to.value(options.ignore_index);
    to.value(options.soft_cap);
    to.scratch(scratch);
  }
};

struct LossProblem {
  std::int64_t rows = 0;
  std::int64_t classes = 0;
  DType dtype{};
  DType targets = DType::i64;
  bool capped = false;
  bool has_gradient = false;
  bool aligned = true;
  std::array<std::uint8_t, 3> padding{};

  static std::string_view name() { return LossArguments::name; }
  void fields(Fields& line);
  void check() const;
  /// Even without rows there is a total.
  static bool is_empty() { return false; }
  [[nodiscard]] double tolerance() const { return 4 * rounding_of(dtype) + 0x1p-16; }
  [[nodiscard]] RowProblem as_softmax() const {
    return {rows, classes, RowKind::softmax, dtype, dtype, dtype, false, aligned};
  }
};

struct CrossEntropy {
  class Reference;

  LossProblem problem;
  const LossArguments* given = nullptr;

  static CrossEntropy describe(const LossArguments& given);
  static Plans<RowPlan> plans(const LossProblem& problem, const Target& target, Search search);
  void enqueue(const RowPlan& plan, Launches& to) const;
};

class CrossEntropy::Reference : public SampleCall {
 public:
  Reference(const LossProblem& problem, StreamRef stream);

  void with_arguments(const auto& f) const {
    const auto gradient = p_.has_gradient ? std::optional(unsqueezed(gradient_.tensor(), 0)) : std::nullopt;
    f(LossArguments{options_,
                    unsqueezed(logits_.tensor(), 0),
                    Tensor(targets_.data(), p_.targets, {1, p_.rows}),
                    0,
                    {},
                    gradient,
                    losses_.tensor(),
                    {},
                    {}});
  }
  [[nodiscard]] double error(bool thorough) const;

 private:
  [[nodiscard]] std::int64_t target_of(std::int64_t row) const { return row * 7919 % p_.classes; }
  [[nodiscard]] double error_in(std::int64_t row) const;

  LossProblem p_;
  CrossEntropyOptions options_{.reduction = Reduction::none, .soft_cap = p_.capped ? 2.0 : 0.0};
  const SampleRows& logits_ = input(p_.dtype, p_.rows, p_.classes, p_.aligned);
  const SampleRows& gradient_ = output(p_.dtype, p_.has_gradient ? p_.rows : 0, p_.classes, p_.aligned);
  const SampleRows& losses_ = output(DType::f32, 1, p_.rows);
  Sample targets_{stream, p_.targets, p_.rows};
};

}  // namespace tilemint::ops

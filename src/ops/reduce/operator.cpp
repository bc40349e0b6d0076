#include "ops/reduce/operator.hpp"
#include "base/text.hpp"

#include <algorithm>

namespace tilemint {
namespace {

constexpr std::array<std::string_view, 6> kind_names{"sum", "min", "max", "argmin", "argmax", "custom"};
constexpr std::size_t built_in_kinds = 5;

std::size_t kind_of(std::string_view name) {
  return static_cast<std::size_t>(std::find(kind_names.begin(), kind_names.begin() + built_in_kinds, name) -
                                  kind_names.begin());
}

const dispatch::UserCode& interned(const dispatch::UserCode& code) {
  return dispatch::intern(code, "an Operator", std::array<std::string_view, 1>{"x"});
}

const dispatch::UserCode& plain_operator(std::size_t kind) {
  static const auto all = [] {
    std::array<const dispatch::UserCode*, built_in_kinds> codes{};
    for (std::size_t i = 0; i < codes.size(); ++i) codes[i] = &interned({{std::string(kind_names[i]), "", ""}, {}, {}});
    return codes;
  }();
  return *all.at(kind);
}

}  // namespace

Operator::Operator(std::string_view combine, std::string_view identity, std::string_view transform,
                   const std::vector<std::string>& extra_names, const CodeOptions& options) {
  identity = trim(identity);
  transform = trim(transform);
  const std::size_t kind = kind_of(lower_case(trim(combine)));
  if (kind == built_in_kinds && (identity.empty() || trim(combine).empty())) {
    refuse(
        "the operator '{:.100}' is not sum, min, max, argmin or argmax; one of your own is an expression of a and b, "
        "with an identity",
        combine);
  }
  if (kind < built_in_kinds && !identity.empty())
    refuse("the operator {} has its own identity, so none may be given", kind_names[kind]);
  if (transform.empty() && !extra_names.empty()) refuse("an Operator has extras, but no transform to use them");
  if (kind < built_in_kinds && transform.empty()) {
    state_ = &plain_operator(kind);
    return;
  }
  const std::string text(kind < built_in_kinds ? kind_names[kind] : combine);
  state_ = &interned({{text, std::string(identity), std::string(transform)}, extra_names, options});
}

namespace ops {

void OperatorProblem::check() const {
  check_number_type(name(), "x", dtype);
  check_number_type(name(), "out", out);
  check_index_type(name(), "offsets", offsets, 0);
  if (out == DType::boolean && kind() == Reduction::sum)
    refuse("{}: out is bool, which cannot hold a sum; for whether any is true, use max", name());
  if (gives_positions() && is_scan) refuse("scan: the operator cannot be {}", op.expression());
  if (gives_positions()) check_index_type(name(), "out", out, cols - 1);
  check_size(name(), rows, cols);
  check_size(name(), 1, segments);
}

OperatorProblem OperatorProblem::of(bool is_scan, const Tensor& x, const Tensor& out, const Operator& op,
                                    std::span<const Argument> extras, const std::optional<Tensor>& offsets) {
  const std::string_view call = is_scan ? "scan" : "reduce";
  check_has_rows(call, {"x", x});
  OperatorProblem p{.cols = x.extent(-1),
                    .op = Extras::of(call, &state_of(op), extras, {}),
                    .dtype = x.dtype(),
                    .out = out.dtype(),
                    .is_scan = is_scan};
  p.op.narrow_reals(call, extras, {x.dtype()}, out.dtype());
  if (offsets) {
    p.segments = count_segments(call, {"x", x}, *offsets);
    p.offsets = offsets->dtype();
  }
  p.check();
  return p;
}

void OperatorProblem::fields(Fields& line) {
  segment_fields(line, rows, cols, segments, offsets);
  line.required("dtype", dtype);
  line.reserve("out");
  if (is_scan) {
    line.optional("exclusive", exclusive, false);
  } else {
    line.optional("crosswise", crosswise, false);
    // Only dense rows have an alignment to speak of.
    const bool has_rows = !has_offsets() && !crosswise;
    aligned |= !has_rows;
    aligned_field(line, aligned, has_rows ? rows : 1, cols, dtype);
    crosswise &= !has_offsets();
    if (!has_rows) aligned = has_offsets();
  }
  op.code_fields(line, {"op", "identity", "transform"}, [](const UserCode& code) -> const UserCode& {
    const std::vector<std::string>& texts = code.expressions;
    return state_of(Operator(texts[0].empty() ? "sum" : texts[0], texts[1], texts[2], code.extra_names, code.options));
  });
  if (op.code == nullptr) op.code = &plain_operator(0);
  const bool counts = dtype == DType::boolean && kind() == Reduction::sum;
  line.optional("out", out, gives_positions() || counts ? DType::i64 : dtype);
  op.extras_field(line, {dtype == DType::f64 || out == DType::f64 ? DType::f64 : DType::f32});
}

Reduction OperatorProblem::kind() const { return static_cast<Reduction>(kind_of(op.code->expressions[0])); }

std::int64_t OperatorProblem::value_bytes() const {
  if (gives_positions()) return 16;
  if (size_of(dtype) == 8 || size_of(out) == 8) return 8;
  if (is_float(dtype) && is_float(out)) return 4;
  return !is_float(dtype) && !is_float(out) && op.code->expressions[2].empty() ? 4 : 8;
}

void OperatorProblem::check_not_narrowed(KernelRef kernel) const {
  if (kernel.loaded == nullptr) return;
  const tile::abi::Description& its = kernel.loaded->description;
  const auto term_kind = its.parameters[static_cast<std::size_t>(its.parameter_count) - op.count() - 1].type;
  if (is_float(out) || gives_positions() || term_kind != tile::abi::Type::f32) return;
  refuse("{}: the terms are floats, which a result of {} cannot hold; choose the result's type with out_dtype", name(),
         name_of(out));
}

const Kernel& OperatorProblem::kernel(std::string_view header, std::string_view name, std::string_view arguments,
                                      bool takes_extras) const {
  const std::vector<std::string>& texts = op.code->expressions;
  const bool is_custom = kind() == Reduction::custom;
  const bool has_rule = has_user_code();
  std::string source;
  if (has_rule) {
    const std::string head = "template <class tilemint_value>\n";
    const std::string functions =
        head +
        function_source("tilemint_value tilemint_combine(tilemint_value a, tilemint_value b)", "operator", texts[0]) +
        head + function_source("tilemint_value tilemint_identity()", "identity", texts[1]);
    constexpr std::string_view members =
        "TILE_INLINE static auto combine(auto a, auto b) { return ::tilemint_combine(a, b); }\n"
        "template <class V> TILE_INLINE static V identity() { return ::tilemint_identity<V>(); }\n";
    source = op.rule_source({fmt::format("{} x", widened_name_of(dtype))}, "transform",
                            texts[2].empty() ? "x" : texts[2], is_custom ? functions : "", is_custom ? members : "");
  }
  return built_in_kernel(header,
                         fmt::format("{}<Operator<Reduction::{}, {}, {}, {}{}>{}{}>", name,
                                     kind_names.at(static_cast<std::size_t>(kind())),
                                     has_rule ? "UserRule" : "NoTransform", device_name_of(dtype), device_name_of(out),
                                     op.parameter_types(), arguments, takes_extras ? op.parameter_types() : ""),
                         {source, op.code});
}

const Kernel& OperatorProblem::partition_kernel() const {
  return built_in_kernel("threads/offsets.cuh", fmt::format("partition_offsets<{}>", device_name_of(offsets)));
}

}  // namespace ops
}  // namespace tilemint

#include "ops/fold/problem.hpp"

#include <algorithm>

#include "base/access.hpp"
#include "base/fail.hpp"
#include "base/tensor/dtype.hpp"
#include "base/text.hpp"
#include "ops/checks.hpp"

namespace tilemint {
namespace {

constexpr std::array<std::string_view, 6> kind_names{"sum", "min", "max", "argmin", "argmax", "custom"};
constexpr std::size_t built_in_kinds = 5;

std::size_t kind_of(std::string_view name) {
  return static_cast<std::size_t>(std::find(kind_names.begin(), kind_names.begin() + built_in_kinds, name) -
                                  kind_names.begin());
}

const ops::UserCode& interned(const ops::UserCode& code) {
  return ops::intern(code, "an Operator", std::array<std::string_view, 1>{"x"});
}

const ops::UserCode& plain_operator(std::size_t kind) {
  static const auto all = [] {
    std::array<const ops::UserCode*, built_in_kinds> codes{};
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
namespace {

void check_fold(std::string_view call, const FoldProblem& p) {
  check_number_type(call, "x", p.dtype);
  check_number_type(call, "out", p.out);
  check_index_type(call, "offsets", p.offsets, 0);
  if (p.gives_positions() && call == "scan") refuse("scan: the operator cannot be {}", p.op.code->expressions[0]);
  if (p.gives_positions()) check_index_type(call, "out", p.out, p.cols - 1);
  check_size(call, p.rows, p.cols);
  check_size(call, 1, p.segments);
}

}  // namespace

FoldProblem FoldProblem::of(std::string_view call, const Tensor& x, const Tensor& out, const Operator& op,
                            std::span<const Argument> extras, const std::optional<Tensor>& offsets) {
  check_has_rows(call, {"x", x});
  FoldProblem p{.cols = x.extent(-1),
                .op = CodeShape::of(call, state_of(op), extras, {x.dtype()}, out.dtype()),
                .dtype = x.dtype(),
                .out = out.dtype()};
  if (offsets) {
    check_rank(call, {"x", x}, 1, "[elements], since there are offsets");
    check_rank(call, {"offsets", offsets}, 1, "[segments + 1]");
    if (offsets->size() == 0) refuse("{}: offsets is empty, but must have segments + 1 entries", call);
    p.segments = offsets->size() - 1;
    p.offsets = offsets->dtype();
  }
  check_fold(call, p);
  return p;
}

FoldProblem FoldProblem::read(std::string_view call, const Fields& fields) {
  const Operator op(unescape(fields.text("op", "sum")), unescape(fields.text("identity", "")),
                    unescape(fields.text("transform", "")), CodeShape::names_in(fields), read_code_options(fields));
  FoldProblem p{fields.count("rows", 1),
                fields.count("cols"),
                fields.count("segments", -1),
                {&state_of(op)},
                parse_dtype(fields.text("dtype"))};
  p.out = fields.type("out", p.gives_positions() ? DType::i64 : p.dtype);
  p.offsets = fields.type("offsets", DType::i32);
  p.op = CodeShape::read(fields, state_of(op), p.dtype == DType::f64 || p.out == DType::f64);
  if (p.has_offsets() && p.rows != 1) refuse("with segments there is one row, whose cols are all the elements");
  if (!p.has_offsets() && fields.has("offsets"))
    refuse("offsets is the type of the offsets, and needs the field segments");
  check_fold(call, p);
  return p;
}

Reduction FoldProblem::kind() const { return static_cast<Reduction>(kind_of(op.code->expressions[0])); }

std::int64_t FoldProblem::value_bytes() const {
  if (gives_positions()) return 16;
  if (size_of(dtype) == 8 || size_of(out) == 8) return 8;
  if (is_float(dtype) && is_float(out)) return 4;
  return is_integer(dtype) && is_integer(out) && op.code->expressions[2].empty() ? 4 : 8;
}

void FoldProblem::check_not_narrowed(std::string_view call, const tile::abi::Description& kernel) const {
  const auto term_kind = kernel.parameters[static_cast<std::size_t>(kernel.parameter_count) - op.count() - 1].type;
  if (is_float(out) || gives_positions() || term_kind != tile::abi::Type::f32) return;
  refuse("{}: the terms are floats, which a result of {} cannot hold; choose the result's type with out_dtype", call,
         name_of(out));
}

std::string FoldProblem::line_with(std::string_view call, std::string_view own) const {
  const std::vector<std::string>& texts = op.code->expressions;
  const auto field = [](std::string_view name, const std::string& code) {
    return code.empty() ? "" : fmt::format(" {}={}", name, escape(code));
  };
  const std::string extents =
      has_offsets() ? fmt::format("cols={} segments={}{}", cols, segments, type_field("offsets", offsets, DType::i32))
                    : fmt::format("rows={} cols={}", rows, cols);
  return fmt::format("{} {} dtype={}{}{}{}{}{}{}", call, extents, name_of(dtype),
                     type_field("out", out, gives_positions() ? DType::i64 : dtype), own, field("op", texts[0]),
                     field("identity", texts[1]), field("transform", texts[2]), op.fields());
}

const Kernel& FoldProblem::kernel(std::string_view header, std::string_view name, std::string_view arguments,
                                  bool takes_extras) const {
  const std::vector<std::string>& texts = op.code->expressions;
  const bool is_own = kind() == Reduction::own;
  const bool has_rule = is_own || !texts[2].empty();
  std::string source = fmt::format("#include \"{}\"\n", header);
  if (has_rule) {
    const std::string head = "template <class tilemint_value>\n";
    const std::string functions =
        head +
        function_source("tilemint_value tilemint_combine(tilemint_value a, tilemint_value b)", "operator", texts[0]) +
        head + function_source("tilemint_value tilemint_identity()", "identity", texts[1]);
    constexpr std::string_view members =
        "TILE_INLINE static auto combine(auto a, auto b) { return ::tilemint_combine(a, b); }\n"
        "template <class V> TILE_INLINE static V identity() { return ::tilemint_identity<V>(); }\n";
    source += op.rule_source({fmt::format("{} x", widened_name_of(dtype))}, "transform",
                             texts[2].empty() ? "x" : texts[2], is_own ? functions : "", is_own ? members : "");
  }
  return built_in_kernel(source,
                         fmt::format("{}<Operator<Reduction::{}, {}, {}, {}{}>{}{}>", name,
                                     kind_names.at(static_cast<std::size_t>(kind())),
                                     has_rule ? "UserRule" : "NoTransform", device_name_of(dtype), device_name_of(out),
                                     op.arguments(), arguments, takes_extras ? op.arguments() : ""),
                         op.code);
}

const Kernel& FoldProblem::bounds_kernel() const {
  return built_in_kernel("#include \"threads/offsets.cuh\"\n",
                         fmt::format("partition_offsets<{}>", device_name_of(offsets)));
}

}  // namespace ops
}  // namespace tilemint

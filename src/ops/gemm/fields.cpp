// A product as a problem line.
#include "base/text.hpp"
#include "base/values.hpp"
#include "ops/gemm/emulation.hpp"

namespace tilemint::ops {
namespace {

/// An input of one row may have any length. An output may not, so it is counted as more than one matrix.
bool dense_is_aligned(OperandLayout layout, std::int64_t rows, std::int64_t cols, std::int64_t matrices, DType dtype) {
  const std::int64_t length = layout.column_major ? rows : cols;
  const bool is_one_row = (layout.column_major ? cols : rows) == 1 && matrices == 1;
  return rows == 0 || cols == 0 || is_one_row || length * static_cast<std::int64_t>(size_of(dtype)) % 16 == 0;
}

/// The letters of the tensors that are not aligned: as the problem says, or as dense ones of its extents would be.
std::string unaligned_letters(const GemmProblem& p, bool if_dense) {
  const bool b = p.packing ? true : if_dense ? dense_is_aligned(p.b, p.k, p.n, p.b_batch, p.dtype) : p.b.aligned;
  std::string letters;
  if (!(if_dense ? dense_is_aligned(p.a, p.m, p.k, p.a_batch, p.dtype) : p.a.aligned)) letters += 'a';
  if (!b) letters += 'b';
  const bool cuts_columns = p.is_grouped() && p.c.column_major;
  if (cuts_columns || !(if_dense ? dense_is_aligned(p.c, p.m, p.n, 2, p.out) : p.c.aligned)) letters += 'o';
  if (p.epilogue.gated && !(if_dense ? b : p.gate_aligned)) letters += 'g';
  if (p.scaling == Scaling::mx && !(p.scales_along_k() % 4 == 0 && (if_dense || p.scales_aligned))) letters += 's';
  if (p.has_norm() && !if_dense && !p.norm_aligned) letters += 'w';
  return letters.empty() ? "none" : letters;
}

void alignment_field(Fields& line, GemmProblem& p) {
  std::string letters = unaligned_letters(p, false);
  line.optional("unaligned", letters, unaligned_letters(p, true));
  letters = lower_case(letters);
  if (letters != "none" && letters.find_first_not_of("abogsw") != std::string_view::npos)
    refuse("unaligned is '{}', but it must be none, or some of the letters a, b, o, g, s and w", letters);
  const auto aligned = [&](char letter) { return letters == "none" || letters.find(letter) == std::string_view::npos; };
  p.a.aligned = aligned('a');
  p.b.aligned = aligned('b') || p.packing;
  p.c.aligned = aligned('o') && !(p.is_grouped() && p.c.column_major);
  p.gate_aligned = aligned('g') || !p.epilogue.gated || p.packing;
  p.norm_aligned = aligned('w') || !p.has_norm();
  p.scales_aligned = p.scaling != Scaling::mx || (aligned('s') && p.scales_along_k() % 4 == 0);
}

/// Of an operand's scales. The first three are terms of the epilogue. A channel is a row of a, or a column of b.
enum Granularity : std::uint8_t { no_scale, per_tensor, per_channel, along_k, in_blocks, in_mx };

Granularity granularity_of(const GemmProblem& p, std::size_t index) {
  if (p.scaling == Scaling::mx) return in_mx;
  if (p.scaling != Scaling::none) return index == term::scale_b && p.scaling == Scaling::blocks ? in_blocks : along_k;
  const Operand& scale = p.epilogue[index];
  return !scale ? no_scale : scale.spread == Spread::element ? per_tensor : per_channel;
}

void scale_fields(Fields& line, GemmProblem& p) {
  Granularity a = granularity_of(p, term::scale_a);
  Granularity b = granularity_of(p, term::scale_b);
  line.choice("scale_a", a, {"none", "tensor", "row", "1x128", "", "mx"});
  line.choice("scale_b", b, {"none", "tensor", "column", "128x1", "128x128", "mx"});
  if (!line.is_reading()) return;
  if (p.packing && (a != no_scale || b != no_scale)) refuse("packed weights have their own scales");
  if ((a == in_mx) != (b == in_mx) || (a == along_k) != (b == along_k || b == in_blocks)) {
    refuse("scale_a={} does not go with scale_b={}: 1x128 needs 128x128 or 128x1, and mx needs mx",
           a == no_scale ? "none" : line.peek("scale_a"), b == no_scale ? "none" : line.peek("scale_b"));
  }
  // A call knows its formats by their extents, so small ones that are the same must give the same problem.
  if (b == along_k && p.n == 1) b = in_blocks;
  if (a == along_k && p.k > 0 && p.k <= 128 && (b == along_k || p.n <= 128))
    std::tie(a, b) = std::pair(per_channel, b == along_k ? per_channel : per_tensor);
  if (b == per_channel && p.n == 1) b = per_tensor;
  if (b > per_channel) p.scaling = b == in_blocks ? Scaling::blocks : b == along_k ? Scaling::lines : Scaling::mx;
  if (a == per_tensor || a == per_channel)
    p.epilogue[term::scale_a] = {a == per_tensor ? Spread::element : Spread::column, DType::f32};
  if (b == per_tensor || b == per_channel)
    p.epilogue[term::scale_b] = {b == per_tensor ? Spread::element : Spread::row, DType::f32};
}

void type_fields(Fields& line, GemmProblem& p) {
  std::string dtype(p.tf32 ? "tf32" : name_of(p.dtype));
  line.required("dtype", dtype);
  p.tf32 = lower_case(dtype) == "tf32";
  p.dtype = p.tf32 ? DType::f32 : parse_dtype(dtype);
  line.optional("b_dtype", p.b_dtype, p.dtype);
  const auto is_none = [&](std::string_view name) {
    return line.peek(name).empty() || lower_case(line.peek(name)) == "none";
  };
  const bool is_plain = p.epilogue.is_plain() && p.scaling == Scaling::none && is_none("scale_a") &&
                        is_none("scale_b") && is_none("epilogue") && line.peek("expression").empty();
  line.optional("out", p.out,
                size_of(p.dtype) > 1               ? p.dtype
                : p.dtype == DType::i8 && is_plain ? DType::i32
                                                   : DType::bf16);
}

void batch_fields(Fields& line, GemmProblem& p) {
  if (p.is_grouped()) {
    DType offsets = p.schedule == Schedule::groups ? DType::i32 : DType::i64;
    line.optional("offsets", offsets, DType::i32);
    check_index_type(p.name(), "offsets", offsets, 0);
    p.schedule = offsets == DType::i32 ? Schedule::groups : Schedule::long_groups;
    p.b_batch = p.batch;
    return;
  }
  line.optional("batch", p.batch, 1);
  line.optional("a_batch", p.a_batch, p.batch);
  line.optional("b_batch", p.b_batch, p.batch);
  if (p.batch > 0 && (p.a_batch == 0 || p.b_batch == 0 || p.batch % p.a_batch != 0 || p.batch % p.b_batch != 0))
    refuse("a_batch and b_batch must divide batch, {}", p.batch);
  bool is_deep = p.rank > 3;
  line.choice("batch_dims", is_deep, {"1", "3"});
  p.rank = is_deep ? 5 : 3;
}

}  // namespace

void GemmProblem::fields(Fields& line) {
  if (is_grouped()) line.required("groups", batch);
  line.required("m", m);
  line.required("n", n);
  line.required("k", k);
  type_fields(line, *this);
  packing.fields(line);
  batch_fields(line, *this);
  int layout = (a.column_major ? 2 : 0) + (b.column_major ? 0 : 1);
  line.choice("layout", layout, {"nt", "nn", "tt", "tn"});
  a.column_major = layout >= 2;
  b.column_major = layout % 2 == 0 || packing;
  line.choice("out_layout", c.column_major, {"n", "t"});
  line.reserve("unaligned");
  option_fields(line);
  line.optional("constant_weights", constant_weights, false);
  line.choice("norm", norm, {"none", "rms", "zero_centered"});
  line.optional("norm_weight", norm_dtype, has_norm() ? dtype : DType{});
  if (!has_norm() && norm_dtype != DType{}) refuse("norm_weight needs a norm");
  if (!is_grouped()) emulation_fields(line, scratch_limit);
  scale_fields(line, *this);
  epilogue.fields(line, is_float(out) ? out : DType::f32);
  if (line.is_reading()) check();  // before any arithmetic on the extents
  alignment_field(line, *this);
  finish();
}

}  // namespace tilemint::ops

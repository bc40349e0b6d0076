#include "ops/rope/rotation.hpp"

namespace tilemint::ops {
namespace {

/// `tensor` must be [tokens] or [batch, tokens] before its last `trailing` dimensions.
void check_per_token(std::string_view call, const Named& tensor, int trailing, const Tensor& heads) {
  const std::int64_t batch = heads.extent(0);
  const std::int64_t tokens = heads.extent(2);
  const int rank = tensor.tensor->rank() - trailing;
  const std::int64_t own_batch = extent_from_end(*tensor.tensor, trailing + 2);
  if (rank >= 1 && rank <= 2 && tensor.tensor->extent(rank - 1) == tokens && (own_batch == 1 || own_batch == batch))
    return;
  refuse("{6}: {0} is {1}, but {2}must be [tokens{3}] or [batch, tokens{3}], with a batch of {4} and {5} tokens",
         tensor.name, tensor.tensor->shape_text(), trailing > 0 ? "without positions it " : "",
         trailing > 0 ? ", pairs" : "", batch, tokens, call);
}

}  // namespace

void Rotation::fields(Fields& line, std::int64_t dim) {
  line.optional("pairs", pairs, dim / 2);
  line.optional("tables", tables, DType::f32);
  line.optional("positions", positions, DType::i64);
  line.optional("interleaved", interleaved, false);
}

void Rotation::check(std::string_view call, std::int64_t dim, bool is_empty) const {
  Refusals wrong(call);
  wrong.unless(is_float(tables) && tables != DType::f64, "cos is {}, but must be bf16, f16 or f32", name_of(tables));
  wrong.check([&] { check_index_type(call, "positions", positions, 0); });
  wrong.unless(pairs > 0 || is_empty, "cos and sin have no columns, but must have one for each pair that turns");
  wrong.unless(pairs <= dim / 2,
               "cos and sin have {} columns, one for each pair, but a head of {} has only {} pairs; of tables that "
               "hold each angle twice, give one half",
               pairs, dim, dim / 2);
  wrong.raise();
}

Rotation RotaryTensors::describe(std::string_view call, std::string_view x_name, bool interleaved) const {
  if (x.rank() != 3) check_rank(call, {x_name, x}, 4, "[batch, heads, tokens, dim], or else [tokens, heads, dim]");
  check_has_rows(call, {"cos", cos});
  return {cos.extent(-1), cos.dtype(), positions ? positions->dtype() : DType::i64, interleaved};
}

void RotaryTensors::check(std::string_view call, std::string_view x_name) const {
  Refusals wrong(call);
  for (const auto& pair : {std::pair(Named("out", out), Named(x_name, x)), {{"sin", sin}, {"cos", cos}}}) {
    wrong.check([&] { check_extents(call, pair.first, pair.second); });
    wrong.check([&] { check_type(call, pair.first, pair.second.tensor->dtype()); });
  }
  if (positions) {
    wrong.check([&] { check_rank(call, {"cos", cos}, 2, "[rows, pairs], since there are positions"); });
    wrong.check([&] { check_per_token(call, {"positions", positions}, 0, by_head(x)); });
  } else {
    wrong.check([&] { check_per_token(call, {"cos", cos}, 1, by_head(x)); });
  }
  wrong.raise();
}

void RotaryTensors::add_arguments(ArgumentList& arguments) const {
  const Tensor heads = by_head(x);
  arguments.add(by_head(out));
  arguments.add(heads);
  for (const Tensor& table : {cos, sin})
    arguments.add(broadcast_to(table, {heads.extent(0), table.extent(-2), table.extent(-1)}));
  arguments.add(positions ? broadcast_to(*positions, {heads.extent(0), heads.extent(2)}) : absent(2));
}

}  // namespace tilemint::ops

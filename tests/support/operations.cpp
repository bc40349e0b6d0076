#include "support/operations.hpp"

#include <algorithm>

namespace test {

using namespace tilemint;

Operations::Operations(Device device) : stream_(device) {
  add_products();
  add_attention();
  add_memory_bound();
  add_linalg();
  add_training();
  stream_.synchronize();
}

std::vector<unsigned char> Operations::take_result(const Call& call) const {
  std::vector<unsigned char> bytes(static_cast<std::size_t>(call.out.size()) * size_of(call.out.dtype()));
  const unsigned char zero = 0;
  copy_bytes(stream_, bytes.data(), call.out.data(), bytes.size());
  fill_bytes(stream_, call.out.data(), bytes.size(), &zero, 1);
  stream_.synchronize();
  return bytes;
}

Tensor Operations::send(const AnyArray& array) {
  const auto& buffer = buffers_.emplace_back(stream_, std::span<const unsigned char>(array.memory));
  return {buffer.data() + array.first_byte, array.dtype, array.extents};
}

Tensor Operations::random(DType dtype, const Sizes& extents) {
  AnyArray array(dtype, extents);
  array.randomize(random_);
  return send(array);
}

Tensor Operations::zeros(DType dtype, const Sizes& extents) {
  AnyArray array(dtype, extents);
  std::ranges::fill(array.memory, 0);
  return send(array);
}

Tensor Operations::ascending(std::int64_t count, int first, int step) {
  AnyArray array(DType::i32, {count});
  array.each([&](const Sizes& where) { array.set(where, static_cast<double>(first + step * where[0])); });
  return send(array);
}

void Operations::add_products() {
  const Tensor a = random(DType::bf16, {16, 2048}), b = random(DType::bf16, {32, 2048}).transposed();
  const Tensor product = zeros(DType::bf16, {16, 32});
  calls_.push_back({"gemm", [=](StreamRef on) { gemm(on, a, b, product); }, product});

  const Tensor experts = random(DType::bf16, {2, 32, 64}).transposed(), offsets = ascending(3, 0, 8);
  const Tensor routed = zeros(DType::bf16, {16, 32});
  calls_.push_back(
      {"grouped_gemm", [=](StreamRef on) { grouped_gemm(on, a.slice(1, 0, 64), experts, offsets, routed); }, routed});

  const Tensor logits = random(DType::f32, {16, 2}), down = random(DType::bf16, {2, 64, 32});
  const Tensor mixed = zeros(DType::bf16, {16, 64});
  calls_.push_back(
      {"moe",
       [=](StreamRef on) { moe(on, a.slice(1, 0, 64), logits, experts.transposed(), down, mixed, {.top_k = 1}); },
       mixed});

  const Tensor narrow = zeros(DType::i8, {16, 2048}), scale = zeros(DType::f32, {1, 1});
  calls_.push_back({"quantize", [=](StreamRef on) { quantize(on, a, ScaleFormat::tensor, narrow, scale); }, narrow});

  const Tensor wide = random(DType::f64, {32, 64}), square = zeros(DType::f64, {32, 32});
  calls_.push_back(
      {"gemm", [=](StreamRef on) { gemm(on, wide, wide.transposed(), square, {.emulate = true}); }, square});
}

void Operations::add_attention() {
  const Tensor q = random(DType::f16, {1, 2, 1, 64}), kv = random(DType::f16, {1, 1, 1024, 64});
  const Tensor attended = zeros(DType::f16, {1, 2, 1, 64});
  calls_.push_back({"attention", [=](StreamRef on) { attention(on, q, kv, kv, attended); }, attended});

  const Tensor parts = random(DType::f16, {3, 1, 2, 1, 64}), lses = random(DType::f32, {3, 1, 2, 1});
  const Tensor merged = zeros(DType::f16, {1, 2, 1, 64});
  calls_.push_back({"merge_attention", [=](StreamRef on) { merge_attention(on, parts, lses, merged); }, merged});

  const Tensor fresh = kv.slice(2, 0, 2), length = ascending(1, 5, 0);
  const Tensor keys = zeros(DType::f16, {1, 1, 8, 64}), values = zeros(DType::f16, {1, 1, 8, 64});
  calls_.push_back({"append_kv", [=](StreamRef on) { append_kv(on, fresh, fresh, keys, values, length); }, keys});

  const Tensor table = random(DType::f32, {2, 32}), rotated = zeros(DType::f16, {1, 1, 2, 64});
  const Tensor rotated_keys = zeros(DType::f16, {1, 1, 8, 64}), their_values = zeros(DType::f16, {1, 1, 8, 64});
  calls_.push_back({"rope_append_kv",
                    [=](StreamRef on) {
                      rope_append_kv(on, fresh, fresh, fresh, table, table, rotated_keys, their_values, length,
                                     rotated);
                    },
                    rotated_keys});

  const Tensor token = random(DType::f16, {1, 1, 64}), pages = zeros(DType::f16, {2, 1, 4, 64});
  const Tensor value_pages = zeros(DType::f16, {2, 1, 4, 64});
  calls_.push_back(
      {"scatter_kv", [=](StreamRef on) { scatter_kv(on, token, token, pages, value_pages, length); }, pages});
}

void Operations::add_memory_bound() {
  const Tensor rows = random(DType::f32, {4, 256});
  const auto add_on_rows = [&](const char* name, auto call) {
    const Tensor out = zeros(DType::f32, {4, 256});
    calls_.push_back({name, [=](StreamRef on) { call(on, out); }, out});
  };
  add_on_rows("map", [=](StreamRef on, const Tensor& out) { map(on, Expression("2 * x", {"x"}), {rows}, out); });
  add_on_rows("softmax", [=](StreamRef on, const Tensor& out) { softmax(on, rows, out); });
  add_on_rows("rms_norm", [=](StreamRef on, const Tensor& out) { rms_norm(on, rows, out); });
  add_on_rows("layer_norm", [=](StreamRef on, const Tensor& out) { layer_norm(on, rows, out); });

  const Tensor angles = random(DType::f32, {4, 32}), heads = random(DType::f32, {4, 2, 64});
  const Tensor turned = zeros(DType::f32, {4, 2, 64}), tokens = zeros(DType::i64, {4});
  calls_.push_back({"rope", [=](StreamRef on) { rope(on, heads, angles, angles, turned); }, turned});
  calls_.push_back(
      {"sample", [=](StreamRef on) { sample(on, rows, tokens, {.top_p_value = 0.9, .seed_value = 1}); }, tokens});

  constexpr std::int64_t count = 40000;
  const Tensor x = random(DType::i32, {count}), sorted = ascending(count, -100, 1);
  const Tensor sum = zeros(DType::i32, {}), sums = zeros(DType::i32, {count});
  calls_.push_back({"reduce", [=](StreamRef on) { reduce(on, sorted, sum); }, sum});
  calls_.push_back({"scan", [=](StreamRef on) { scan(on, x, sums); }, sums});

  const Tensor best = zeros(DType::i32, {8}), where = zeros(DType::i64, {8});
  calls_.push_back({"top_k", [=](StreamRef on) { top_k(on, x, best, where); }, where});

  const Tensor below = zeros(DType::i64, {count}), above = zeros(DType::i32, {count}), first = zeros(DType::i64, {});
  calls_.push_back({"lower_bound", [=](StreamRef on) { lower_bound(on, sorted, x, below); }, below});
  calls_.push_back({"upper_bound", [=](StreamRef on) { upper_bound(on, sorted, x, above); }, above});
  calls_.push_back({"find_if", [=](StreamRef on) { find_if(on, sorted, Expression("x > 7"), first); }, first});

  const Tensor ordered = zeros(DType::i32, {count}), order = zeros(DType::i64, {count});
  calls_.push_back({"sort", [=](StreamRef on) { sort(on, x, ordered, order); }, order});
}

void Operations::add_linalg() {
  // Tall enough for a panel's blocks to wait for one another.
  const Tensor a = random(DType::f64, {300, 40}), b = random(DType::f64, {40, 2});
  const Tensor lu = zeros(DType::f64, {300, 40}), pivots = zeros(DType::i32, {40}), x = zeros(DType::f64, {40, 2});
  const Tensor q = zeros(DType::f64, {300, 40}), r = zeros(DType::f64, {40, 40});
  calls_.push_back({"lu_factor", [=](StreamRef on) { lu_factor(on, a, lu, pivots, {}); }, lu});
  calls_.push_back({"qr", [=](StreamRef on) { qr(on, a, q, r, {}); }, q});
  calls_.push_back({"solve_triangular", [=](StreamRef on) { solve_triangular(on, a.slice(0, 0, 40), b, x, {}); }, x});
}

void Operations::add_training() {
  const Tensor q = random(DType::f16, {1, 2, 40, 64}), lse = random(DType::f32, {1, 2, 40});
  const Tensor grad_q = zeros(DType::f16, {1, 2, 40, 64}), grad_k = zeros(DType::f16, {1, 2, 40, 64}),
               grad_v = zeros(DType::f16, {1, 2, 40, 64});
  calls_.push_back(
      {"attention_backward",
       [=](StreamRef on) { attention_backward(on, q, q, q, q, q, lse, grad_q, grad_k, grad_v, {.scale = 0.01}); },
       grad_q});

  const Tensor x = random(DType::bf16, {16, 64}), weight = random(DType::bf16, {64, 64}), targets = ascending(16, 0, 3);
  const Tensor grad_x = zeros(DType::bf16, {16, 64}), grad_b = zeros(DType::bf16, {64, 64});
  calls_.push_back({"rms_norm_backward", [=](StreamRef on) { rms_norm_backward(on, x, x, grad_x); }, grad_x});
  calls_.push_back(
      {"gemm_backward",
       [=](StreamRef on) { gemm_backward(on, x, x, weight, {.activation = Activation::silu, .grad_b = grad_b}); },
       grad_b});

  const Tensor loss = zeros(DType::f32, {}), grad_weight = zeros(DType::bf16, {64, 64});
  calls_.push_back(
      {"linear_cross_entropy",
       [=](StreamRef on) { linear_cross_entropy(on, x, weight, targets, loss, {.grad_weight = grad_weight}); },
       grad_weight});
}

}  // namespace test

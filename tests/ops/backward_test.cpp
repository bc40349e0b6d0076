// The host's side of the backward passes and of the losses.
#include "support/mock_call.hpp"
#include "support/sandbox.hpp"

namespace {

using namespace tilemint;
using Calls = test::MockCall;
constexpr DType f32 = DType::f32, i64 = DType::i64;

}  // namespace

TEST_CASE_METHOD(Calls, "attention's backward pass names what does not fit, and queues nothing", "[ops]") {
  const Tensor q = make({1, 2, 8, 64}), lse = make({1, 2, 8}, f32), wide = make({1, 2, 8, 320});
  const Tensor grad_q = make(q.extents()), grad_k = make(q.extents()), grad_v = make(q.extents());
  CHECK_FAILS(attention_backward(stream, q, q, q, q, q, lse, make({1, 2, 9, 64}), grad_k, grad_v), "grad_q");
  CHECK_FAILS(attention_backward(stream, q, q, q, q, q, make({1, 2, 8}), grad_q, grad_k, grad_v), "lse");
  CHECK_FAILS(attention_backward(stream, q, q, q, q, q, lse, grad_q, grad_k, grad_k), "shares memory");
  CHECK_FAILS(attention_backward(stream, q, q, q, q, q, lse, grad_q, grad_k, grad_v, {.dropout = 0.1}), "no seed");
  CHECK_FAILS(attention_backward(stream, wide, wide, wide, wide, wide, lse, make(wide.extents()), make(wide.extents()),
                                 make(wide.extents())),
              "at most 256");
  CHECK(launches() == 0);
}

TEST_CASE_METHOD(Calls, "a composite is checked whole before it queues any of its calls", "[ops]") {
  const Tensor x = make({8, 64}), weight = make({32, 64}), grad_out = make({8, 32}), targets = make({8}, i64);
  const Tensor grad_x = make({8, 64}), loss = make({}, f32);
  CHECK_FAILS(gemm_backward(stream, grad_out, x, weight.transposed(), {.grad_a = grad_x, .grad_b = make({32, 64})}),
              "grad_b");
  CHECK_FAILS(gemm_backward(stream, grad_out, x, weight.transposed(), {.grad_a = grad_x, .grad_bias = make({32})}),
              "grad_bias");
  CHECK_FAILS(gemm_backward(stream, grad_out, x, weight.transposed(), {.grad_a = x}), "shares memory");
  CHECK_FAILS(linear_cross_entropy(stream, x, weight, targets, loss, {.grad_weight = weight}), "shares memory");
  CHECK_FAILS(linear_cross_entropy(stream, x, weight.transposed(), targets, loss), "last extents must match");
  CHECK_FAILS(linear_cross_entropy(stream, x, weight, make({9}, i64), loss), "targets");
  CHECK_FAILS(cross_entropy(stream, x, make({8}, f32), loss), "targets");
  CHECK_FAILS(cross_entropy(stream, x, targets, make({8}, f32)), "with a reduction it has one element");
  CHECK_FAILS(cross_entropy(stream, x, targets, loss, {.soft_cap = -1}), "the soft cap is -1");
  CHECK(launches() == 0);
}

TEST_CASE_METHOD(Calls, "a composite that is prepared and lent its scratch loads and allocates nothing", "[ops]") {
  const Tensor x = make({1500, 64}), weight = make({1000, 64}), targets = make({1500}, i64), loss = make({}, f32);
  LinearCrossEntropyOptions options{.grad_x = make({1500, 64}), .grad_weight = make({1000, 64})};
  const Problem problem = linear_cross_entropy_problem(x, weight, targets, loss, options);
  const std::size_t bytes = problem.scratch_bytes(stream.target());
  CHECK(bytes < std::size_t{1500} * 1000 * 2);
  problem.prepare(stream);
  options.scratch = {make({static_cast<std::int64_t>(bytes)}, DType::u8).data(), bytes};
  const auto before = mock::counts();
  linear_cross_entropy(stream, x, weight, targets, loss, options);
  CHECK(launches() >= 12);
  CHECK(mock::counts().loads == before.loads);
  CHECK(mock::counts().allocations == before.allocations);
}

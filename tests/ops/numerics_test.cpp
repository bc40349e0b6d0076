// The host's side of the sorts, the factorizations and the solves.
#include <random>

#include "support/array.hpp"
#include "support/mock_call.hpp"

namespace {

using namespace tilemint;
using Numerics = test::MockCall;

}  // namespace

TEST_CASE_METHOD(Numerics, "a sort names what does not fit, and queues nothing", "[ops]") {
  const Tensor x = make({4, 9}), values = make({4, 9}), indices = make({4, 9}, DType::i64);
  CHECK_FAILS(sort(stream, x, make({4, 8}), indices), "values");
  CHECK_FAILS(sort(stream, x, values, make({4, 9}, DType::f32)), "must be i64 or i32");
  CHECK_FAILS(sort(stream, x, values, indices, {.offsets = make({3}, DType::i32)}), "since there are offsets");
  CHECK_FAILS(sort_keys(stream, make({9}, DType::e4m3), make({9}, DType::e4m3)), "x is e4m3");
  CHECK_FAILS(sort_keys(stream, x.slice(1, 0, 8), x.slice(1, 1, 9)), "shares memory");
  CHECK_FAILS(sort_pairs(stream, x, indices, values, make({4, 9})), "sorted_values");
  CHECK_FAILS(lower_bound(stream, x, make({3, 9}), make({3, 9}, DType::i64)), "all but their last extents must match");
  CHECK_FAILS(reduce(stream, make({9}, DType::boolean), make({}, DType::boolean)), "cannot hold a sum");
  CHECK(launches() == 0);
}

TEST_CASE_METHOD(Numerics, "a factorization or a solve names what does not fit, and queues nothing", "[ops]") {
  const auto doubles = [&](Dims extents) { return make(extents, DType::f64); };
  const Tensor a = doubles({6, 6}), tall = doubles({6, 4}), b = doubles({6, 2}), pivots = make({6}, DType::i32);
  CHECK_FAILS(cholesky(stream, tall, tall, {}), "a has the shape [6, 4], but must be [..., n, n]");
  CHECK_FAILS(cholesky(stream, make({6, 6}), make({6, 6}), {}), "must be f64 or f32");
  CHECK_FAILS(cholesky(stream, a, a.transposed(), {}), "shares memory");
  CHECK_FAILS(cholesky(stream, a, a, pivots), "info must have the shape [], not [6]");
  CHECK_FAILS(cholesky(stream, a, a, {}, {.scratch_limit = 1 << 30}), "scratch_limit needs emulate");
  CHECK_FAILS(lu_factor(stream, tall, tall, pivots, {}), "pivots must have the shape [4], not [6]");
  CHECK_FAILS(lu_factor(stream, a, a, make({6}, DType::i64), {}), "pivots is i64");
  CHECK_FAILS(qr(stream, tall, a, doubles({4, 4}), {}), "q must have the shape [6, 4]");
  CHECK_FAILS(solve_triangular(stream, a, b, b, {}, {.left = false}), "b must be [..., k, 6]");
  CHECK_FAILS(lu_solve(stream, doubles({3, 6, 6}), make({3, 6}, DType::i32), b, b),
              "out must have the shape [3, 6, 2]");
  CHECK_FAILS(cholesky_solve(stream, doubles({2, 6, 2}), doubles({3, 6, 6}), b), "do not broadcast");
  CHECK_FAILS(ormqr(stream, tall, doubles({5}), b, b), "tau must have the shape [4]");
  CHECK_FAILS(Problem::parse("cholesky n=9000000 dtype=f64"), "larger than any memory");
  CHECK_FAILS(Problem::parse("cholesky n=900 dtype=f64 out=diagonal"), "must be row, col or unaligned");
  CHECK(launches() == 0);
}

// A product that is not aligned is an internal error, and so is a call that takes more scratch than its dry run did.
TEST_CASE_METHOD(Numerics, "matrices of any shape and layout are factored and solved with", "[ops]") {
  std::mt19937_64 random(1);
  const auto matrix = [&](std::int64_t rows, std::int64_t cols) {
    const bool by_columns = random() % 2 == 0;
    const std::int64_t length = by_columns ? rows : cols;
    const Tensor lines =
        make({by_columns ? cols : rows, length + test::pick(random, 0, 1)}, DType::f64).slice(1, 0, length);
    return by_columns ? lines.transposed() : lines;
  };
  for (int i = 0; i < 60; ++i) {
    const std::int64_t m = test::pick(random, 1, 400), n = test::pick(random, 1, 400), k = test::pick(random, 1, 70);
    CAPTURE(i, m, n, k);
    const Tensor a = matrix(m, n), square = matrix(m, m), b = matrix(m, k), tau = make({std::min(m, n)}, DType::f64);
    const std::size_t before = launches();
    cholesky(stream, square, square, {});
    lu_factor(stream, a, a, make(tau.extents(), DType::i32), {});
    geqrf(stream, a, a, tau, {});
    ormqr(stream, a, tau, b, b);
    lu_solve(stream, square, make({m}, DType::i32), b, b, {.adjoint = i % 2 == 0});
    CHECK(launches() >= before + 5);
  }
}

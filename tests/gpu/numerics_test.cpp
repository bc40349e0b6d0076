// tests/python has the many cases. These are those for the sanitizers, and for every lowering and plan.
#include "gpu/lines.hpp"

using test::check_lines;

TEST_CASE("the sorts are right in each plan", "[sort][sanitize]") {
  check_lines(
      "sort rows=300 cols=7 dtype=bf16 indices=i32\n"
      "sort rows=9 cols=3001 dtype=f32 descending=1\n"
      "sort_keys cols=100001 dtype=i64\n"
      "sort_pairs rows=2 cols=30000 dtype=u8 values=f64\n"
      "sort cols=50000 segments=700 dtype=f64\n"
      "sort_pairs cols=50000 segments=7 dtype=f16 values=i16 offsets=i64",
      4);
}

TEST_CASE("the factorizations are right, native and emulated", "[linalg][sanitize]") {
  check_lines(
      "cholesky batch=2 n=333 dtype=f32\n"
      "cholesky n=700 dtype=f64 out=col emulate=1\n"
      "lu_factor m=601 n=300 dtype=f64 emulate=1\n"
      "lu_factor m=40000 n=9 dtype=f32\n"
      "geqrf m=141 n=300 dtype=f64 out=col\n"
      "geqrf m=40000 n=9 dtype=f64\n"
      "qr m=600 n=200 dtype=f32 emulate=1");
}

TEST_CASE("the solves are right", "[linalg][sanitize]") {
  check_lines(
      "solve_triangular batch=3 n=200 k=70 dtype=f64 upper=1 unit=1\n"
      "cholesky_solve n=301 k=1 dtype=f32\n"
      "lu_solve n=300 k=33 dtype=f64 a=col\n"
      "lu_solve n=77 k=5 dtype=f64 transposed=1\n"
      "ormqr m=500 n=150 k=20 dtype=f64 transposed=1");
}

TEST_CASE("narrow integers are reduced, scanned and searched", "[sanitize]") {
  check_lines(
      "reduce rows=9 cols=5001 dtype=bool\n"
      "reduce cols=50000 segments=70 dtype=i8 op=argmax\n"
      "scan cols=50000 dtype=i16 out=i64\n"
      "top_k rows=3 cols=20000 k=5000 dtype=u16\n"
      "upper_bound rows=9 cols=100 values=70 dtype=u8");
}

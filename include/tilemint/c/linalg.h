/* Written by scripts/generate from src/ops/linalg/schema.toml. Do not edit. */
/* Factorizations and solves in f64 and f32, with LAPACK's conventions. See docs/linalg.md.
 * Include tilemint/tilemint.h. */
#ifndef TILEMINT_C_LINALG_H
#define TILEMINT_C_LINALG_H

/* NOLINTBEGIN(modernize-*): this is C */
#include "tilemint/c/code.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { TILEMINT_QR_REDUCED = 0, TILEMINT_QR_COMPLETE = 1, TILEMINT_QR_R = 2 };

typedef struct tilemint_cholesky_options {
  size_t struct_size;
  /* The upper triangle of a is read, and gives U with a = U^T U. */
  int64_t upper;
  /* Waits for the stream, and fails with bad_matrix if a status is not 0. */
  int64_t check;
  /* The updates run on the 8-bit tensor cores, where that is faster. */
  int64_t emulate;
  /* The most bytes that it may use for that; 0 for 4 GiB. */
  size_t scratch_limit;
  void* scratch;
  size_t scratch_bytes;
} tilemint_cholesky_options;

typedef struct tilemint_factor_options {
  size_t struct_size;
  /* Waits for the stream, and fails with bad_matrix if a status is not 0. */
  int64_t check;
  /* These two are as for cholesky. */
  int64_t emulate;
  size_t scratch_limit;
  void* scratch;
  size_t scratch_bytes;
} tilemint_factor_options;

typedef struct tilemint_qr_options {
  size_t struct_size;
  int64_t mode;
  /* Waits for the stream, and fails with bad_matrix if a status is not 0. */
  int64_t check;
  /* These two are as for cholesky. */
  int64_t emulate;
  size_t scratch_limit;
  void* scratch;
  size_t scratch_bytes;
} tilemint_qr_options;

typedef struct tilemint_solve_triangular_options {
  size_t struct_size;
  /* Which triangle of a is read. */
  int64_t upper;
  /* From the left it solves a x = b, and from the right x a = b. */
  int64_t right;
  /* The diagonal is not read, and counts as ones. */
  int64_t unitriangular;
  /* Waits for the stream, and fails with bad_matrix if a status is not 0. */
  int64_t check;
  /* These two are as for cholesky. */
  int64_t emulate;
  size_t scratch_limit;
  void* scratch;
  size_t scratch_bytes;
} tilemint_solve_triangular_options;

typedef struct tilemint_cholesky_solve_options {
  size_t struct_size;
  /* Waits for the stream, and fails with bad_matrix if a status is not 0. */
  int64_t upper;
  /* These two are as for cholesky. */
  int64_t emulate;
  size_t scratch_limit;
  void* scratch;
  size_t scratch_bytes;
} tilemint_cholesky_solve_options;

typedef struct tilemint_lu_solve_options {
  size_t struct_size;
  /* From the left it solves a x = b, and from the right x a = b. */
  int64_t right;
  /* With a^T in place of a. */
  int64_t adjoint;
  /* These are as for cholesky. */
  int64_t emulate;
  size_t scratch_limit;
  void* scratch;
  size_t scratch_bytes;
} tilemint_lu_solve_options;

typedef struct tilemint_ormqr_options {
  size_t struct_size;
  /* From the left it gives Q c, and from the right c Q. */
  int64_t right;
  /* With Q^T in place of Q. */
  int64_t transpose;
  /* These are as for cholesky. */
  int64_t emulate;
  size_t scratch_limit;
  void* scratch;
  size_t scratch_bytes;
} tilemint_ormqr_options;

/* LAPACK's potrf: out gets L, with a = L L^T and zeros above the diagonal, from the lower triangle of a [..., n, n].
 * out may be a. info [...], of i32, gets 0, or the order of the first leading minor that is not positive definite.
 * `info` may be null. */
TILEMINT_API tilemint_status tilemint_cholesky(tilemint_stream stream, const tilemint_tensor* a,
                                               const tilemint_tensor* out, const tilemint_tensor* info,
                                               const tilemint_cholesky_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_cholesky_prepare(tilemint_stream stream, const tilemint_tensor* a,
                                                       const tilemint_tensor* out, const tilemint_tensor* info,
                                                       const tilemint_cholesky_options* options, size_t* scratch_bytes);

/* LAPACK's getrf: a [..., m, n] = P L U. lu gets U, and L below its diagonal, and may be a. Row i, counted from 1, was
 * interchanged with row pivots[..., i - 1], of i32. info gets 0, the number of U's first zero on the diagonal, or -4 if
 * a is not finite.
 * `info` may be null. */
TILEMINT_API tilemint_status tilemint_lu_factor(tilemint_stream stream, const tilemint_tensor* a,
                                                const tilemint_tensor* lu, const tilemint_tensor* pivots,
                                                const tilemint_tensor* info, const tilemint_factor_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_lu_factor_prepare(tilemint_stream stream, const tilemint_tensor* a,
                                                        const tilemint_tensor* lu, const tilemint_tensor* pivots,
                                                        const tilemint_tensor* info,
                                                        const tilemint_factor_options* options, size_t* scratch_bytes);

/* LAPACK's geqrf: a [..., m, n] = Q R. factors gets R, and the Householder reflectors below its diagonal, and may be a.
 * tau [..., min(m, n)] gets their scales. info gets 0, or -4 if a is not finite.
 * `info` may be null. */
TILEMINT_API tilemint_status tilemint_geqrf(tilemint_stream stream, const tilemint_tensor* a,
                                            const tilemint_tensor* factors, const tilemint_tensor* tau,
                                            const tilemint_tensor* info, const tilemint_factor_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_geqrf_prepare(tilemint_stream stream, const tilemint_tensor* a,
                                                    const tilemint_tensor* factors, const tilemint_tensor* tau,
                                                    const tilemint_tensor* info, const tilemint_factor_options* options,
                                                    size_t* scratch_bytes);

/* a [..., m, n] = q r, where the columns of q are orthonormal and r is upper triangular. info is as for geqrf.
 * `info` may be null. */
TILEMINT_API tilemint_status tilemint_qr(tilemint_stream stream, const tilemint_tensor* a, const tilemint_tensor* q,
                                         const tilemint_tensor* r, const tilemint_tensor* info,
                                         const tilemint_qr_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_qr_prepare(tilemint_stream stream, const tilemint_tensor* a,
                                                 const tilemint_tensor* q, const tilemint_tensor* r,
                                                 const tilemint_tensor* info, const tilemint_qr_options* options,
                                                 size_t* scratch_bytes);

/* LAPACK's trtrs: out gets the x of a x = b, and may be b. a is [..., n, n], and b [..., n, k] or [n]. info has the
 * batch dimensions of out, and gets 0, or the number of the first zero on a's diagonal.
 * `info` may be null. */
TILEMINT_API tilemint_status tilemint_solve_triangular(tilemint_stream stream, const tilemint_tensor* a,
                                                       const tilemint_tensor* b, const tilemint_tensor* out,
                                                       const tilemint_tensor* info,
                                                       const tilemint_solve_triangular_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_solve_triangular_prepare(tilemint_stream stream, const tilemint_tensor* a,
                                                               const tilemint_tensor* b, const tilemint_tensor* out,
                                                               const tilemint_tensor* info,
                                                               const tilemint_solve_triangular_options* options,
                                                               size_t* scratch_bytes);

/* LAPACK's potrs: solves a x = b from the factor that cholesky gave. b is [..., n, k] or [n], and may be out. */
TILEMINT_API tilemint_status tilemint_cholesky_solve(tilemint_stream stream, const tilemint_tensor* b,
                                                     const tilemint_tensor* factor, const tilemint_tensor* out,
                                                     const tilemint_cholesky_solve_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_cholesky_solve_prepare(tilemint_stream stream, const tilemint_tensor* b,
                                                             const tilemint_tensor* factor, const tilemint_tensor* out,
                                                             const tilemint_cholesky_solve_options* options,
                                                             size_t* scratch_bytes);

/* LAPACK's getrs: solves a x = b from what lu_factor gave. b is [..., n, k] or [n], and may be out. */
TILEMINT_API tilemint_status tilemint_lu_solve(tilemint_stream stream, const tilemint_tensor* lu,
                                               const tilemint_tensor* pivots, const tilemint_tensor* b,
                                               const tilemint_tensor* out, const tilemint_lu_solve_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_lu_solve_prepare(tilemint_stream stream, const tilemint_tensor* lu,
                                                       const tilemint_tensor* pivots, const tilemint_tensor* b,
                                                       const tilemint_tensor* out,
                                                       const tilemint_lu_solve_options* options, size_t* scratch_bytes);

/* LAPACK's ormqr: multiplies c by the [m, m] Q of what geqrf gave. c is [..., m, k] or [m], and may be out. */
TILEMINT_API tilemint_status tilemint_ormqr(tilemint_stream stream, const tilemint_tensor* factors,
                                            const tilemint_tensor* tau, const tilemint_tensor* c,
                                            const tilemint_tensor* out, const tilemint_ormqr_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_ormqr_prepare(tilemint_stream stream, const tilemint_tensor* factors,
                                                    const tilemint_tensor* tau, const tilemint_tensor* c,
                                                    const tilemint_tensor* out, const tilemint_ormqr_options* options,
                                                    size_t* scratch_bytes);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif

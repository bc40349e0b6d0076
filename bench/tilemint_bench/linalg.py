"""The factorizations of f64, beside cuSOLVER's."""

import functools
import random
import statistics
from collections.abc import Callable, Iterator, Sequence

import torch

import tilemint

from .draws import between
from .method import Tensor, normal, relative_error
from .peers import cusolver
from .row import Row

ROUTINES = {"cholesky": ("potrf", 0.5), "lu_factor": ("getrf", 1), "geqrf": ("geqrf", 2)}  # with their work over LU's
CONDITION = 1e12
PROBES = 32  # vectors, on which a residual is taken

Factors = tuple[Tensor, Tensor]


def _time(call: Callable[[], object], before: Callable[[], object], repeats: int) -> float:
    """The median, from an idle GPU, so that a slow host counts too."""
    times = []
    for _ in range(repeats):
        before()
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        torch.cuda.synchronize()
        start.record()
        call()
        end.record()
        end.synchronize()
        times.append(1e3 * start.elapsed_time(end))
    return float(statistics.median(times))


@functools.lru_cache(1)
def _orthogonal(rows: int, cols: int) -> Tensor:
    return tilemint.qr(normal(rows, cols, dtype=torch.float64), emulate=True)[0]


def _matrix(name: str, rows: int, cols: int, is_ill: bool) -> Tensor:
    """Gaussian, with a shift that makes it definite for Cholesky; or with singular values that fall geometrically."""
    if is_ill:
        q = _orthogonal(rows, cols)
        left = q * CONDITION ** -torch.linspace(0, 1, cols, device="cuda", dtype=torch.float64)
        a = tilemint.gemm(left, (q if name == "cholesky" else q.flip(0)).T, emulate=True)
        del left
    else:
        a = normal(rows, cols, dtype=torch.float64)
    if name == "cholesky":
        a = a + a.T
        a.diagonal().add_(0 if is_ill else 4 * rows**0.5)
    return a


def _leading_bits(x: Tensor, dim: int) -> Tensor:
    """So few that the sums of their products are exact."""
    shift = x.abs().amax(dim, keepdim=True).log2().ceil().add(36).exp2()
    return x + shift - shift


def _product(matrix: Tensor, x: Tensor, part: Callable[[Tensor, int], Tensor] = lambda rows, _: rows) -> Tensor:
    """With about one rounding, since that of DGEMM would hide the residual. `part` masks a block of rows."""
    high, results = _leading_bits(x, 0), []
    for first in range(0, len(matrix), 2048):
        rows = part(matrix[first : first + 2048], first)
        leading = _leading_bits(rows, 1)
        results.append(leading @ high + (leading @ (x - high) + (rows - leading) @ x))
    return torch.cat(results)


def _reflected(factors: Tensor, tau: Tensor, x: Tensor) -> Tensor:
    for first in reversed(range(0, len(tau), 256)):
        own = tau[first : first + 256]
        v = factors[first:, first : first + len(own)].tril(-1)
        v.diagonal().fill_(1)
        inverse = own[:, None] * _product(v.T, v).triu(1)
        w = torch.linalg.solve_triangular(
            inverse, own[:, None] * _product(v.T, x[first:]), upper=True, unitriangular=True
        )
        x[first:] -= _product(v, w)
    return x


def _residual(name: str, a: Tensor, factors: Factors) -> float:
    matrix, vector = factors
    x = torch.randn(a.shape[1], PROBES, device="cuda", dtype=a.dtype, generator=torch.Generator("cuda").manual_seed(1))
    wanted, product = _product(a, x), _product(matrix.T if name == "cholesky" else matrix, x, torch.triu)
    if name == "cholesky":
        return relative_error(_product(matrix, product, torch.tril), wanted)
    if name == "geqrf":
        return relative_error(_reflected(matrix, vector, product), wanted)
    order, count = list(range(len(a))), len(vector)
    for row, pivot in enumerate(vector.tolist()):
        order[row], order[pivot - 1] = order[pivot - 1], order[row]
    product += _product(matrix[:, :count], product[:count], lambda rows, first: rows.tril(first - 1))
    return relative_error(product, wanted[order])


def _theirs(name: str, a: Tensor, repeats: int) -> tuple[float, float]:
    """The time and the residual. It works in place on a column-major copy, which is not timed."""
    copy, results = a.new_empty(a.shape[::-1]).T, []
    for upper in (False, True) if name == "cholesky" else (False,):
        call, vector = cusolver.factorization(ROUTINES[name][0], copy, upper)
        time = _time(call, lambda: copy.copy_(a), repeats)
        results.append((time, _residual(name, a, (copy.T if upper else copy, vector))))
    return min(results)


def _ours(name: str, a: Tensor, emulate: bool, repeats: int) -> tuple[float, float]:
    """From a row-major matrix into another, whose copy is timed."""
    vector = a.new_empty(min(a.shape), dtype=torch.int32 if name == "lu_factor" else a.dtype)
    factors = torch.empty_like(a), vector
    options = {"out": factors[0] if name == "cholesky" else factors, "emulate": emulate, "check": False}
    lent = a.new_empty(getattr(tilemint, f"prepare_{name}")(a, **options), dtype=torch.uint8)
    time = _time(lambda: getattr(tilemint, name)(a, scratch=lent, **options), lambda: None, repeats)
    return time, _residual(name, a, factors)


def _row(name: str, rows: int, cols: int, ways: Sequence[bool]) -> Row:
    a, repeats = _matrix(name, rows, cols, False), 3 if rows > 8192 else 5
    (time, error), emulate = min((_ours(name, a, emulate, repeats), emulate) for emulate in ways)
    their_time, their_error = _theirs(name, a, repeats)
    ratios = [error / their_error]
    if rows == cols:
        del a
        a = _matrix(name, rows, cols, True)
        ratios.append(_ours(name, a, emulate, 1)[1] / _theirs(name, a, 1)[1])
    if not max(ratios) < 10:
        raise SystemExit(f"a result is wrong: its residuals are {ratios} times cuSOLVER's")
    side = min(rows, cols)
    flop = ROUTINES[name][1] * side**2 * (max(rows, cols) - side / 3)
    peer = "cuSOLVER; residuals " + " and ".join(f"{ratio:.2f}" for ratio in ratios)
    return Row(f"{name} {rows}x{cols}" + ", emulate" * emulate, peer, time, their_time, flop, error=error)


def rows(sizes: Sequence[int], ways: Sequence[bool]) -> Iterator[Row]:
    """`ways` are the values of `emulate`, of which the faster counts."""
    for size in sizes:
        yield from (_row(name, size, size, ways) for name in ROUTINES)
    _orthogonal.cache_clear()


def drawn_rows(seed: int) -> Iterator[Row]:
    """Square of any order, tall and wide."""
    draw = random.Random(seed)
    yield from rows([between(draw, 5000, 24000)], [True])
    for name in ("lu_factor", "geqrf"):
        yield _row(name, between(draw, 50000, 1000000), between(draw, 32, 512), [True])
        yield _row(name, between(draw, 1000, 4000), between(draw, 8000, 30000), [True])

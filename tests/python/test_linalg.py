"""The factorizations and the solves, by their residuals and beside torch.linalg on the CPU."""

import itertools

import pytest

import tilemint

pytestmark = pytest.mark.gpu
TYPES = pytest.mark.parametrize("name", ["float64", "float32"])
SHAPES = [
    (1, 1),
    (5, 3),
    (3, 40),
    (33, 33),
    (200, 200),
    (300, 77),
    (70, 500),
    (301, 700),
    (1000, 1000),
    (1301, 1027),
    (40000, 40),
    (300001, 21),
]


def gaussian(torch, *shape, name="float64"):
    return torch.randn(shape, device="cuda", dtype=getattr(torch, name))


def definite(torch, *shape, name="float64"):
    a = gaussian(torch, *shape, shape[-1], name=name) / shape[-1] ** 0.5
    return a @ a.mT + torch.eye(shape[-1], device="cuda", dtype=a.dtype)


def layouts(torch, a):
    """Row-major, column-major, and neither. Each has gaps, which must stay as they are."""
    rows, cols = a.shape[-2:]
    wide, tall = -(-cols // 4) * 4 + 4, -(-rows // 4) * 4 + 4
    for shape, view in (
        ((rows, wide), lambda memory: memory[..., :cols]),
        ((cols, tall), lambda memory: memory[..., :rows].mT),
        ((rows, 2 * cols), lambda memory: memory[..., 1::2]),
    ):
        memory = a.new_full((*a.shape[:-2], *shape), 7.0)
        yield view(memory).copy_(a)
        view(memory).fill_(7.0)
        assert (memory == 7).all()


def assert_near(torch, got, wanted, units=1.0):
    """In the Frobenius norm, within so many units of rounding for each root of the size."""
    allowed = units * torch.finfo(got.dtype).eps * (4 + min(got.shape[-2:]) ** 0.5)
    scale = wanted.abs().max().clamp(min=1e-300).double()
    assert ((got.double() - wanted.double()) / scale).norm() <= allowed * (wanted.double() / scale).norm()


def assert_lu(torch, a, lu, pivots):
    count = min(a.shape[-2:])
    rows = torch.arange(a.shape[-2]).tolist()
    for j, pivot in enumerate(pivots.tolist()):
        rows[j], rows[pivot - 1] = rows[pivot - 1], rows[j]
    lower = lu[:, :count].tril(-1).double() + torch.eye(len(a), count, device="cuda")
    assert lower.abs().max() <= 1
    assert_near(torch, a[rows], lower @ lu[:count].triu().double(), 1 + count**0.5 / 4)


@TYPES
@pytest.mark.parametrize("n", [1, 7, 128, 129, 515, 1500])
def test_cholesky_reads_one_triangle_in_any_layout(torch, name, n):
    a = definite(torch, n, name=name)
    wanted = torch.linalg.cholesky(a.cpu().double()).cuda()
    half = a + torch.full_like(a, torch.nan).triu(1)
    assert_near(torch, tilemint.cholesky(half), wanted)
    assert_near(torch, tilemint.cholesky(half.T, upper=True), wanted.T)
    for view in layouts(torch, half):
        assert_near(torch, tilemint.cholesky(view, out=view), wanted)
        assert not view.triu(1).any()


@TYPES
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_lu_has_lapacks_pivots_in_any_layout(torch, name, shape):
    a = gaussian(torch, *shape, name=name)
    lu, pivots = tilemint.lu_factor(a)
    assert_lu(torch, a, lu, pivots)
    if name == "float64":
        assert torch.equal(pivots.cpu(), torch.linalg.lu_factor(a.cpu()).pivots)
    for view in layouts(torch, a):
        assert_lu(torch, a, *tilemint.lu_factor(view, out=(view, pivots)))


@TYPES
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_qr_has_lapacks_reflectors_in_any_layout(torch, name, shape):
    a = gaussian(torch, *shape, name=name)
    factors, tau = tilemint.geqrf(a)
    if name == "float64":
        for got, wanted in zip((factors, tau), torch.geqrf(a.cpu()), strict=True):
            torch.testing.assert_close(got.cpu(), wanted, rtol=0, atol=1e-9)
    for view in layouts(torch, a):
        tilemint.geqrf(view, out=(view, tau))
        assert_near(torch, tilemint.ormqr(view, tau, view.triu()), a)
    for mode in ("reduced", "complete")[: 1 if shape[0] > 2000 else 2]:
        q, r = tilemint.qr(a, mode)
        assert torch.equal(r, r.triu())
        assert_near(torch, a, q.double() @ r.double())
        assert_near(torch, torch.eye(len(r), device="cuda", dtype=a.dtype), q.double().T @ q.double())
    q, only_r = tilemint.qr(a, "r")
    assert q.numel() == 0
    assert torch.equal(only_r, r[: min(shape)])


def test_a_large_column_major_lu_has_the_bits_of_a_row_major_one(torch):
    a = gaussian(torch, 4102, 4102)
    lu, pivots = tilemint.lu_factor(a)
    assert_lu(torch, a, lu, pivots)
    assert torch.equal(tilemint.lu_factor(a, out=(torch.empty_like(a).T, pivots))[0], lu)


def test_qr_of_an_ill_conditioned_matrix_keeps_its_sums_short(torch):
    """The columns are nearly parallel, so one long sum for each would have several times this error."""
    a = 1 + gaussian(torch, 9000, 9000) / 1000
    factors, tau = tilemint.geqrf(a)
    first = (a[:, :1] * a).sum(0) / a[:, 0].norm()
    assert (factors[0].abs() - first).norm() < 8 * 2**-53 * first.norm()
    assert tau[0] > 1


def test_qr_of_deficient_huge_and_tiny_matrices_stays_orthogonal(torch):
    scales = torch.logspace(-250, 250, 90, device="cuda", dtype=torch.float64)
    ones = torch.ones(600, 90, device="cuda", dtype=torch.float64)
    for a in (ones, 0 * ones, gaussian(torch, 600, 90) * scales, ones.float(), 1e30 * gaussian(torch, 600, 90).float()):
        q, r = tilemint.qr(a)
        sizes = a.abs().amax(0).clamp(min=torch.finfo(a.dtype).tiny)
        assert_near(torch, a / sizes, q.double() @ (r / sizes).double(), 4)
        assert_near(torch, torch.eye(90, device="cuda", dtype=a.dtype), q.double().T @ q.double(), 4)


@TYPES
@pytest.mark.parametrize(("n", "k"), [(3, 1), (100, 70), (333, 1), (700, 301)])
def test_the_solves_take_every_side_triangle_and_layout(torch, name, n, k):
    a = gaussian(torch, n, n, name=name) / (4 * n**0.5) + torch.eye(n, device="cuda")
    b = gaussian(torch, n, k, name=name)
    for upper, left, unit in itertools.product([False, True], repeat=3):
        options = {"upper": upper, "left": left, "unitriangular": unit}
        sides = b if left else b.T
        wanted = torch.linalg.solve_triangular(a.cpu().double(), sides.cpu().double(), **options).cuda()
        assert_near(torch, tilemint.solve_triangular(a, sides, **options), wanted, 2)
    spd, shuffled = definite(torch, n, name=name), a[torch.randperm(n)]
    lu, pivots = tilemint.lu_factor(shuffled)
    factors, tau = tilemint.geqrf(a)
    q = torch.linalg.householder_product(factors.cpu().double(), tau.cpu().double()).cuda()
    for left, flip in itertools.product([False, True], repeat=2):
        sides = b if left else b.T
        x = tilemint.lu_solve(lu, pivots, sides, left=left, adjoint=flip).double()
        matrix, own_q = (shuffled.T.double(), q.T) if flip else (shuffled.double(), q)
        assert_near(torch, sides, matrix @ x if left else x @ matrix, 4)
        wanted = own_q @ sides.double() if left else sides.double() @ own_q
        assert_near(torch, tilemint.ormqr(factors, tau, sides, left=left, transpose=flip), wanted, 4)
    for factor, sides in zip(layouts(torch, tilemint.cholesky(spd)), layouts(torch, b), strict=True):
        assert_near(torch, b, spd.double() @ tilemint.cholesky_solve(sides, factor, out=sides).double(), 4)
    assert torch.equal(
        tilemint.lu_solve(lu, pivots, b[:, 0]), tilemint.lu_solve(lu, pivots, b[:, :1].contiguous())[:, 0]
    )


@pytest.mark.parametrize("shape", [(500, 6), (2, 3, 70), (70, 300)], ids=str)
def test_each_matrix_of_a_batch_gets_its_own_result(torch, shape):
    a, b = definite(torch, *shape), gaussian(torch, *shape, 3)
    assert_near(torch, b, a @ tilemint.cholesky_solve(b, tilemint.cholesky(a)), 4)
    general = gaussian(torch, *shape, shape[-1]).transpose(0, len(shape) - 2)
    lu, pivots = tilemint.lu_factor(general)
    assert torch.equal(pivots.cpu(), torch.linalg.lu_factor(general.cpu()).pivots)
    q, r = tilemint.qr(general)
    assert_near(torch, general, q @ r, 2)
    assert_near(torch, b[:1].expand_as(b), a @ tilemint.cholesky_solve(b[:1], tilemint.cholesky(a)), 4)
    assert torch.equal(
        tilemint.solve_triangular(a, b[0], upper=True)[0], tilemint.solve_triangular(a, b, upper=True)[0]
    )
    first = (0,) * (len(shape) - 1)
    shared = tilemint.lu_solve(lu[first], pivots[first], b)
    torch.testing.assert_close(general[first] @ shared, b, rtol=0, atol=1e-8)


@TYPES
def test_emulated_updates_are_as_accurate_on_ill_conditioned_matrices(torch, eager_emulation, name):
    n, digits = 1400, 12 if name == "float64" else 4
    u, v = (tilemint.qr(gaussian(torch, n, n))[0] for _ in range(2))
    values = torch.logspace(0, -digits, n, device="cuda", dtype=torch.float64)
    for a, spd in ((gaussian(torch, n, n), definite(torch, n)), (u * values @ v, u * values @ u.T)):
        a, spd = a.to(getattr(torch, name)), spd.to(getattr(torch, name))
        for limit in (None, 16 << 20):
            options = {"emulate": True, "scratch_limit": limit}
            for factor in (tilemint.cholesky(spd, **options), tilemint.cholesky(spd, upper=True, **options).T):
                assert_near(torch, spd, factor.double() @ factor.double().T)
            assert_lu(torch, a, *tilemint.lu_factor(a, **options))
            q, r = tilemint.qr(a, **options)
            assert_near(torch, a, q.double() @ r.double())
        assert not torch.equal(r, tilemint.qr(a)[1])
    factors, tau = tilemint.geqrf(a[:, :333])
    assert_near(
        torch, tilemint.ormqr(factors, tau, a, out=torch.empty_like(a).T, emulate=True), tilemint.ormqr(factors, tau, a)
    )


def test_bad_matrices_get_lapacks_statuses_and_raise(torch):
    a = definite(torch, 4, 400)
    a[1, 290, 290], a[2, 333, 20], a[3, :, 150] = -1, torch.nan, 0
    for function, statuses, message in (
        (tilemint.cholesky, [0, 291, 334, 151], "matrix 1 of the batch is not positive definite.* order 291"),
        (tilemint.lu_factor, [0, 0, -4, 151], "matrix 2 of the batch holds a NaN"),
        (tilemint.qr, [0, 0, -4, 0], "matrix 2 of the batch holds a NaN"),
    ):
        assert function(a, check=False, return_info=True)[-1].tolist() == statuses
        with pytest.raises(tilemint.LinAlgError, match=message):
            function(a)
    with pytest.raises(tilemint.LinAlgError, match="the matrix is singular: element 151"):
        tilemint.solve_triangular(a[3], a[0], upper=True)


def test_matrices_without_elements_give_results_without_any(torch):
    assert tilemint.cholesky(gaussian(torch, 2, 0, 0), return_info=True)[1].tolist() == [0, 0]
    assert tilemint.lu_factor(gaussian(torch, 0, 4, 3))[1].shape == (0, 3)
    assert torch.equal(tilemint.qr(gaussian(torch, 3, 0), "complete")[0], torch.eye(3, device="cuda").double())
    assert tilemint.solve_triangular(definite(torch, 3), gaussian(torch, 3, 0), upper=False).shape == (3, 0)


def test_a_graph_factors_and_solves_with_no_wait_for_the_gpu(torch):
    a, b, graph = gaussian(torch, 900, 900), gaussian(torch, 900), torch.cuda.CUDAGraph()
    tilemint.lu_solve(*tilemint.lu_factor(a), b)
    with torch.cuda.graph(graph):
        with pytest.raises(tilemint.InvalidArgumentError, match="check waits for the GPU"):
            tilemint.lu_factor(a)
        lu, pivots, info = tilemint.lu_factor(a, check=False, return_info=True)
        x = tilemint.lu_solve(lu, pivots, b)
    for _ in range(2):
        a.normal_()
        graph.replay()
        assert info == 0
        torch.testing.assert_close(a @ x, b, rtol=0, atol=1e-8)


@pytest.mark.parametrize("out_dtype", ["float32", "bfloat16"])
def test_an_emulated_f32_product_meets_its_bound_or_falls_back(torch, eager_emulation, out_dtype):
    a, b = gaussian(torch, 300, 2001, name="float32"), gaussian(torch, 2001, 270, name="float32")
    moduli, dtype = torch.zeros(1, device="cuda", dtype=torch.int32), getattr(torch, out_dtype)
    got = tilemint.gemm(a, b, emulate=True, moduli=moduli, out_dtype=dtype)
    exact, sizes = a.double() @ b.double(), a.double().abs() @ b.double().abs()
    rounding = 0 if dtype == torch.float32 else 2**-8 * exact.abs()
    assert ((got - exact).abs() <= (3 + 2001**0.5 / 8) * 2**-24 * sizes + rounding).all()
    assert moduli == 8
    a[5, 6] = torch.nan
    got = tilemint.gemm(a, b, emulate=True, moduli=moduli, out_dtype=dtype)
    assert moduli == 0
    torch.testing.assert_close(got, tilemint.gemm(a, b, out_dtype=dtype), equal_nan=True, rtol=2**-7, atol=1e-3)


def test_a_small_product_stays_native(torch):
    a, moduli = gaussian(torch, 64, 64), torch.ones(1, device="cuda", dtype=torch.int32)
    assert torch.equal(tilemint.gemm(a, a, emulate=True, moduli=moduli), tilemint.gemm(a, a))
    assert moduli == 0

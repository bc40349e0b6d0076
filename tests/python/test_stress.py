"""Races and hangs in the lowerings: short rings, many resident blocks and hundreds of launches.

A wrong barrier hangs the GPU, so give this file a time limit.
"""

import functools
import itertools
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import tilemint
from support import ROOT

LAUNCHES = 300
LOWERINGS = {"own": "", "portable": "#define TILE_PORTABLE\n"}
ANYWHERE = ("Elementwise", "Reads", "Writes", "AlongRows")
OUTSIDE_PRODUCTS = ("DownColumns", "Products", "Loops")
PLACED = [
    *itertools.product(ANYWHERE, ("outside", "for_each", "chain", "scales")),
    *itertools.product(OUTSIDE_PRODUCTS, ("outside", "for_each")),
]
# Rows, stages and resident blocks.
SIZES = ((64, 1, 4), (128, 2, 2), (192, 1, 1))


@functools.cache
def kernel(name, lowering="own"):
    text = (ROOT / "tests/language/kernels/stress.cuh").read_text().replace("#pragma once", "")
    return tilemint.Template(LOWERINGS[lowering] + text).instantiate(name)


def stress_name(family, site, size):
    return f"stress<{family}, Site::{site}, {', '.join(map(str, size))}>"


@pytest.fixture(scope="module")
def compiled():
    cases = itertools.product(PLACED, SIZES, LOWERINGS)
    kernels = [kernel(stress_name(*placed, size), lowering) for placed, size, lowering in cases]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(lambda one: one.prepare(), kernels))


def whole_numbers(torch, dtype, *shape):
    return torch.randint(-2, 3, shape, device="cuda").to(dtype)


def wrong_launches(torch, launch, results, wanted):
    wrong = torch.zeros(LAUNCHES, dtype=torch.int64, device="cuda")
    for i in range(LAUNCHES):
        for result in results:
            result.zero_()
        launch()
        wrong[i] = sum((result != right).any() for result, right in zip(results, wanted, strict=True))
    return int(wrong.count_nonzero())


@pytest.mark.parametrize(("family", "site"), [("Loops", "for_each"), ("Writes", "chain"), ("Reads", "scales")])
def test_the_stress_kernels_fit_as_many_blocks_as_they_ask_for(family, site):
    assert 4 * (kernel(stress_name(family, site, SIZES[0])).compile("sm_90a").shared_bytes + 1024) <= 228 * 1024


@pytest.mark.gpu
@pytest.mark.parametrize("size", SIZES, ids=str)
@pytest.mark.parametrize(("family", "site"), PLACED)
def test_every_launch_on_both_lowerings_gives_the_same_bits(torch, compiled, family, site, size):
    rows = 132 * 4 * 3 * 64
    x, w = whole_numbers(torch, torch.float16, rows, 128), whole_numbers(torch, torch.float16, 128, 32)
    left8, right8 = whole_numbers(torch, torch.int8, rows, 512), whole_numbers(torch, torch.int8, 32, 512).T
    table = whole_numbers(torch, torch.float32, 200, 200)
    results = [torch.zeros(rows, 32, device="cuda", dtype=torch.int32)]
    results += [torch.zeros(rows, cols, device="cuda") for cols in (128, 32)]

    def launch(lowering):
        kernel(stress_name(family, site, size), lowering)(x, w, left8, right8, table, *results)

    launch("portable")
    wanted = [result.clone() for result in results]
    assert len(wanted[-1].unique()) > 8
    for lowering in LOWERINGS:
        assert wrong_launches(torch, functools.partial(launch, lowering), results, wanted) == 0, lowering


@pytest.mark.gpu
@pytest.mark.parametrize("lowering", LOWERINGS)
def test_a_copy_through_a_ring_of_one_stage_is_exact(torch, lowering):
    x = torch.randn(4096, 2048, device="cuda")
    y = torch.empty_like(x)
    assert wrong_launches(torch, lambda: kernel("through_ring", lowering)(x, y), [y], [x]) == 0


@pytest.mark.gpu
@pytest.mark.parametrize("lowering", LOWERINGS)
def test_a_running_softmax_works_outside_a_chain(torch, lowering):
    x, y = torch.randn(1000, 512, device="cuda").bfloat16(), torch.empty(1000, 1, device="cuda")
    kernel("log_sum_exp", lowering)(x, y)
    torch.testing.assert_close(y, x.float().logsumexp(1, keepdim=True))


@pytest.mark.gpu
@pytest.mark.parametrize("split", [2, 3, 8])
@pytest.mark.parametrize("size", ["64, 1, 4", "128, 1, 2"])
def test_combine_follows_ordinary_reads_of_its_ring(torch, size, split):
    x, out = whole_numbers(torch, torch.float16, 65536, 640), torch.empty(65536, 16, device="cuda")
    wanted = x.float().view(-1, 10, 64)[:, :, 16:32].sum(1)
    assert wrong_launches(torch, lambda: kernel(f"stress_combine<{size}>")(x, out, split=split), [out], [wanted]) == 0


@pytest.mark.gpu
@pytest.mark.parametrize("split", [1, 3, 8])
@pytest.mark.parametrize("rows", [1, 16])
def test_blocks_that_share_rows_exchange_their_totals_many_times(torch, rows, split):
    x = whole_numbers(torch, torch.float32, 8192, 1024)
    out, totals = torch.empty_like(x), x.sum(1, keepdim=True)
    wanted = x - totals + totals.view(-1, rows).amax(1).repeat_interleave(rows)[:, None]
    assert wrong_launches(torch, lambda: kernel(f"stress_streaming<{rows}>")(x, out, split=split), [out], [wanted]) == 0

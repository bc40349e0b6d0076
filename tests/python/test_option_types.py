"""Arguments of the wrong Python type."""

import pickle

import numpy as np
import pytest

import tilemint
from mock_driver import counts, refused
from tilemint import Buffer


@pytest.mark.mock_driver
def test_a_wrong_type_is_refused_with_the_name_the_value_and_the_right_type():
    x, q, row = Buffer((4, 4), "f32"), Buffer((1, 1, 4, 64), "f16"), Buffer(4, "i32")
    kernel = tilemint.Template("__global__ void own(float* x) {}").instantiate("own")
    for call, cause in [
        (lambda: tilemint.attention(q, q, q, window=(2, 0)), r"window is \(2, 0\), but must be an integer or None"),
        (lambda: tilemint.prepare_attention(q, q, q, window=2.5), "attention: window is 2.5"),
        (lambda: tilemint.attention(q, q, q, window=True), "window is True"),
        (lambda: tilemint.attention(q, q, q, 0.125), "causal is 0.125, but must be True or False"),
        (lambda: tilemint.attention(q, q, q, row), r"causal is a tensor of shape \(4,\)"),
        (lambda: tilemint.attention(q, q, q, soft_cap=[]), r"soft_cap is \[\], but must be a number or None"),
        (lambda: tilemint.attention(q, q, q, out=3), "out is"),
        (lambda: tilemint.gemm(x, x, alpha="2"), "gemm: alpha is '2', but must be a number"),
        (lambda: tilemint.gemm(x, x, alpha=10**400), "gemm: alpha is too large"),
        (lambda: tilemint.find_if(row, "x > s", extras=[1]), r"extras is \[1\], but must be a dict"),
        (lambda: tilemint.gemm(x, x, tf32="no"), "tf32 is 'no'"),
        (lambda: tilemint.gemm(x, x, extras=3), "extras is 3, but must be a dict or None"),
        (lambda: tilemint.grouped_gemm(x, x, row, scratch_limit=1e9), "grouped_gemm: scratch_limit is 1000000000.0"),
        (lambda: tilemint.quantize(x, ["row"]), r"format is \['row'\], but must be one of"),
        (lambda: tilemint.rms_norm(x, None, None), "eps is None"),
        (lambda: tilemint.reduce(x, sum), "the op is a builtin_function_or_method, but must be"),
        (lambda: tilemint.scan(x, exclusive="False"), "exclusive is 'False'"),
        (lambda: tilemint.top_k(x, 2.0), "k is 2.0, but must be an integer"),
        (lambda: tilemint.top_k(x, 2, out=x), r"out is a tensor of shape \(4, 4\), but must be a tuple"),
        (lambda: tilemint.sort(x, out=(x,)), "sort: out is .* but must be a tuple"),
        (lambda: tilemint.lu_factor(x, out=(x, row, row)), "lu_factor: out is .* but must be a tuple"),
        (lambda: tilemint.softmax(x, out=[0], out_dtype="f32"), r"out is \[0\], but must be a tensor"),
        (lambda: tilemint.copy_batch(7), "copies is 7, but must be a list"),
        (lambda: tilemint.compile(7), "problems is 7, but must be a string or a path"),
        (lambda: tilemint.tune("conditional", seconds="1"), "seconds is '1'"),
        (lambda: tilemint.Epilogue(1.5), "Epilogue: expression is 1.5, but must be a string"),
        (lambda: tilemint.Expression("a", [1]), r"names is \[1\], but must be a list, each item a string"),
        (lambda: tilemint.Template.from_file(None), "Template.from_file: path is None"),
        (lambda: tilemint.MemoryPool(reuse_when_done="no"), "MemoryPool: reuse_when_done is 'no'"),
        (lambda: kernel(x, grid=1.5, block=1), "grid is 1.5"),
        (lambda: kernel(x, grid=1, block=1, shared_bytes="48K"), "shared_bytes is '48K'"),
        (lambda: kernel(x, grid=1, block=1, shared_bytes=-1), "shared_bytes is -1"),
    ]:
        with refused(cause):
            call()
    assert counts().launches == 0
    tilemint.top_k(x, np.int64(2), largest=np.True_, sorted=0)
    tilemint.rms_norm(x, None, np.float32(0.5))
    assert counts().launches >= 2


@pytest.mark.mock_driver
def test_a_kernels_float_parameter_takes_no_number_that_it_would_lose():
    x = Buffer(1, "f32")
    kernel = tilemint.Template("__global__ void scale(float* x, float by) { *x *= by; }").instantiate("scale")
    for number in (0, 0.1, 2**40 + 1, float("inf")):
        kernel(x, number, grid=1, block=1)
    for number in (1e300, 1e-50):
        with refused("argument 2 must be a number that fits f32"):
            kernel(x, number, grid=1, block=1)


def test_a_list_for_problems_is_refused_by_name(tmp_path):
    with refused("export_bundle: problems is"):
        tilemint.export_bundle(tmp_path / "new.bundle", ["conditional"], ["sm_90a"])


def test_a_checked_function_keeps_its_name_its_own_errors_and_its_pickle():
    assert pickle.loads(pickle.dumps(tilemint.gemm)) is tilemint.gemm
    with pytest.raises(TypeError, match=r"gemm\(\) got an unexpected keyword argument 'gamma'"):
        tilemint.gemm(None, None, gamma=1)

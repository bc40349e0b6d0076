"""Scratch that the caller lends may share no memory with the call's tensors."""

import functools

import pytest

import tilemint
from mock_driver import counts, refused

pytestmark = pytest.mark.mock_driver


def test_every_operation_refuses_scratch_that_is_one_of_its_tensors():
    def f32(*shape):
        return tilemint.Buffer(shape, "float32")

    def i64(*shape):
        return tilemint.Buffer(shape, "int64")

    def top_k(x, values, indices, scratch):
        tilemint.top_k(x, 2, out=(values, indices), scratch=scratch)

    wide = {name: tilemint.Buffer((8, 8), "float64") for name in ("a", "b", "out")}
    calls = [
        (tilemint.gemm, {"a": f32(8, 8), "b": f32(8, 8), "out": f32(8, 8), "bias": f32(8)}),
        (functools.partial(tilemint.gemm, emulate=True), wide | {"moduli": tilemint.Buffer((1,), "int32")}),
        (tilemint.grouped_gemm, {"a": f32(8, 8), "b": f32(2, 8, 8), "offsets": i64(3), "out": f32(8, 8)}),
        (tilemint.reduce, {"x": f32(64), "offsets": i64(3), "out": f32(2)}),
        (tilemint.scan, {"x": f32(64), "offsets": i64(3), "out": f32(64)}),
        (top_k, {"x": f32(64), "values": f32(2), "indices": i64(2)}),
        (tilemint.lower_bound, {"sorted": f32(64), "values": f32(4), "out": i64(4)}),
        (tilemint.upper_bound, {"sorted": f32(64), "values": f32(4), "out": i64(4)}),
    ]
    before = counts().launches
    for function, tensors in calls:
        for name, tensor in tensors.items():
            with refused(f"the scratch, {tensor.nbytes} bytes at .*, shares memory with {name},"):
                function(**tensors, scratch=tensor)
    assert counts().launches == before


def test_a_repeated_product_checks_its_scratch_too():
    a, b, out, apart = (tilemint.Buffer((16, 16), "float32") for _ in range(4))
    for _ in range(2):
        tilemint.gemm(a, b, out=out, scratch=apart)
    for name, tensor in {"a": a, "b": b, "out": out}.items():
        with refused(f"shares memory with {name},"):
            tilemint.gemm(a, b, out=out, scratch=tensor)

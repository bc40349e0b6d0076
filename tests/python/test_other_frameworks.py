"""What is special about the arrays of JAX and CuPy, and read-only ones."""

import contextlib
import ctypes
import os
import sys
import types

import numpy as np
import pytest

import tilemint
from conftest import require
from mock_driver import LegacyTensor, VersionedTensor, import_cupy, refused
from tilemint import Buffer
from tilemint._call import Call

OWN = "__global__ void own(const float* from, float* to) { *to = *from; }"


def import_jax():
    """As much of JAX as tilemint uses, with its faults."""
    x64 = [False]

    @contextlib.contextmanager
    def enable_x64(is_on):
        x64.append(is_on)
        yield
        x64.pop()

    class Array(LegacyTensor):
        __module__ = "jaxlib._jax"
        device = sharding = _npy_value = None

        def _replace_with(self, other):
            self._npy_value = other._npy_value

        def __dlpack__(self, stream=None):
            assert stream != -1, "invalid resource handle"
            return super().__dlpack__(stream)

        def __array_namespace__(self):
            return types.SimpleNamespace(empty=empty, int64="int64", float32="float32")

    def empty(shape, dtype, device):
        return Array(shape, dtype if x64[-1] else dtype.replace("64", "32"))

    core = types.SimpleNamespace(Tracer=type("Tracer", (Array,), {}))
    sys.modules["jax"] = types.SimpleNamespace(Array=Array, core=core, enable_x64=enable_x64)
    sys.modules["jax"].make_array_from_single_device_arrays = lambda shape, *_: Array(shape)
    return sys.modules["jax"]


@pytest.mark.mock_driver
def test_a_jax_array_is_never_written_and_works_in_a_capture_and_without_x64():
    jax, kernel = import_jax(), tilemint.Template(OWN).instantiate("own")
    x = jax.Array(64)
    for call in (
        lambda: tilemint.softmax(x, out=x),
        lambda: tilemint.fill(x, 0),
        lambda: kernel(x, x, grid=1, block=1),
    ):
        with refused("is written by this call, but a JAX array is immutable"):
            call()
    with refused("x is a JAX tracer"):
        tilemint.softmax(jax.core.Tracer(64))
    with tilemint.capture() as graph:
        result = tilemint.softmax(x)
    result._npy_value = "read before the launch"
    graph.instantiate().launch()
    assert (result.streams, result._npy_value) == ([None], None)
    assert tilemint.find_if(x, "x > 0").dtype == "int64"


@pytest.mark.mock_driver
def test_a_read_only_tensor_goes_only_to_a_kernels_const_parameters():
    x, frozen = Buffer(64, "f32"), VersionedTensor(64, flags=1)
    kernel = tilemint.Template(OWN).instantiate("own")
    kernel(frozen, x, grid=1, block=1)
    with refused("argument 2 is written by this call, but it is read-only"):
        kernel(x, frozen, grid=1, block=1)
    add = tilemint.Template.from_file("examples/kernels/vector_add.cuh").instantiate("vector_add<f32, 256>")
    add(frozen, frozen, x)
    with refused("argument 3 is written by this call, but it is read-only"):
        add(x, x, frozen)


@pytest.mark.mock_driver
def test_cupys_negative_strides_arrive_as_they_are():
    x = import_cupy().empty((4, 64))
    x.strides, x.data.ptr = (-256, 4), x.data.ptr + 3 * 256
    call = Call(x, "x")
    view = call.tensor(x, "x")
    data, *_, strides = (ctypes.c_uint64 * 5).from_address(view.address)
    assert (data, (ctypes.c_int64 * 2).from_address(strides)[:]) == (x.data.ptr, [-64, 1])
    x.strides = (258, 4)
    with refused(r"x has strides of \(258, 4\) bytes"):
        tilemint.softmax(x)


@pytest.mark.gpu
def test_reversed_cupy_arrays_give_cupys_results(cupy):
    x = cupy.arange(64 * 64, dtype=np.float32).reshape(64, 64) % 7
    for view in (x[::-1], x[:, ::-1], x[::-2, ::-1]):
        out = cupy.empty(view.shape, np.float32)[::-1]
        cupy.testing.assert_array_equal(tilemint.map("a + 1", a=view, out=out), view + 1)
        cupy.testing.assert_array_equal(tilemint.gemm(view, x[::-1]), view @ x[::-1])
        cupy.testing.assert_array_equal(tilemint.reduce(view), view.sum(-1))
        cupy.testing.assert_array_equal(tilemint.scan(view), view.cumsum(-1))
        powers = cupy.exp(view)
        cupy.testing.assert_allclose(tilemint.softmax(view), powers / powers.sum(-1, keepdims=True), rtol=1e-5)
    assert tilemint.find_if(x[0, ::-1], "x == 5").item() == 2


@pytest.mark.gpu
def test_jax_arrays_stay_as_they_are_and_work_in_a_capture_and_without_x64():
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    jax = require("jax")
    x, scale = jax.numpy.arange(64, dtype="float32"), Buffer(1, "f32")
    with refused("a JAX array is immutable"):
        tilemint.map("a + 1", a=x, out=x)
    assert int(tilemint.find_if(x, "x > 4")) == 5
    assert int(tilemint.reduce(jax.numpy.full(3, 2**30, "int32"))) == 3 * 2**30
    with tilemint.capture() as graph:
        result = tilemint.map("a * b", a=x, b=scale)
    executable = graph.instantiate()
    for factor in (2.0, 3.0):
        tilemint.fill(scale, factor)
        executable.launch()
        np.testing.assert_array_equal(result, factor * np.arange(64))
    tilemint.map("a + 1", a=x, out=(written := Buffer(64, "f32")))
    np.testing.assert_array_equal(jax.dlpack.from_dlpack(written), np.arange(64) + 1)

"""DLPack in both directions, without a framework for the GPU."""

import ctypes
import weakref

import numpy as np
import pytest

import tilemint
from mock_driver import (
    LegacyTensor,
    VersionedTensor,
    counts,
    foreign_capture,
    memory_of,
    refused,
    versioned_header,
    waits_on_device,
)
from tilemint import Buffer, MemoryPool, Stream

pytestmark = pytest.mark.mock_driver

READ_ONLY, IS_COPY = 1, 2


class OnHost:
    """Lets NumPy consume a Buffer, by calling its device the host."""

    def __init__(self, buffer, is_versioned):
        self.capsule = buffer.__dlpack__(max_version=(1, 0) if is_versioned else None)
        if is_versioned:
            versioned_header(self.capsule)[10] = 1
        else:
            pointer_of = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_int32), ctypes.py_object, ctypes.c_char_p)
            pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(self.capsule, b"dltensor")[2] = 1

    def __dlpack__(self, **_):
        return self.capsule


def test_a_consumer_shares_the_memory_and_frees_it_last():
    for is_versioned in (False, np.lib.NumpyVersion(np.__version__) >= "2.1.0"):
        pool = MemoryPool()
        buffer = Buffer((2, 3), "i16", pool=pool)
        array = np.from_dlpack(OnHost(buffer.transposed(), is_versioned))
        memory_of(buffer)[:] = range(6)
        del buffer
        assert pool.usage().used_bytes == 12
        assert (array.dtype, array.tolist()) == (np.int16, [[0, 3], [1, 4], [2, 5]])
        del array
        assert counts().allocations == 0


def test_a_capsule_that_nobody_consumes_holds_the_memory_only_while_it_lives():
    pool = MemoryPool()
    for version, name in [(None, "dltensor"), ((0, 8), "dltensor"), ((2, 0), "dltensor_versioned")]:
        capsule = Buffer(8, pool=pool).__dlpack__(max_version=version)
        assert f'"{name}"' in repr(capsule)
        assert pool.usage().used_bytes == 8
        del capsule
        assert pool.usage().used_bytes == 0


def test_a_consumer_that_refuses_the_capsule_keeps_its_own_error():
    buffer = Buffer(8)
    with pytest.raises((RuntimeError, BufferError), match="Unsupported device"):
        np.from_dlpack(buffer)
    del buffer
    assert counts().allocations == 0


def test_the_consumers_stream_waits_unless_it_is_the_same_or_asks_not_to():
    own, other = Stream(), Stream()
    with own:
        buffer = Buffer(8)
        assert not waits_on_device(lambda: buffer.__dlpack__(stream=own.handle))
    for stream in (None, 1, 2, other.handle):
        assert waits_on_device(lambda stream=stream: buffer.__dlpack__(stream=stream))
    assert not waits_on_device(lambda: buffer.__dlpack__(stream=-1))
    with other:
        assert waits_on_device(lambda: buffer.__dlpack__(stream=own.handle))


def test_an_export_outlives_the_foreign_stream_that_it_must_be_freed_on():
    class Foreign:
        def __init__(self):
            self.__cuda_stream__ = Stream().__cuda_stream__

    foreign = Foreign()
    alive = weakref.ref(foreign)
    with Stream.borrow(foreign):
        array = np.from_dlpack(OnHost(Buffer(8), False))
    del foreign
    assert alive() is not None
    del array
    assert counts().allocations == 0


def test_an_export_is_neither_a_copy_nor_on_another_device():
    buffer = Buffer(8, device=1)
    assert buffer.__dlpack_device__() == (2, 1)
    assert "dltensor" in repr(buffer.__dlpack__(dl_device=(2, 1), copy=False))
    for request in ({"copy": True}, {"dl_device": (1, 0)}, {"dl_device": (2, 0)}):
        with pytest.raises(BufferError, match="only where it is"):
            buffer.__dlpack__(**request)
    with refused("handle is -2"):
        buffer.__dlpack__(stream=-2)


def test_a_producer_of_either_version_is_told_the_stream_but_is_not_asked_to_order_a_capture():
    stream = Stream()
    for x in (LegacyTensor(4), VersionedTensor(4)):
        tilemint.fill(x, 1.5)
        with stream:
            tilemint.fill(x, 2.5)
        with tilemint.capture(stream):
            tilemint.fill(x, 3.5)
        with stream, foreign_capture(stream):
            tilemint.fill(x, 3.5)
        assert x.streams == [1, stream.handle, -1, -1]
        assert memory_of(x.buffer).tolist() == [2.5] * 4


def test_a_read_only_tensor_is_an_input_but_is_refused_by_name_as_any_output():
    def frozen(*shape, dtype="f32"):
        return VersionedTensor(shape, dtype, flags=READ_ONLY)

    x, q, offsets = Buffer((4, 64), "f32"), Buffer((1, 1, 4, 64), "f16"), Buffer(2, "i32")
    indices, row, doubles = Buffer((4, 2), "i64"), Buffer(64, "f32"), Buffer((4, 4), "f64")
    tilemint.softmax(frozen(4, 64), out=x)
    tilemint.lower_bound(row, frozen(8), out=Buffer(8, "i64"))
    tilemint.map("sum + 1", sum=frozen(4, 64), out=x)
    rows = [tilemint.softmax, tilemint.rms_norm, tilemint.layer_norm, tilemint.scan, tilemint.reduce, tilemint.quantize]
    for call, name in [
        *((lambda call=call: call(x, out=frozen(4, 64)), "out") for call in rows),
        (lambda: tilemint.gemm(x, x.transposed(), out=frozen(4, 4)), "out"),
        (lambda: tilemint.gemm(doubles, doubles, emulate=True, moduli=frozen(1, dtype="i32")), "moduli"),
        (lambda: tilemint.grouped_gemm(x, Buffer((1, 64, 4), "f32"), offsets, out=frozen(4, 4)), "out"),
        (lambda: tilemint.map("x", x=x, out=frozen(4, 64)), "out"),
        (lambda: tilemint.find_if(row, "x > 0", out=frozen()), "out"),
        (lambda: tilemint.upper_bound(row, row, out=frozen(64)), "out"),
        (lambda: tilemint.rms_norm(x, residual=x, sum=frozen(4, 64)), "sum"),
        (lambda: tilemint.quantize(x, scales=frozen()), "scales"),
        (lambda: tilemint.top_k(x, 2, out=(frozen(4, 2), indices)), "values"),
        (lambda: tilemint.top_k(x, 2, out=(Buffer((4, 2), "f32"), frozen(4, 2))), "indices"),
        (lambda: tilemint.attention(q, q, q, out=frozen(*q.shape)), "out"),
        (lambda: tilemint.attention(q, q, q, lse=frozen(1, 1, 4)), "lse"),
        (lambda: tilemint.merge_attention(q, x, out=frozen(1)), "out"),
        (lambda: tilemint.merge_attention(q, x, lse=frozen(1)), "lse"),
        (lambda: tilemint.append_kv(q, q, frozen(1), q, offsets), "k_cache"),
        (lambda: tilemint.append_kv(q, q, q, frozen(1), offsets), "v_cache"),
        (lambda: tilemint.scan(x, scratch=frozen(64)), "scratch"),
        (lambda: tilemint.copy(frozen(4, 64), x), "the destination"),
        (lambda: tilemint.fill(frozen(4), 0), "the destination"),
    ]:
        with refused(f"^{name} is written by this call, but it is read-only"):
            call()


def test_a_producers_faults_are_refused_and_leave_nothing_behind():
    broken = LegacyTensor(4)
    broken.__dlpack__ = lambda **_: 17
    with refused("gave 17, not an unused DLPack capsule"):
        tilemint.fill(broken, 0)
    with refused("of DLPack 2.1, and only 1.x is known"):
        tilemint.fill(VersionedTensor(4, major=2), 0)
    with refused("its __dlpack__ gives a copy"):
        tilemint.fill(VersionedTensor(4, flags=IS_COPY), 0)
    assert MemoryPool.of_library().usage().used_bytes == broken.buffer.nbytes

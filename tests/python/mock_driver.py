"""For tests marked mock_driver: what the mock driver has seen, and made-up producers and frameworks."""

import contextlib
import ctypes
import functools
import math
import sys
import types

import numpy as np
import pytest

import tilemint


class Counts(ctypes.Structure):
    NAMES = ("launches", "loads", "allocations", "streams", "events", "pools", "partitions", "graphs")
    _fields_ = tuple((name, ctypes.c_size_t) for name in NAMES)

    def alive(self):
        return {name: getattr(self, name) for name in self.NAMES[2:]}


class Text(ctypes.Structure):
    """A std::string_view."""

    _fields_ = (("size", ctypes.c_size_t), ("data", ctypes.c_char_p))


class Launch(ctypes.Structure):
    _fields_ = (
        ("symbol", Text),
        ("device", ctypes.c_int),
        ("context", ctypes.c_uint64),
        ("stream", ctypes.c_uint64),
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("shared_bytes", ctypes.c_uint),
        ("cluster", ctypes.c_uint),
        ("is_cooperative", ctypes.c_bool),
        ("is_dependent", ctypes.c_bool),
    )


@functools.cache
def driver():
    return ctypes.CDLL("libcuda.so.1")


def _ask(name, result):
    return ctypes.CFUNCTYPE(result)((f"_ZN4mock{len(name)}{name}Ev", driver()))()


def counts():
    return _ask("counts", Counts)


def last_launch():
    return _ask("last_launch", Launch)


def last_copy():
    return _ask("last_copy", Text).data.decode()


def calls(function, action):
    """Whether action() reaches this function of the driver, which it finds out by making that fail."""
    symbol = "_ZN4mock9fail_nextESt17basic_string_viewIcSt11char_traitsIcEE14cudaError_enum"
    fail_next = ctypes.CFUNCTYPE(None, Text, ctypes.c_int)((symbol, driver()))
    name, launch_failed = Text(len(function), function.encode()), 719
    fail_next(name, launch_failed)
    try:
        action()
    except tilemint.Error as error:
        if "LAUNCH_FAILED" not in str(error):
            raise
        return True
    finally:
        fail_next(name, 0)
    return False


waits_on_host = functools.partial(calls, "cuStreamSynchronize")
waits_on_device = functools.partial(calls, "cuStreamWaitEvent")


@contextlib.contextmanager
def foreign_capture(stream):
    """Captures as another library would. The handle that it gives is that of the graph, once the block has ended."""
    graph = ctypes.c_void_p()
    assert driver().cuCtxPushCurrent_v2(_primary_context(stream.device)) == 0
    assert driver().cuStreamBeginCapture_v2(ctypes.c_void_p(stream.handle), 0) == 0
    yield graph
    assert driver().cuStreamEndCapture(ctypes.c_void_p(stream.handle), ctypes.byref(graph)) == 0


def _primary_context(device):
    context = ctypes.c_void_p()
    assert driver().cuDevicePrimaryCtxRetain(ctypes.byref(context), device) == 0
    return context


def memory_of(buffer):
    """Device memory is the host's here."""
    return np.frombuffer((ctypes.c_char * buffer.nbytes).from_address(buffer.address), buffer.dtype)


def refused(cause):
    return pytest.raises(tilemint.InvalidArgumentError, match=cause)


def versioned_header(capsule):
    """As 32-bit words: the version is in 0 and 1, and the flags are in 6."""
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    return (ctypes.c_uint32 * 20).from_address(address)


class LegacyTensor:
    """Of a framework that tilemint does not know, from before DLPack 1.0."""

    def __init__(self, shape, dtype="float32"):
        self.buffer = tilemint.Buffer(shape, dtype)
        self.shape, self.dtype, self.streams = self.buffer.shape, self.buffer.dtype, []

    def __dlpack_device__(self):
        return self.buffer.__dlpack_device__()

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        return self.buffer.__dlpack__(stream=-1)


class VersionedTensor(LegacyTensor):
    def __init__(self, shape, dtype="float32", *, flags=0, major=1):
        super().__init__(shape, dtype)
        self.flags, self.major = flags, major

    def __dlpack__(self, *, stream, max_version):
        self.streams.append(stream)
        capsule = self.buffer.__dlpack__(stream=-1, max_version=max_version)
        header = versioned_header(capsule)
        header[0], header[6] = self.major, self.flags
        return capsule


def import_cupy():
    """As much of CuPy as tilemint uses. An array notes the stream that it was made on."""
    current = [types.SimpleNamespace(ptr=0)]

    class Stream:
        @classmethod
        def from_external(cls, owner):
            stream = cls()
            stream.ptr, stream.owner = owner.__cuda_stream__()[1], owner
            return stream

        def __enter__(self):
            current.append(self)

        def __exit__(self, *_):
            current.pop()

    class PooledMemory:
        pass

    class Array(LegacyTensor):
        __module__ = "cupy"
        device = contextlib.nullcontext()

        def __init__(self, shape, dtype="float32"):
            super().__init__(shape, dtype)
            self.made_on = current[-1].ptr
            self.data = types.SimpleNamespace(ptr=self.buffer.address, device_id=self.buffer.device, mem=PooledMemory())
            itemsize = self.buffer.nbytes // math.prod(self.shape)
            self.strides = tuple(stride * itemsize for stride in self.buffer.strides)

    cuda = types.SimpleNamespace(Stream=Stream, Device=contextlib.nullcontext, get_current_stream=lambda _: current[-1])
    cuda.memory = types.SimpleNamespace(PooledMemory=PooledMemory)
    pool = types.SimpleNamespace(free_all_blocks=lambda: None)
    sys.modules["cupy"] = types.SimpleNamespace(cuda=cuda, empty=Array, get_default_memory_pool=lambda: pool)
    return sys.modules["cupy"]

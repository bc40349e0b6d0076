"""Importing this, in a process that has the mock driver, makes the library take PyTorch's CPU tensors.

Each storage is shown to the library as an allocation of the same size. Calls check, plan, compile and launch as on a
GPU, but write nothing.
"""

import ctypes
import functools

import torch

import tilemint
from tilemint._frameworks import Torch, framework_of
from tilemint._library import native

_real_data_ptr = torch.Tensor.data_ptr
allocated = {}  # by PyTorch's allocator, for the library


@functools.cache
def _twin(address, size):
    return tilemint.Buffer(size)


def _data_ptr(tensor):
    if _real_data_ptr(tensor) == 0:
        return 0
    storage = tensor.untyped_storage()
    return _twin(storage.data_ptr(), storage.nbytes()).address + tensor.storage_offset() * tensor.element_size()


def _allocate(size, device, stream):
    buffer = tilemint.Buffer(size, device=device, pool=pool)
    allocated[buffer.address] = buffer
    return buffer.address


pool = tilemint.MemoryPool()
torch.Tensor.data_ptr = _data_ptr
torch.cuda.caching_allocator_alloc, torch.cuda.caching_allocator_delete = _allocate, allocated.pop
Torch.device_of = Torch.stream = lambda *_: 0
Torch.is_on_gpu = lambda _, tensor: not hasattr(tensor, "stays_on_host")


# The short path reads tensors through DLPack's exchange table. This one is PyTorch's own, with the twins' addresses.
Describe = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)
CurrentStream = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.POINTER(ctypes.c_void_p))
CAPSULE_NAME = b"dlpack_exchange_api"


class Exchange(ctypes.Structure):
    _fields_ = (("unchanged", ctypes.c_void_p * 5), ("describe", Describe), ("current_stream", CurrentStream))


def _capsule_function(name, result, *parameters):
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


_pointer_in = _capsule_function("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
_capsule_of = _capsule_function("PyCapsule_New", ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
_real = Exchange.from_address(_pointer_in(torch.Tensor.__dlpack_c_exchange_api__, CAPSULE_NAME))


def _describe(tensor, address):
    try:
        _real.describe(tensor, address)
        ctypes.c_void_p.from_address(address).value = tensor.data_ptr()
    except (RuntimeError, BufferError):
        return -1
    (ctypes.c_int * 2).from_address(address + 8)[:] = 2 if Torch.is_on_gpu(None, tensor) else 1, 0
    return 0


def _current_stream(_, device, stream):
    stream[0] = Torch.stream(None, device)
    return 0


def _empty_strided(shape, strides, dtype):
    return torch.empty_strided(shape, strides, dtype=dtype)


_exchange = Exchange(_real.unchanged, Describe(_describe), CurrentStream(_current_stream))
_capsule = _capsule_of(ctypes.addressof(_exchange), CAPSULE_NAME, None)
assert native.enable_torch(framework_of(torch.empty(0)).short_path(_capsule, lambda: 0, _empty_strided))

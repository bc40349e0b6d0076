"""Importing this, in a process that has the stand-in driver, makes the library take PyTorch's CPU tensors.

Each storage is shown to the library as an allocation of the same size. Calls check, plan, compile and launch as on a
GPU, but write nothing.
"""

import functools

import torch

import tilemint
from tilemint._frameworks import Torch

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

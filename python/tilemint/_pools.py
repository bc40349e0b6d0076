"""Pools of stream-ordered device memory."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass

from . import _abi
from ._library import check, create, expect, library, read, whole
from ._streams import device_or_current


@dataclass(frozen=True)
class PoolProperties:
    release_threshold: int
    max_bytes: int
    reuse_after_events: bool
    reuse_when_done: bool
    reuse_by_waiting: bool


@dataclass(frozen=True)
class PoolUsage:
    used_bytes: int
    reserved_bytes: int
    peak_used_bytes: int
    peak_reserved_bytes: int


class MemoryPool:
    """Where Buffers come from. They may outlive it."""

    _handle: ctypes.c_void_p
    device: int
    handle: int
    """The CUmemoryPool or cudaMemPool_t."""

    def __init__(
        self,
        device: int | None = None,
        *,
        release_threshold: int | None = None,
        max_bytes: int = 0,
        reuse_after_events: bool = True,
        reuse_when_done: bool = True,
        reuse_by_waiting: bool = True,
    ) -> None:
        wanted = _abi.PoolProperties(
            max_bytes=whole(max_bytes, "max_bytes"),
            no_reuse_after_events=not reuse_after_events,
            no_reuse_when_done=not reuse_when_done,
            no_reuse_by_waiting=not reuse_by_waiting,
        )
        if release_threshold is not None:
            wanted.release_threshold = ctypes.pointer(ctypes.c_size_t(whole(release_threshold, "release_threshold")))
        device = device_or_current(device)
        self._open(device, library.tilemint_pool_create, device, ctypes.byref(wanted))

    def _open(self, device: int, make: Callable[..., int], *arguments: object) -> "MemoryPool":
        self._handle, self.device = create(self, make, library.tilemint_pool_destroy, *arguments), device
        self.handle = read(ctypes.c_void_p, library.tilemint_pool_get_cuda, self._handle)
        return self

    @classmethod
    def like(cls, other: "MemoryPool") -> "MemoryPool":
        """A new, empty pool with the device and the properties of another."""
        expect(other, MemoryPool, "the other pool")
        return cls.__new__(cls)._open(other.device, library.tilemint_pool_create_like, other._handle)

    @classmethod
    def borrow(cls, handle: int, device: int | None = None) -> "MemoryPool":
        """Wraps a pool that stays the caller's."""
        device = device_or_current(device)
        return cls.__new__(cls)._open(device, library.tilemint_pool_borrow, device, whole(handle, "the pool's handle"))

    @classmethod
    def of_library(cls, device: int | None = None) -> "MemoryPool":
        """The one that serves scratch, and Buffers that name no other."""
        return cls.borrow(0, device)

    def _info(self) -> _abi.PoolInfo:
        info = _abi.PoolInfo()
        check(library.tilemint_pool_get_info(self._handle, ctypes.byref(info)))
        return info

    def properties(self) -> PoolProperties:
        info = self._info()
        reuse = bool(info.reuse_after_events), bool(info.reuse_when_done), bool(info.reuse_by_waiting)
        return PoolProperties(info.release_threshold, info.max_bytes, *reuse)

    def usage(self) -> PoolUsage:
        info = self._info()
        return PoolUsage(info.used_bytes, info.reserved_bytes, info.peak_used_bytes, info.peak_reserved_bytes)

    def set_release_threshold(self, nbytes: int) -> None:
        check(library.tilemint_pool_set_release_threshold(self._handle, whole(nbytes, "the release threshold")))

    def trim(self, kept_bytes: int = 0) -> None:
        """Gives freed memory back to the system now."""
        check(library.tilemint_pool_trim(self._handle, whole(kept_bytes, "kept_bytes")))

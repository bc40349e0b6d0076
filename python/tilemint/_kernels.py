"""The user's own kernels."""

import ctypes
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from . import _abi
from ._call import Address, Call
from ._copies import end_of_copy
from ._errors import InvalidArgumentError
from ._frameworks import Tensor, is_on_gpu
from ._library import check, decode, encode, library, read, whole
from ._streams import current_stream, device_or_current
from ._tuning import Tuning

_LINK_KINDS = ("source", "lto_ir", "ptx")


@dataclass(frozen=True)
class LinkInput:
    """Device code that a kernel calls but does not define."""

    code: str | bytes = field(repr=False)
    kind: Literal["source", "lto_ir", "ptx"] = "source"
    name: str = "linked"


@dataclass(frozen=True)
class Binary:
    """A kernel as compiled for one target."""

    kernel: str
    target: str
    key: str
    from_cache: bool
    milliseconds: float
    registers: int
    spill_bytes: int
    shared_bytes: int
    log: str = field(repr=False)
    cubin: bytes = field(repr=False)


@dataclass(frozen=True)
class Occupancy:
    """How many blocks of one shape run at one time."""

    block_size: int
    blocks_per_multiprocessor: int
    resident_blocks: int
    """On all the stream's multiprocessors, in whole clusters: the largest cooperative grid."""


@dataclass(frozen=True)
class KernelAttributes:
    """See docs/cuda.md."""

    registers: int
    local_bytes: int
    constant_bytes: int
    static_shared_bytes: int
    max_shared_bytes: int
    max_block_size: int
    shared_carveout: int
    cluster: tuple[int, ...] | None
    synchronizes_grid: bool


def read_binary(raw: _abi.Binary) -> Binary:
    names = (decode(raw.kernel), decode(raw.target), decode(raw.key))
    figures = (raw.milliseconds, raw.registers, raw.spill_bytes, raw.shared_bytes)
    return Binary(*names, bool(raw.from_cache), *figures, decode(raw.log), ctypes.string_at(raw.cubin, raw.cubin_bytes))


def link_inputs(links: Iterable[LinkInput]) -> "ctypes.Array[_abi.LinkInput]":
    inputs = []
    for link in links:
        if not isinstance(link, LinkInput) or link.kind not in _LINK_KINDS:
            raise InvalidArgumentError(f"{link!r:.80} is not a LinkInput of kind {', '.join(_LINK_KINDS)}")
        code = link.code.encode() if isinstance(link.code, str) else bytes(link.code)
        inputs.append(_abi.LinkInput(_LINK_KINDS.index(link.kind), code, len(code), encode(link.name)))
    return (_abi.LinkInput * len(inputs))(*inputs)


def _dim3(name: str, sizes: int | Sequence[int] | None) -> tuple[int, ...]:
    if sizes is None:
        return ()
    listed = tuple(sizes) if isinstance(sizes, Sequence) else (sizes,)
    if not 1 <= len(listed) <= 3 or not all(hasattr(size, "__index__") and 0 < size < 2**32 for size in listed):
        raise InvalidArgumentError(f"{name} is {sizes!r}, but must be one to three positive integers")
    return listed


LAUNCH_KEYS = ("grid", "block", "shared_bytes", "split", "cluster", "cooperative", "dependent_launch")


def launch_options(
    grid: int | Sequence[int] | None = None,
    block: int | Sequence[int] | None = None,
    shared_bytes: int = 0,
    split: int = 1,
    cluster: int | Sequence[int] | None = None,
    cooperative: bool | None = None,
    dependent_launch: bool = False,
) -> _abi.LaunchOptions:
    return _abi.LaunchOptions(
        grid=_dim3("grid", grid),
        block=_dim3("block", block),
        shared_bytes=whole(shared_bytes, "shared_bytes") if shared_bytes else 0,
        split=whole(split, "split", 31) if split != 1 else 1,
        cluster=_dim3("cluster", cluster),
        cooperative=0 if cooperative is None else 1 if cooperative else -1,
        dependent_launch=bool(dependent_launch),
    )


class Kernel:
    """One instance of a Template. It is compiled, cached and loaded for each GPU at first use."""

    _handle: ctypes.c_void_p
    _name: str
    _launch: Callable[..., int]
    _usual_launch: Mapping[str, Any] = {}
    _writable: Mapping[int, int] = {}  # by device

    configuration: Mapping[str, Any] | None = None
    """If Template.tune gave this kernel: the one that it chose, whose launch options are then the defaults."""
    tuning: Tuning | None = None

    def _take(self, handle: ctypes.c_void_p, name: str) -> None:
        self._handle, self._name = handle, f"the kernel {name}"
        self._launch = functools.partial(library.tilemint_kernel_launch, handle)

    def compile(self, target: str | None = None) -> Binary:
        """Compiles for a target such as "sm_90a", which needs no GPU, or else for device 0."""
        raw = _abi.Binary()
        check(
            library.tilemint_kernel_compile(self._handle, None if target is None else encode(target), ctypes.byref(raw))
        )
        return read_binary(raw)

    def prepare(self, device: int | None = None) -> None:
        """Compiles and loads now, so that the first launch does not have to."""
        check(library.tilemint_kernel_prepare(self._handle, device_or_current(device)))

    def scratch_bytes(self, *arguments: object) -> int:
        """What a launch with these arguments needs, to repack the Inputs and Outputs that are not aligned."""
        call, listed = self._gather(arguments)
        size = ctypes.c_size_t()
        check(library.tilemint_kernel_scratch_bytes(self._handle, call.device, listed, len(listed), ctypes.byref(size)))
        return size.value

    def launch(
        self,
        *arguments: object,
        grid: int | Sequence[int] | None = None,
        block: int | Sequence[int] | None = None,
        shared_bytes: int | None = None,
        split: int | None = None,
        scratch: Tensor | None = None,
        cluster: int | Sequence[int] | None = None,
        cooperative: bool | None = None,
        dependent_launch: bool | None = None,
    ) -> None:
        """Queues the kernel with tensors and numbers. Only a plain CUDA kernel needs a grid and a block."""
        call, listed = self._gather(arguments, self)
        options = self._options(grid, block, shared_bytes, split, cluster, cooperative, dependent_launch)
        if scratch is not None:
            options.scratch, options.scratch_bytes = call.memory(scratch, "scratch", True)
        call.run(self._launch, listed, len(listed), ctypes.byref(options), name=self._name)

    __call__ = launch

    def occupancy(
        self,
        *,
        block: int | Sequence[int] | None = None,
        shared_bytes: int | None = None,
        cluster: int | Sequence[int] | None = None,
        device: int | None = None,
    ) -> Occupancy:
        """On the current stream. A plain CUDA kernel that is given no block gets the size with the highest."""
        raw, stream = _abi.Occupancy(), current_stream(device)
        options = ctypes.byref(self._options(None, block, shared_bytes, None, cluster))
        check(library.tilemint_kernel_get_occupancy(self._handle, stream._handle, options, ctypes.byref(raw)))
        return Occupancy(raw.block_size, raw.blocks_per_multiprocessor, raw.resident_blocks)

    def attributes(self, device: int | None = None) -> KernelAttributes:
        raw = _abi.KernelAttributes()
        check(library.tilemint_kernel_get_attributes(self._handle, device_or_current(device), ctypes.byref(raw)))
        memory = raw.local_bytes, raw.constant_bytes, raw.static_shared_bytes, raw.max_shared_bytes
        cluster = tuple(raw.cluster) if raw.cluster[0] else None
        return KernelAttributes(
            raw.registers, *memory, raw.max_block_size, raw.shared_carveout, cluster, bool(raw.synchronizes_grid)
        )

    def set_shared_carveout(self, percent: int | None, device: int | None = None) -> None:
        """A hint: the percentage of the most shared memory that is not to serve as L1. None is the driver's choice."""
        if percent is not None and not 0 <= percent <= 100:
            raise InvalidArgumentError(f"a carveout of {percent} is not a percentage, or None")
        given = -1 if percent is None else percent
        check(library.tilemint_kernel_set_shared_carveout(self._handle, device_or_current(device), given))

    def set_variable(self, name: str, value: Any, *, device: int | None = None) -> None:
        """Copies a contiguous tensor or a bytes-like object into the first bytes of a device variable."""
        self._copy_variable(name, value, device, is_read=False)

    def get_variable(self, name: str, out: Any = None, *, device: int | None = None) -> Any:
        """Copies a device variable's first bytes into `out`, and returns that; or else returns all its bytes."""
        if out is None:
            stream, address, size = current_stream(device), ctypes.c_void_p(), ctypes.c_size_t()
            results = ctypes.byref(address), ctypes.byref(size)
            check(library.tilemint_kernel_find_variable(self._handle, stream._handle, encode(name), *results))
            return bytes(self.get_variable(name, bytearray(size.value), device=device))
        self._copy_variable(name, out, device, is_read=True)
        return out

    def _copy_variable(self, name: str, other: Any, device: int | None, is_read: bool) -> None:
        label = "out" if is_read else "the value"
        call = Call(other, label) if is_on_gpu(other) else Call(None, label, device_or_current(device))
        end = end_of_copy(call, other, label, is_read)
        if end.is_pageable and call.is_capturing():
            raise InvalidArgumentError(f"a graph would keep the address of {label}; give pinned or device memory")
        call.waits |= end.is_pageable
        copy = library.tilemint_kernel_get_variable if is_read else library.tilemint_kernel_set_variable
        call.run(functools.partial(copy, self._handle), encode(name), end.address, end.nbytes, name=self._name)

    def _options(self, *values: object) -> _abi.LaunchOptions:
        """In the order of LAUNCH_KEYS, with None for the default."""
        given = {key: value for key, value in zip(LAUNCH_KEYS, values, strict=False) if value is not None}
        return launch_options(**{**self._usual_launch, **given})

    def _parameter_kinds(self, device: int) -> list[int]:
        kinds = (ctypes.c_int32 * 64)()
        return kinds[: read(ctypes.c_size_t, library.tilemint_kernel_get_parameters, self._handle, device, kinds, 64)]

    def _writable_on(self, device: int) -> int:
        """A bit for each parameter."""
        if device not in self._writable:
            mask = read(ctypes.c_uint64, library.tilemint_kernel_get_writable, self._handle, device)
            self._writable = {**self._writable, device: mask}
        return self._writable[device]

    @staticmethod
    def _gather(
        arguments: Sequence[object], launched: "Kernel | None" = None
    ) -> "tuple[Call, ctypes.Array[_abi.Argument]]":
        named = [(f"argument {number}", value) for number, value in enumerate(arguments, 1)]
        for name, value in named:
            if hasattr(first := value.tensor if isinstance(value, Address) else value, "__dlpack__"):
                call = Call(first, name)
                break
        else:
            call = Call(None, "", device_or_current(None))
        return call, call.arguments(named, launched._writable_on(call.device) if launched else 0)

"""The user's own kernels."""

import ctypes
import functools
import numbers
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from . import _abi
from ._call import Call
from ._errors import InvalidArgumentError
from ._frameworks import Tensor
from ._library import check, create, decode, encode, library, read, strings, whole
from ._streams import device_or_current
from ._tuning import Tuning, read_tuning, tune_options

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


def _spell(name: str, value: object) -> str:
    """A template argument as C++ text. A framework's dtype goes by its name."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, type):
        return value.__name__
    if "dtype" in type(value).__name__.lower():
        return str(value).rpartition(".")[2]
    raise InvalidArgumentError(f"the template argument {name} is {value!r}, but must be a type, int, bool or C++ text")


def _dim3(name: str, sizes: int | Sequence[int] | None) -> tuple[int, ...]:
    if sizes is None:
        return ()
    listed = tuple(sizes) if isinstance(sizes, Sequence) else (sizes,)
    if not 1 <= len(listed) <= 3 or not all(hasattr(size, "__index__") and 0 < size < 2**32 for size in listed):
        raise InvalidArgumentError(f"{name} is {sizes!r}, but must be one to three positive integers")
    return listed


_LAUNCH_KEYS = ("grid", "block", "shared_bytes", "split")


def _launch_options(
    grid: int | Sequence[int] | None = None,
    block: int | Sequence[int] | None = None,
    shared_bytes: int = 0,
    split: int = 1,
) -> _abi.LaunchOptions:
    return _abi.LaunchOptions(
        grid=_dim3("grid", grid),
        block=_dim3("block", block),
        shared_bytes=whole(shared_bytes, "shared_bytes") if shared_bytes else 0,
        split=whole(split, "split", 31) if split != 1 else 1,
    )


def _launch_of(configuration: Mapping[str, Any]) -> Mapping[str, Any]:
    launch = configuration.get("launch", {})
    if not isinstance(launch, Mapping) or not set(launch) <= set(_LAUNCH_KEYS):
        raise InvalidArgumentError(f"launch is {launch!r:.80}, but must be a dict of some of {', '.join(_LAUNCH_KEYS)}")
    return launch


def _instance(
    *,
    link: Iterable[LinkInput] = (),
    compiler_options: Iterable[str] = (),
    controls: bytes = b"",
    debug: bool = False,
    **arguments: object,
) -> "tuple[ctypes.Array[_abi.TemplateArgument], _abi.KernelOptions]":
    pairs = [_abi.TemplateArgument(encode(key), encode(_spell(key, value))) for key, value in arguments.items()]
    inputs, flags = link_inputs(link), strings(compiler_options, "compiler_options")
    options = _abi.KernelOptions(link=inputs, link_count=len(inputs), compiler_options=flags, debug=debug)
    options.compiler_option_count, options.controls, options.controls_bytes = len(flags), controls, len(controls)
    return (_abi.TemplateArgument * len(pairs))(*pairs), options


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
    ) -> None:
        """Queues the kernel with tensors and numbers. Only a plain CUDA kernel needs a grid and a block."""
        call, listed = self._gather(arguments, self)
        given = zip(_LAUNCH_KEYS, (grid, block, shared_bytes, split), strict=True)
        chosen: dict[str, Any] = {**self._usual_launch, **{key: value for key, value in given if value is not None}}
        options = _launch_options(**chosen)
        if scratch is not None:
            options.scratch, options.scratch_bytes = call.memory(scratch, "scratch", True)
        call.run(self._launch, listed, len(listed), ctypes.byref(options), name=self._name)

    __call__ = launch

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
            if hasattr(value, "__dlpack__"):
                call = Call(value, name)
                return call, call.arguments(named, launched._writable_on(call.device) if launched else 0)
        raise InvalidArgumentError("a launch needs at least one tensor, which gives its device and stream")


class Template:
    """Source code with one or more kernels, in the tile language, plain CUDA C++ or CUDA Tile C++."""

    _handle: ctypes.c_void_p

    def __init__(
        self, source: str, *, include_folders: "Iterable[str | os.PathLike[str]]" = (), name: str = "source.cuh"
    ):
        self._open("source", source, include_folders, name)

    @classmethod
    def from_file(
        cls, path: "str | os.PathLike[str]", *, include_folders: "Iterable[str | os.PathLike[str]]" = ()
    ) -> "Template":
        template = cls.__new__(cls)
        template._open("file", path, include_folders, "")
        return template

    def _open(
        self, kind: str, text: "str | os.PathLike[str]", folders: "Iterable[str | os.PathLike[str]]", name: str
    ) -> None:
        listed = strings(folders, "include_folders")
        options = _abi.TemplateOptions(include_folders=listed, include_folder_count=len(listed), name=encode(name))
        make = getattr(library, "tilemint_template_from_" + kind)
        self._handle = create(self, make, library.tilemint_template_destroy, encode(text), ctypes.byref(options))

    def instantiate(
        self,
        name: str,
        /,
        *,
        link: Iterable[LinkInput] = (),
        compiler_options: Iterable[str] = (),
        controls: bytes = b"",
        debug: bool = False,
        **arguments: object,
    ) -> Kernel:
        """Chooses a kernel and its template arguments: as keywords, or in the name, as in "scale<bf16, debug=true>"."""
        pairs, options = _instance(
            link=link, compiler_options=compiler_options, controls=controls, debug=debug, **arguments
        )
        kernel = Kernel()
        make, destroy = library.tilemint_template_instantiate, library.tilemint_kernel_destroy
        given = self._handle, encode(name), pairs, len(pairs), ctypes.byref(options)
        kernel._take(create(kernel, make, destroy, *given), name)
        return kernel

    def tune(
        self,
        name: str,
        space: Iterable[Mapping[str, Any]],
        *arguments: object,
        seconds: float | None = None,
        tolerance: float | None = None,
        follow_setting: bool = False,
    ) -> Kernel:
        """Gives the fastest kernel for these launch arguments, and writes to none of them.

        Each configuration of the space holds keywords of instantiate(), and under "launch" those of a launch. The first
        is the default, and its results are the right ones.
        """
        configurations = list(space)
        launches = [_launch_of(one) for one in configurations]
        raw = (_abi.Configuration * len(configurations))()
        for filled, one, launch in zip(raw, configurations, launches, strict=True):
            pairs, options = _instance(**{key: value for key, value in one.items() if key != "launch"})
            filled.arguments, filled.argument_count = pairs, len(pairs)
            filled.launch, filled.options = ctypes.pointer(_launch_options(**launch)), ctypes.pointer(options)
        call, listed = Kernel._gather(arguments)
        position, tuning, kernel = ctypes.c_size_t(), _abi.Tuning(), Kernel()

        def make(handle: object) -> int:
            given = ctypes.byref(tune_options(seconds, tolerance, follow_setting))
            inputs = (self._handle, encode(name), call.stream, raw, len(raw), listed, len(listed), given)
            return int(library.tilemint_template_tune(*inputs, handle, ctypes.byref(position), ctypes.byref(tuning)))

        kernel._take(create(kernel, make, library.tilemint_kernel_destroy), name)
        kernel.configuration, kernel._usual_launch = configurations[position.value], launches[position.value]
        kernel.tuning = read_tuning(tuning)
        return kernel

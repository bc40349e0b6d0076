"""The source of the user's own kernels."""

import ctypes
import numbers
import os
from collections.abc import Iterable, Mapping
from typing import Any

from . import _abi
from ._errors import InvalidArgumentError
from ._kernels import LAUNCH_KEYS, Kernel, LinkInput, launch_options, link_inputs
from ._library import create, encode, library, strings
from ._tuning import read_tuning, tune_options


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


def _launch_of(configuration: Mapping[str, Any]) -> Mapping[str, Any]:
    launch = configuration.get("launch", {})
    if not isinstance(launch, Mapping) or not set(launch) <= set(LAUNCH_KEYS):
        raise InvalidArgumentError(f"launch is {launch!r:.80}, but must be a dict of some of {', '.join(LAUNCH_KEYS)}")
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
            filled.launch, filled.options = ctypes.pointer(launch_options(**launch)), ctypes.pointer(options)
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

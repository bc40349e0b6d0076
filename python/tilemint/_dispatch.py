"""The general path of an operation's call, which serves any framework and state, and words the errors.

The compiled module comes here whenever a call cannot take its short path; see src/python/short_path.hpp.
"""

import contextlib
import ctypes
import enum
import operator
import sys
import threading
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from . import _abi
from ._buffers import exporting_streams
from ._call import Call, recordings
from ._dtypes import name_of
from ._errors import InvalidArgumentError
from ._framework_memory import serve_this_thread
from ._frameworks import Tensor, framework_of
from ._held import held
from ._library import check, deferred, library, native
from ._option_types import check_argument
from ._streams import general_path, general_path_holders, this_thread

Kind = enum.IntEnum(
    "Kind",
    "INPUT OUTPUT FLAG NEGATED_FLAG COUNT POSITION INTEGER FLOAT FLOAT_POINTER CHOICE CODE EXTRAS SCRATCH",
    start=0,
)


class Slot(NamedTuple):
    """Where an argument goes, among the parameters and the options of the C function."""

    name: str
    kind: Kind
    offset: int
    size: int
    takes_none: bool
    choices: dict[str | None, int] | None


class _Mode(threading.local):
    shapes_only = False
    is_dry_run = False
    scratch_bytes: list[int] | None = None  # while it is a list, the next call is prepared instead, and adds to it


_mode = _Mode()


def has_shapes_only() -> bool:
    return _mode.shapes_only


@contextlib.contextmanager
def shapes_only() -> Iterator[None]:
    """Within it, this thread's operations make their results and queue nothing, so tensors need have no memory."""
    before, _mode.shapes_only = _mode.shapes_only, True
    try:
        with general_path():
            yield
    finally:
        _mode.shapes_only = before


def is_dry_run() -> bool:
    return _mode.is_dry_run


@contextlib.contextmanager
def preparing_only(collector: object) -> Iterator[None]:
    """Within it, each of this thread's operations only gives its problem line to that C callback."""
    if _mode.is_dry_run:
        raise InvalidArgumentError("this thread is in a dry run already")
    try:
        _mode.is_dry_run = True
        check(library.tilemint_problems_collect(collector, None))
        with general_path():
            yield
    finally:
        _mode.is_dry_run = False
        library.tilemint_problems_collect(_abi.LineCallback(), None)


def prepared(function: Callable[..., object], *arguments: object, **options: object) -> int:
    """Compiles and loads what that call needs, and gives its bytes of scratch."""
    sizes = _mode.scratch_bytes = list[int]()
    try:
        with general_path():
            function(*arguments, **options)
    finally:
        _mode.scratch_bytes = None
    return sizes[0]


def check_out_dtype(call: str, out: Tensor, dtype: object) -> None:
    if out.dtype != dtype and name_of(out.dtype) != name_of(dtype):
        raise InvalidArgumentError(f"{call}: out is {out.dtype}, but out_dtype is {dtype}")


def _general_new(like: Tensor, name: str, shape: Sequence[int] | None, dtype: object) -> Tensor:
    framework = framework_of(like)
    if not _mode.shapes_only:
        framework.first_device(like, name)
        if any(block.stream._is_foreign_branch for block in this_thread.blocks):
            raise InvalidArgumentError(
                "in run_if or run_while within another library's capture, the graph would not keep a new result "
                "alive; make it before the branch, and pass it as in out="
            )
    return framework.empty(like, tuple(like.shape if shape is None else shape), dtype)


native.configure(
    library._handle,
    types.SimpleNamespace(
        must_be_empty=(general_path_holders, recordings, held, deferred),
        exporting_streams=exporting_streams,
        deferred=deferred,
        check=check,
        serve_this_thread=serve_this_thread,
        general_new=_general_new,
    ),
)
new = native.new


class Operation:
    """`parameters` counts the C function's before its options, and `run` takes a value for each slot."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        c_name: str,
        parameters: int,
        option_bytes: int,
        slots: list[Slot],
        is_differentiable: bool = False,
    ) -> None:
        self._function, self._name, self._slots = function, name, slots
        self._is_differentiable = is_differentiable
        names = f"tilemint_{c_name}", f"tilemint_{c_name}_prepare"
        self.run, self._invoke = native.bind(*names, parameters, option_bytes, slots, self._run)

    def _number(self, slot: Slot, value: Any) -> object:
        """Exactly of the type that the compiled module takes."""
        check_argument(self._function, slot.name, value)
        if slot.kind in (Kind.FLAG, Kind.NEGATED_FLAG):
            return bool(value)
        if value is None:
            return None
        if slot.kind is Kind.INTEGER:
            return max(min(operator.index(value), 2**63 - 1), -(2**63))
        if slot.kind in (Kind.COUNT, Kind.POSITION):
            if value < (least := int(slot.kind is Kind.COUNT)):
                raise InvalidArgumentError(
                    f"{self._name}: {slot.name} is {value}, but must be at least {least}, or None"
                )
            return min(operator.index(value), 2**62)
        try:
            return str(value) if slot.kind is Kind.CHOICE else float(value)
        except OverflowError:
            raise InvalidArgumentError(f"{self._name}: {slot.name} is too large for a float") from None

    def _first_tensor(self, values: Sequence[Any]) -> tuple[Tensor, str]:
        """It gives the call its device and its stream."""
        names: Sequence[str] = ()
        for slot, value in zip(self._slots, values, strict=True):
            if slot.kind is Kind.CODE:
                names = value._names
            elif slot.kind is not Kind.EXTRAS:
                return value, slot.name
            elif tensors := [pair for pair in zip(value, names, strict=True) if hasattr(pair[0], "__dlpack__")]:
                return tensors[0]
        raise AssertionError(f"{self._name} has no tensor")

    def _run(self, made: int, *values: Any) -> Any:
        """Gives None, unless autograd has made other results than the values have."""
        if (torch := sys.modules.get("torch")) is not None and torch.compiler.is_dynamo_compiling():
            return torch.compiler.disable(self._run)(made, *values)  # Dynamo can fail on the code below
        if _mode.shapes_only:
            for bit, (slot, value) in enumerate(zip(self._slots, values, strict=True)):
                if slot.kind is Kind.CHOICE:
                    self._number(slot, value)
                elif slot.kind is Kind.OUTPUT and value is not None and not made >> bit & 1:
                    framework_of(value).rewritten([value])
            return None
        sizes, _mode.scratch_bytes = _mode.scratch_bytes, None
        call = Call(*self._first_tensor(values))
        call.made += [id(value) for bit, value in enumerate(values) if made >> bit & 1]
        passed, names = list(values), []
        for position, (slot, value) in enumerate(zip(self._slots, values, strict=True)):
            if (value is None and slot.takes_none) or (type(value) is bool and slot.kind is Kind.FLAG):
                continue
            if slot.kind is Kind.SCRATCH:
                passed[position] = call.contiguous(value, slot.name, True)
            elif slot.kind in (Kind.INPUT, Kind.OUTPUT):
                passed[position] = call.tensor(value, slot.name, slot.kind is Kind.OUTPUT)
            elif slot.kind is Kind.CODE:
                names = value._names
            elif slot.kind is Kind.EXTRAS:
                passed[position] = tuple(map(call.number_or_tensor, value, names))
            else:
                passed[position] = self._number(slot, value)
        if sizes is not None or _mode.is_dry_run:
            status, size = self._invoke(call.stream.value, True, *passed)
            check(status)
            if sizes is not None:
                sizes.append(size)
            return None
        why = ""
        if self._is_differentiable and call.autograd and call.autograd.is_recorded(call.torch_tensors):
            recorded, why = self._record(call, values, passed)
            if recorded is not None:
                return recorded

        def queue(stream: ctypes.c_void_p) -> int:
            return self._invoke(stream.value, False, *passed)[0]

        call.run(queue, name=f"tilemint.{self._name}", why=why)
        return None

    def _record(self, call: Call, values: Sequence[Any], passed: Sequence[Any]) -> tuple[Any, str]:
        named = {}
        for slot, value, checked in zip(self._slots, values, passed, strict=True):
            if slot.kind is Kind.OUTPUT and value is not None and id(value) not in call.made:
                return None, f"where it is given its {slot.name}"
            named[slot.name] = value if slot.kind in (Kind.INPUT, Kind.OUTPUT) else checked
        assert call.autograd is not None
        found: tuple[Any, str] = call.autograd.record_direct_call(self._name, call.torch_tensors, named)
        return found

"""Work that is recorded once and launched as a whole. See docs/graphs.md."""

import contextlib
import ctypes
import threading
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from . import _abi
from ._call import Call, Recording, recordings, recordings_of
from ._errors import InvalidArgumentError
from ._frameworks import Framework, Tensor, framework_of
from ._held import hold, release_finished
from ._library import check, create, decode, defer, expect, library, read, whole
from ._streams import AnyStream, Event, Stream, as_stream, current_stream, device_or_current, is_implicit, this_thread

_KINDS = dict(enumerate(("other", "kernel", "copy", "fill", "allocate", "free", "conditional")))
_ONCE, _LOOP = range(2)


@dataclass(frozen=True)
class Node:
    """A copy of what one node does. Members that its kind does not have are zero or empty."""

    kind: str
    after: tuple[int, ...]
    name: str
    grid: tuple[int, ...]
    block: tuple[int, ...]
    cluster: int
    shared_bytes: int
    parameters: tuple[bytes, ...] = field(repr=False)
    to: int
    source: int
    nbytes: int
    value: int


def _read_node(raw: _abi.Node) -> Node:
    count = raw.parameter_count
    return Node(
        kind=_KINDS.get(raw.kind, "other"),
        after=tuple(raw.after[: raw.after_count]),
        name=decode(raw.name),
        grid=tuple(raw.grid),
        block=tuple(raw.block),
        cluster=raw.cluster,
        shared_bytes=raw.shared_bytes,
        parameters=tuple(map(ctypes.string_at, raw.parameters[:count], raw.parameter_bytes[:count])),
        to=raw.to or 0,
        source=raw.from_ or 0,
        nbytes=raw.bytes,
        value=raw.value,
    )


class Graph:
    """What capture() records. It keeps alive the tensors that the captured calls used and made."""

    _handle: ctypes.c_void_p | None = None
    _kept: list[object]
    _written: Mapping[Framework, list[Tensor]] = {}
    device: int

    def __init__(self) -> None:
        raise TypeError("a graph comes from `with tilemint.capture() as graph`, or from Graph.borrow")

    @classmethod
    def borrow(cls, handle: int, device: int | None = None, *, owner: object = None) -> "Graph":
        """Wraps a CUgraph or cudaGraph_t that stays the caller's. It and its executables keep `owner` alive."""
        graph = cls.__new__(cls)
        graph.device, graph._kept = device_or_current(device), [owner]
        make, destroy = library.tilemint_graph_borrow, library.tilemint_graph_destroy
        graph._handle = create(graph, make, destroy, graph.device, whole(handle, "the graph's handle"))
        return graph

    def _finished(self) -> ctypes.c_void_p:
        if self._handle is None:
            raise InvalidArgumentError("the graph can be used only once its capture has ended without an error")
        return self._handle

    @property
    def handle(self) -> int:
        """The CUgraph or cudaGraph_t."""
        return read(ctypes.c_void_p, library.tilemint_graph_get_cuda, self._finished())

    def nodes(self) -> list[Node]:
        """Those in the body of a conditional node are not listed."""
        nodes: list[Node] = []

        def collect(raw: "ctypes._Pointer[_abi.Node]", _: object) -> None:
            try:
                nodes.append(_read_node(raw.contents))
            except BaseException as error:
                defer(error)

        check(library.tilemint_graph_each_node(self._finished(), _abi.NodeCallback(collect), None))
        return nodes

    def instantiate(self) -> "Executable":
        return Executable(self)


class _Launches:
    """Keeps a graph's tensors from being freed while a launch uses them."""

    def __init__(self, graph: Graph) -> None:
        self.written, self._event = graph._written, Event(graph.device)
        weakref.finalize(self, self._outlast, graph._kept, self._event).atexit = False

    def note(self, stream: Stream) -> None:
        """The driver orders the launches of one executable, so the last stands for all."""
        if not stream.is_capturing():
            self._event.record(stream)

    @staticmethod
    def _outlast(kept: list[object], event: Event) -> None:
        if not event.is_done():
            hold(kept, event.is_done)


class Executable:
    """A graph's runnable form. It keeps the graph's tensors alive, and does not need the graph."""

    def __init__(self, graph: Graph) -> None:
        expect(graph, Graph, "the graph")
        make, destroy = library.tilemint_graph_instantiate, library.tilemint_executable_destroy
        self._handle = create(self, make, destroy, graph._finished())
        self.device, self._launches = graph.device, _Launches(graph)

    def launch(self, stream: AnyStream | None = None) -> None:
        """Queues it. With no stream here and no `with stream:` around, it also waits for the work."""
        on = current_stream(self.device) if stream is None else as_stream(stream, self.device)
        check(library.tilemint_executable_launch(self._handle, on._handle))
        for framework, tensors in self._launches.written.items():
            framework.rewritten(tensors)
        if stream is None and is_implicit(on):
            on.synchronize()
        else:
            self._launches.note(on)
            release_finished()

    def update(self, graph: Graph) -> None:
        """Takes the tensors, sizes and kernels of a graph with the same nodes and edges, or raises and stays as is."""
        expect(graph, Graph, "the graph")
        check(library.tilemint_executable_update(self._handle, graph._finished()))
        self._launches = _Launches(graph)


@contextlib.contextmanager
def capture(stream: AnyStream | None = None) -> Iterator[Graph]:
    """Makes a stream current, and records its work without running it. The graph is complete once the block ends.

    The default is the stream of the `with stream:` around it, or else a new one.
    """
    if stream is None:
        stream = current_stream() if this_thread.blocks else Stream()
    stream = Stream.borrow(stream)
    graph, handle = Graph.__new__(Graph), ctypes.c_void_p()
    recording = Recording(threading.get_ident(), stream.handle, [stream], [], contextlib.ExitStack())
    graph.device = stream.device
    with stream, contextlib.ExitStack() as undo:
        undo.callback(library.tilemint_capture_destroy, handle)
        check(library.tilemint_capture_begin(stream._handle, ctypes.byref(handle)))
        recordings.append(recording)
        undo.callback(recordings.remove, recording)
        with recording.branches:
            yield graph
        graph._handle = create(graph, library.tilemint_capture_finish, library.tilemint_graph_destroy, handle)
        written: dict[Framework, list[Tensor]] = {}
        for tensor in recording.written:
            written.setdefault(framework_of(tensor), []).append(tensor)
        graph._kept, graph._written = recording.kept, written


@contextlib.contextmanager
def _conditional(kind: int, flag: Tensor) -> Iterator[Stream]:
    call, handle, inner = Call(flag, "the flag"), ctypes.c_void_p(), ctypes.c_void_p()
    with contextlib.ExitStack() as undo:
        undo.callback(library.tilemint_conditional_destroy, handle)
        results = ctypes.byref(handle), ctypes.byref(inner)
        call.run(
            library.tilemint_conditional_begin,
            kind,
            call.tensor(flag, "the flag").address,
            *results,
            name="a conditional node",
        )
        body = Stream.__new__(Stream)._adopt(inner, call.device)
        around = recordings_of(call.cuda_stream)
        body._is_foreign_branch = not around
        for recording in around:
            recording.kept.append(body)  # PyTorch and CuPy file their memory under the stream that it was made on
            recording.branches.push(undo)
        yield undo.enter_context(body)
        check(library.tilemint_conditional_finish(handle))


def run_if(flag: Tensor) -> "contextlib.AbstractContextManager[Stream]":
    """In a capture, records the block's work so that it runs only if the flag, one bool or integer, is not zero."""
    return _conditional(_ONCE, flag)


def run_while(flag: Tensor) -> "contextlib.AbstractContextManager[Stream]":
    """Likewise, so that it repeats while the flag is not zero. The block must clear the flag in the end."""
    return _conditional(_LOOP, flag)

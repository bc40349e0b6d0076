"""Captures, executables and conditional nodes. Kernels do not run here, so copies and fills show the effects."""

import struct
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import tilemint
from mock_driver import (
    LegacyTensor,
    counts,
    foreign_capture,
    import_cupy,
    last_launch,
    memory_of,
    refused,
    waits_on_host,
)
from support import ROOT
from tilemint import Buffer, Graph, Partition, Stream, capture, copy, fill, run_if, run_while

pytestmark = pytest.mark.mock_driver


def number(value):
    buffer = Buffer(1, "i32")
    fill(buffer, value)
    return buffer


def value_of(buffer):
    return memory_of(buffer)[0]


def graph_that_fills(buffer, value):
    with capture() as graph:
        fill(buffer, value)
    return graph


def test_the_example_of_the_reference_runs():
    example = (ROOT / "docs/python-resources.md").read_text(encoding="utf-8").split("```")[1].removeprefix("python")
    namespace = {"tilemint": tilemint}
    exec(example, namespace)
    assert (counts().launches, last_launch().stream) == (1, namespace["stream"].handle)


def test_captured_work_runs_at_each_launch_and_not_before():
    x, host = number(0), bytearray(4)
    with capture() as graph:
        assert tilemint.current_stream().is_capturing()
        copy(x, host)
        tilemint.softmax(Buffer((4, 64), "f32"))
    executable = graph.instantiate()
    assert counts().launches == 0
    for launches, stream in enumerate((None, Stream(), 0), 1):
        host[0] = launches
        executable.launch(stream)
        assert (value_of(x), counts().launches) == (launches, launches)
    assert waits_on_host(executable.launch)
    assert not waits_on_host(lambda: executable.launch(0))
    with Stream():
        assert not waits_on_host(executable.launch)


def test_nodes_show_a_fork_and_a_join_with_their_parameters():
    x, y, main, side = number(0), number(0), Stream(), Stream()
    kernel = tilemint.Template('extern "C" __global__ void own(int* x, int n) {}').instantiate("own")
    with capture(main) as graph:
        fill(x, 5)
        side.wait(main)
        with side:
            copy(y, x)
        kernel(x, 9, grid=(2, 3), block=32, shared_bytes=16)
        main.wait(side)
        fill(y, 6)
    filling, copying, launch, _ = nodes = graph.nodes()
    assert [node.kind for node in nodes] == ["fill", "copy", "kernel", "fill"]
    assert [sorted(node.after) for node in nodes] == [[], [0], [0], [1, 2]]
    assert (filling.to, filling.value, filling.nbytes) == (x.address, 5, 4)
    assert (copying.to, copying.source, copying.nbytes) == (y.address, x.address, 4)
    assert (launch.name, launch.grid, launch.block, launch.shared_bytes) == ("own", (2, 3, 1), (32, 1, 1), 16)
    assert launch.parameters == (struct.pack("P", x.address), struct.pack("i", 9))


def test_a_graph_and_its_executables_keep_what_calls_used_and_made_on_any_branch():
    main, side, apart = Stream(), Stream(), Stream()
    tensors = [Buffer((4, 64), "f32"), LegacyTensor(4), number(1), number(0), number(0), number(0)]

    def on_another_thread():
        with main:
            fill(tensors[4], 0)

    with capture(main) as graph:
        tensors.append(tilemint.softmax(tensors[0]))
        side.wait(main)
        with side:
            fill(tensors[1], 0)
        main.wait(side)
        with run_if(tensors[2]):
            fill(tensors[3], 0)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(on_another_thread).result()
        with apart:
            fill(tensors[5], 0)
    alive = [weakref.ref(tensor) for tensor in tensors]
    tensors.clear()
    executable = graph.instantiate()
    del graph
    assert [tensor() is not None for tensor in alive] == [True] * 5 + [False, True]
    executable.launch()
    del executable
    assert not any(tensor() for tensor in alive)
    assert tilemint.MemoryPool.of_library().usage().used_bytes == 0


def test_an_update_takes_the_new_tensors_and_a_failed_one_changes_nothing():
    first, second = number(0), number(0)
    executable = graph_that_fills(first, 1).instantiate()
    first = weakref.ref(first)
    with capture() as empty:
        pass
    with refused("other nodes or edges"):
        executable.update(empty)
    executable.launch()
    assert value_of(first()) == 1
    executable.update(graph_that_fills(second, 2))
    second = weakref.ref(second)
    executable.launch()
    assert (first(), value_of(second())) == (None, 2)


def test_a_branch_runs_by_its_flag_and_a_loop_until_its_flag_is_cleared():
    asked, flag, later, last = number(0), number(1), number(1), number(1)
    x = Buffer((4, 64), "f32")
    with capture(Stream(Partition.split(0, 16)[0])) as graph, run_if(asked) as body:
        assert (tilemint.current_stream(), body.sm_count) == (body, 16)
        with run_while(flag):
            tilemint.softmax(x)
            copy(flag, later)
            copy(later, last)
            fill(last, 0)
    assert [node.kind for node in graph.nodes()] == ["kernel", "conditional"]
    executable = graph.instantiate()
    executable.launch()
    assert (value_of(flag), counts().launches) == (1, 1)
    fill(asked, 1)
    executable.launch()
    rounds = 3  # each has the softmax, and the kernel that reads the flag
    assert (value_of(flag), counts().launches) == (0, 1 + 2 + 2 * rounds)


def test_a_foreign_capture_is_joined_without_waiting_and_its_branches_need_out():
    cupy, stream = import_cupy(), Stream()
    x, other, flag, result = cupy.empty((4, 64)), LegacyTensor(1, "i32"), number(1), number(0)
    with cupy.cuda.Stream.from_external(stream), foreign_capture(stream) as handle:
        fill(other, 7)
        with run_if(flag):
            with refused("within another library's capture.*out="):
                tilemint.softmax(x)
            tilemint.softmax(x, out=x)
            copy(result, other)
    graph = Graph.borrow(handle.value, owner=x)
    assert (graph.handle, [node.kind for node in graph.nodes()]) == (handle.value, ["fill", "kernel", "conditional"])
    executable, x = graph.instantiate(), weakref.ref(x)
    del graph
    executable.launch()
    assert (value_of(result), x() is not None) == (7, True)


def test_an_exception_ends_the_capture_and_leaves_the_stream_usable():
    stream, x = Stream(), number(1)
    with pytest.raises(KeyError), capture(stream) as graph, run_while(x):
        fill(x, 2)
        raise KeyError
    assert (stream.is_capturing(), counts().graphs, tilemint.current_stream().handle) == (False, 0, 0)
    with refused("once its capture has ended without an error"):
        graph.instantiate()
    with stream:
        fill(x, 3)
    assert value_of(x) == 3


def test_misuse_is_refused_with_its_cause():
    stream, side, x = Stream(), Stream(), number(0)
    with refused("legacy default stream cannot be captured"), capture(0):
        pass
    with refused("being captured already"), capture(stream), capture():
        pass
    with refused("once its capture has ended"), capture() as graph:
        graph.nodes()
    with refused("not joined"), capture(stream):
        side.wait(stream)
        with side:
            fill(x, 1)
    with capture(stream), refused("cannot wait for a stream that is being captured"):
        stream.synchronize()
    with refused("needs a stream that is being captured"), stream, run_if(x):
        pass
    with refused("must be one bool or integer"), capture(), run_while(Buffer(2, "f32")):
        pass
    with refused("the flag is a bool"), capture(), run_if(True):
        pass
    with refused("cannot be launched on a stream of device 1"):
        graph_that_fills(x, 1).instantiate().launch(Stream(1))
    with refused("must be a tilemint.Graph"):
        tilemint.Executable(x)
    with refused("the graph is null"):
        Graph.borrow(0)

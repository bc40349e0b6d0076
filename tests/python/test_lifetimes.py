"""Resources over many rounds, on many threads, and at exit."""

import gc
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tilemint
from mock_driver import counts, import_cupy, last_launch, memory_of
from support import MOCK_DRIVER, python
from tilemint import Buffer, Event, MemoryPool, Partition, PinnedBuffer, Stream

LIVE_HANDLES = """
import atexit
atexit.register(lambda: print(len(graph.nodes()), tilemint.Buffer(1).transposed(0, 0).nbytes))
import tilemint
stream = tilemint.Stream(tilemint.Partition.split(0, 8)[0]).__enter__()
event, pinned = tilemint.Event().record(), tilemint.PinnedBuffer(4)
flag = tilemint.Buffer(1, "i32", pool=tilemint.MemoryPool())
capsules = [flag.__dlpack__(), flag.__dlpack__(max_version=(1, 0))]
capsules.append(capsules)
tilemint.set_allocator(lambda nbytes, stream: tilemint.Buffer(nbytes))
with tilemint.capture() as graph:
    tilemint.copy(flag, pinned)
executable = graph.instantiate()
blocks = [tilemint.capture(), tilemint.run_while(flag)]
for block in blocks:
    block.__enter__()
"""

BUSY_THREADS = """
import threading, tilemint
x, started = tilemint.Buffer(1 << 20, "f32"), threading.Barrier(5)
tilemint.set_allocator(lambda nbytes, stream: tilemint.Buffer(nbytes))
def work():
    with tilemint.Stream():
        tilemint.scan(x, out=x)
        started.wait()
        while True:
            tilemint.scan(x, out=x)
for _ in range(4):
    threading.Thread(target=work, daemon=True).start()
started.wait()
"""


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.mock_driver
def test_ten_thousand_rounds_of_each_resource_leave_memory_flat():
    cupy = import_cupy()
    x = cupy.empty(1 << 20)
    tilemint.set_allocator(lambda nbytes, _: Buffer(nbytes))

    def one_round():
        stream = Stream(Partition.split(0, 16)[0])
        with cupy.cuda.Stream.from_external(stream):
            tilemint.scan(x, out=x)
        x.streams.clear()
        with stream:
            flag = Buffer(1, "i32", pool=MemoryPool.like(MemoryPool()))
            flag.__dlpack__(), flag.__dlpack__(max_version=(1, 0))
            stream.wait(Event().record())
            with tilemint.capture() as graph, tilemint.run_while(flag):
                tilemint.copy_batch([(PinnedBuffer(4), flag), (Buffer(1), b"a")])
            graph.instantiate().update(graph)
            graph.nodes()

    def after(rounds):
        for _ in range(rounds):
            one_round()
        gc.collect()
        MemoryPool.of_library().trim()
        return counts().alive(), sys.getallocatedblocks(), resident_bytes()

    before, later = after(500), after(10_000)
    assert later[0] == before[0]
    assert later[1] - before[1] < 1000
    assert later[2] - before[2] < 256 << 10


@pytest.mark.mock_driver
def test_threads_capture_and_launch_at_once_on_both_devices():
    sys.setswitchinterval(1e-5)

    def work(number):
        with Stream(number % 2):
            x = Buffer(1, "i32")
            for value in range(number * 100, number * 100 + 50):
                with tilemint.capture() as graph:
                    tilemint.fill(x, value)
                    x.__dlpack__(stream=-1)
                graph.instantiate().launch()
                assert memory_of(x)[0] == value
            tilemint.softmax(Buffer((4, 64), "f32"))

    with ThreadPoolExecutor(32) as pool:
        list(pool.map(work, range(32)))
    assert (counts().launches, counts().graphs, last_launch().stream != 0) == (32, 0, True)


def test_a_process_exits_cleanly_with_live_handles_and_open_blocks():
    result = python("-X", "dev", "-c", LIVE_HANDLES, **MOCK_DRIVER)
    assert (result.stdout, result.stderr) == ("1 1\n", "")


def test_a_process_exits_cleanly_while_daemon_threads_use_an_allocator():
    for _ in range(5):
        assert python("-c", BUSY_THREADS, **MOCK_DRIVER).stderr == ""

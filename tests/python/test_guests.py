"""Memory that a call uses on another stream than its own: its free and its later uses follow the call."""

import gc
import weakref

import numpy as np
import pytest

import tilemint
from mock_driver import LegacyTensor, counts, import_cupy, waits_on_host
from test_dlpack import OnHost
from tilemint import Buffer, Event, PinnedBuffer, Stream

LONG = 200_000_000  # cycles, so that work which is not ordered after them comes first


@pytest.fixture
def gpu(monkeypatch):
    """Notes which stream waits for which, and keeps every event pending while `is_busy`."""

    class Gpu:
        is_busy = True
        waits = []  # noqa: RUF012

    def note_record(event, stream):
        event.recorded_on = stream.handle
        return record(event, stream)

    def note_wait(stream, other):
        Gpu.waits.append((stream.handle, other.recorded_on if isinstance(other, Event) else other.handle))
        wait(stream, other)

    record, wait = Event.record, Stream.wait
    monkeypatch.setattr(Event, "record", note_record)
    monkeypatch.setattr(Event, "is_done", lambda _: not Gpu.is_busy)
    monkeypatch.setattr(Stream, "wait", note_wait)
    return Gpu


@pytest.mark.mock_driver
def test_a_buffers_free_follows_its_uses_in_a_block_or_on_a_frameworks_stream(gpu):
    cupy, side = import_cupy(), Stream()
    x = cupy.empty((4, 64))
    for block in (side, cupy.cuda.Stream.from_external(side)):
        for is_dropped_inside in (False, True):
            weight = Buffer(64, "f32").transposed(0, 0)
            with block:
                tilemint.rms_norm(x, weight, out=x)
                gpu.waits.clear()
                if is_dropped_inside:
                    weight = None
            weight = None
            assert (gpu.waits, counts().allocations) == ([(0, side.handle)], 1)


@pytest.mark.mock_driver
def test_a_buffers_free_waits_for_the_end_of_a_capture_that_hides_its_use(gpu):
    buffer = Buffer(4)
    with Stream():
        tilemint.fill(buffer, 1)
        with tilemint.capture():
            del buffer
        assert counts().allocations == 1
    gpu.is_busy = False
    tilemint.current_stream().synchronize()
    assert counts().allocations == 0


@pytest.mark.mock_driver
def test_outside_a_block_a_read_follows_a_write_on_another_stream_but_not_a_read(gpu):
    cupy, first, second = import_cupy(), Stream(), Stream()
    x, buffer = cupy.empty((4, 64)), Buffer((4, 64), "f32")
    for stream, out, waits_for_first in [
        (first, x, False),
        (second, x, False),
        (first, buffer, None),
        (second, x, True),
    ]:
        gpu.waits.clear()
        with cupy.cuda.Stream.from_external(stream):
            tilemint.map("a + b", a=x, b=buffer, out=out)
        if waits_for_first is None:
            assert (first.handle, second.handle) in gpu.waits
        else:
            assert ((second.handle, first.handle) in gpu.waits) == waits_for_first


@pytest.mark.mock_driver
def test_a_buffer_that_outlives_many_streams_keeps_neither_them_nor_their_events():
    buffer, streams = Buffer(4), [Stream() for _ in range(50)]
    while streams:
        with streams.pop():
            tilemint.fill(buffer, 1)
    assert (counts().streams, counts().events <= 8) == (0, True)


@pytest.mark.mock_driver
def test_host_memory_unknown_tensors_and_a_graphs_tensors_last_until_the_work_is_done(gpu):
    def launch(tensor):
        with tilemint.capture() as graph:
            tilemint.copy(buffer, tensor)
        graph.instantiate().launch()

    buffer = Buffer(4)
    for make, use in [
        (lambda: np.frombuffer(PinnedBuffer(4).memory, np.uint8), lambda source: tilemint.copy(buffer, source)),
        (lambda: np.frombuffer(PinnedBuffer(4).memory, np.uint8), lambda to: tilemint.copy(to, buffer)),
        (lambda: np.zeros(4, np.uint8), lambda source: tilemint.copy(buffer, source, access="any_time")),
        (lambda: LegacyTensor(1), lambda source: tilemint.copy(buffer, source)),
        (lambda: LegacyTensor(1), launch),
    ]:
        gpu.is_busy, memory = True, make()
        alive = weakref.ref(memory)
        with Stream() as stream:
            use(memory)
            del memory
            gc.collect()
            assert alive() is not None
            gpu.is_busy = False
            stream.synchronize()
            assert alive() is None


@pytest.mark.mock_driver
def test_another_frameworks_stream_is_ordered_before_and_after_the_call(gpu, monkeypatch):
    cupy, theirs, ours = import_cupy(), Stream(), Stream()
    x, unknown = cupy.empty((4, 64)), LegacyTensor((4, 64))
    tilemint.softmax(x, out=x)
    assert waits_on_host(lambda: tilemint.softmax(x, out=unknown))
    with ours, cupy.cuda.Stream.from_external(theirs):
        monkeypatch.setattr(tilemint._call, "current_stream", lambda _: ours)  # as if PyTorch had chosen it
        gpu.waits.clear()
        tilemint.softmax(unknown, out=x)
    assert gpu.waits == [(ours.handle, theirs.handle), (theirs.handle, ours.handle)]


@pytest.mark.mock_driver
def test_an_exported_buffers_free_follows_its_consumer_and_the_calls_on_what_that_made(gpu):
    cupy, side, buffer = import_cupy(), Stream(), Buffer(8)
    with side:
        buffer.__dlpack__(stream=side.handle)
    array, streams = np.from_dlpack(OnHost(buffer, False)), counts().streams
    del buffer, side
    assert counts().streams == streams  # the free has yet to wait for it
    del array
    assert (counts().streams, counts().allocations) == (streams - 1, 0)

    view = cupy.empty((4, 64))
    view.data.mem, alive = "from DLPack", weakref.ref(view)
    with Stream():
        tilemint.softmax(view, out=view)
        del view
        assert alive() is not None


def reused(torch, size):
    """Takes what was just freed, from the library and from PyTorch, and spoils it."""
    for buffer in [Buffer(size, "f32") for _ in range(4)]:
        tilemint.fill(buffer, -1.0)
    for tensor in [torch.empty(size, pin_memory=True) for _ in range(4)]:
        tensor.fill_(-1.0)


@pytest.mark.gpu
@pytest.mark.parametrize("way", ["buffer", "exported before", "exported there", "pinned"])
@pytest.mark.parametrize("is_ours", [False, True])
def test_memory_that_a_side_stream_reads_is_not_reused_before_it(torch, way, is_ours):
    size, theirs = 1 << 20, torch.cuda.Stream()
    ones, side = torch.ones(size, device="cuda"), Stream() if is_ours else torch.cuda.stream(theirs)
    tilemint.map("a + b", a=ones, b=ones)
    for _ in range(5):
        source, out = Buffer(size, "f32"), torch.empty_like(ones)
        tilemint.fill(source, 2.0)
        if way in ("pinned", "exported before"):
            source = torch.full((size,), 3.0).pin_memory() if way == "pinned" else torch.from_dlpack(source)
        torch.cuda.synchronize()
        with side:
            torch.cuda._sleep(LONG)
            if way == "pinned":
                tilemint.copy(out, source)
            elif way == "exported there":
                torch.add(ones, torch.from_dlpack(source), out=out)
            else:
                tilemint.map("a + b", a=ones, b=source, out=out)
        del source
        reused(torch, size)
        torch.cuda.synchronize()
        assert out.eq(3).all()


@pytest.mark.gpu
def test_a_cupy_array_on_pytorchs_side_stream_is_read_before_its_reuse_and_written_before_its_read(torch, cupy):
    ones, source, out = torch.ones(1 << 20, device="cuda"), cupy.full(1 << 20, 2, "f4"), cupy.zeros(1 << 20, "f4")
    tilemint.map("a + b", a=ones, b=ones)
    cupy.cuda.Device().synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(LONG)
        tilemint.map("a + b", a=ones, b=source, out=out)
    del source
    cupy.full(1 << 20, -1, "f4")
    assert (out.get() == 3).all()

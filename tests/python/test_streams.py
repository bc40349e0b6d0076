"""Devices, partitions, streams and events, and which stream a call runs on."""

import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import tilemint
from mock_driver import LegacyTensor, counts, import_cupy, last_launch, refused, waits_on_device, waits_on_host
from tilemint import Buffer, Event, Partition, Stream

pytestmark = pytest.mark.mock_driver


class Foreign:
    def __init__(self, stream, **members):
        self.stream = stream
        vars(self).update(members)

    def __cuda_stream__(self):
        return self.stream.__cuda_stream__()


def stream_of_a_call(x):
    tilemint.softmax(x, out=x)
    return last_launch().stream


def test_devices_and_capabilities_describe_themselves():
    info = tilemint.device_info(1)
    assert (info.name, info.capability, info.sm_count) == ("Stand-in 1", 90, Stream(1).sm_count)
    hopper, ampere = tilemint.device_traits(90), tilemint.device_traits(80)
    assert (hopper.threads_per_sm, hopper.shared_bytes_per_block, hopper.cluster_blocks) == (2048, 227 << 10, 8)
    assert hopper.has_wgmma is hopper.has_fp8_products is True
    assert ampere.has_tma is False


def test_a_stream_has_the_multiprocessors_of_its_partition_and_an_equal_split_makes_none():
    part, rest = Partition.split(1, 10)
    assert (part.device, part.sm_count, rest.sm_count) == (1, 16, tilemint.device_info(1).sm_count - 16)
    assert [half.sm_count for half in Partition.split(part, 8)] == [8, 8]
    stream = Stream(part)
    del part, rest
    assert (stream.device, stream.sm_count, Stream.borrow(stream.handle, 1).sm_count) == (1, 16, 16)
    assert (Partition.split(1, 16)[0].sm_count, counts().partitions) == (16, 4)


def test_a_borrowed_stream_keeps_its_object_alive_and_finds_its_device():
    stream = Stream(1)
    assert stream.__cuda_stream__() == (0, stream.handle)
    for where in ({"device_index": 1}, {"device_id": 1}, {"device": types.SimpleNamespace(device_id=1)}):
        borrowed = Stream.borrow(Foreign(stream, **where))
        assert (borrowed.device, borrowed.handle) == (1, stream.handle)
    alive = weakref.ref(stream)
    del stream
    assert alive() is not None
    del borrowed
    assert alive() is None
    assert Stream.borrow(0).handle == Stream.borrow(1).handle == 0


def test_events_order_and_time_streams():
    first, second = Stream(), Stream()
    start = Event().record(first)
    with first:
        end = Event().record()
    end.synchronize()
    assert end.is_done()
    assert end.milliseconds_since(start) > 0
    for other in (end, first, first.handle, Foreign(first)):
        assert waits_on_device(lambda other=other: second.wait(other))


def test_blocks_nest_by_device_and_thread_and_end_with_an_exception():
    x, outer, inner, elsewhere = Buffer((4, 64), "f32"), Stream(0), Stream(0), Stream(1)
    with outer:
        with pytest.raises(KeyError), inner:
            assert stream_of_a_call(x) == inner.handle
            raise KeyError
        with elsewhere:
            assert stream_of_a_call(x) == outer.handle
            assert tilemint.current_stream() is elsewhere
            assert Buffer(1).device == Event().device == 1
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(stream_of_a_call, x).result() == 0
    assert stream_of_a_call(x) == 0


def test_a_call_waits_only_where_the_caller_chose_no_stream():
    for x in (Buffer((4, 64), "f32"), LegacyTensor((4, 64))):
        stream_of_a_call(x)
        assert waits_on_host(lambda x=x: stream_of_a_call(x))
        with Stream():
            assert not waits_on_host(lambda x=x: stream_of_a_call(x))
    with Stream() as stream:
        y = tilemint.softmax(x.buffer)
    assert y.stream is stream
    assert waits_on_device(lambda: stream_of_a_call(y))


def test_a_block_sets_the_frameworks_stream_and_the_last_choice_wins():
    cupy, ours, theirs = import_cupy(), Stream(), Stream()
    x, buffer = cupy.empty((4, 64)), Buffer((4, 64), "f32")
    with ours:
        assert tilemint.softmax(x).made_on == last_launch().stream == ours.handle
        with cupy.cuda.Stream.from_external(theirs):
            assert stream_of_a_call(x) == stream_of_a_call(buffer) == theirs.handle
    assert stream_of_a_call(x) == cupy.cuda.get_current_stream(0).ptr == 0
    assert not waits_on_host(lambda: stream_of_a_call(x))


def test_a_framework_that_missed_the_start_of_a_block_is_refused():
    with Stream(), refused("import cupy before `with stream:`"):
        stream_of_a_call(import_cupy().empty((4, 64)))


def test_plans_follow_a_frameworks_stream_whose_handle_comes_back_on_another_partition():
    cupy = import_cupy()
    a, b, out = (cupy.empty(shape, "bf16") for shape in ((4096, 64), (64, 4096), (4096, 4096)))
    seen = {}
    for sm_count in (16, 32, 48) * 8:
        stream = Stream(Partition.split(0, sm_count)[0])
        with cupy.cuda.Stream.from_external(stream):
            tilemint.gemm(a, b, out=out)
        assert last_launch().grid[0] == sm_count
        seen.setdefault(stream.handle, set()).add(sm_count)
        del stream
    assert any(len(sizes) > 1 for sizes in seen.values()), "no handle was used again"


def test_prepare_and_tune_follow_the_current_stream():
    line = "gemm m=64 n=64 k=16384 dtype=bf16"
    whole, stream = tilemint.prepare(line), Stream(Partition.split(1, 8)[0])
    with stream:
        assert tilemint.prepare(line) < whole == tilemint.prepare(line, 0)
        tilemint.tune("softmax rows=4 cols=64 dtype=f32", seconds=0.01)
    assert (last_launch().device, last_launch().stream) == (1, stream.handle)


def test_bad_input_is_refused_with_its_cause():
    for call, cause in [
        (lambda: Stream(2), "device 2"),
        (lambda: Stream(2**32), "the device is 4294967296"),
        (lambda: Stream("cuda"), "the device is 'cuda'"),
        (lambda: Stream.borrow(-1), "handle is -1"),
        (lambda: Stream.borrow("default"), "is a str"),
        (lambda: Stream.borrow(types.SimpleNamespace(__cuda_stream__=lambda: (1, 0))), r"gave \(1, 0\)"),
        (lambda: Stream.borrow(Stream(1), 0), "of device 1, not of device 0"),
        (lambda: Stream().wait(None), "is a NoneType"),
        (lambda: Event().milliseconds_since(3), "must be a tilemint.Event"),
        (lambda: Partition.split(0, 1000), "1000"),
        (lambda: Partition.split(0, 8.5), "sm_count is 8.5"),
        (lambda: tilemint.device_traits(12), "1.2|12"),
    ]:
        with refused(cause):
            call()

"""Pools, buffers, pinned memory, copies, fills and the allocator."""

import itertools
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilemint
from mock_driver import LegacyTensor, counts, import_cupy, last_copy, last_launch, memory_of, refused, waits_on_host
from tilemint import Buffer, MemoryPool, PinnedBuffer, PoolProperties, PoolUsage, Stream

pytestmark = pytest.mark.mock_driver


def scan_with_scratch(make=Buffer):
    x = make((1 << 20,), "float32")
    return lambda: tilemint.scan(x, out=x)


def test_a_pool_tells_its_properties_and_another_is_made_like_it():
    pool = MemoryPool(1, release_threshold=0, max_bytes=4 << 20, reuse_when_done=False)
    assert pool.properties() == PoolProperties(0, 4 << 20, True, False, True)
    pool.set_release_threshold(123)
    for other in (MemoryPool.like(pool), MemoryPool.borrow(pool.handle, 1)):
        assert (other.device, other.properties()) == (1, PoolProperties(123, 4 << 20, True, False, True))
    assert MemoryPool.like(pool).handle != pool.handle
    assert MemoryPool().properties() == MemoryPool.of_library().properties()


def test_usage_follows_buffers_and_a_full_pool_recovers():
    pool = MemoryPool(1, max_bytes=2 << 20)
    buffer = Buffer(2 << 20, pool=pool)
    with pytest.raises(tilemint.OutOfMemoryError):
        Buffer(1, pool=pool)
    assert (buffer.device, pool.usage().used_bytes) == (1, 2 << 20)
    del buffer
    pool.trim(100)
    assert pool.usage() == PoolUsage(0, 100, 2 << 20, 2 << 20)
    assert Buffer(1, pool=pool).address != 0
    for shape in (1 << 50, (1 << 40, 1 << 40)):
        with pytest.raises(tilemint.OutOfMemoryError):
            Buffer(shape)


def test_a_buffer_takes_any_spelling_of_its_type_and_its_views_keep_it_alive():
    assert {Buffer(1, dtype).dtype for dtype in ("f16", "half", np.float16, np.dtype("float16"))} == {"float16"}
    assert (Buffer((), bool).nbytes, Buffer((3, 0)).address) == (1, 0)
    view = Buffer((2, 3, 4), "i32").transposed().transposed(0, 1)
    assert (view.shape, view.strides, view.nbytes, counts().allocations) == ((4, 2, 3), (1, 12, 4), 96, 1)
    del view
    assert counts().allocations == 0


def test_operations_take_buffers_and_make_their_results_as_buffers():
    x, q = Buffer((8, 64), "bf16", device=1), Buffer((1, 2, 8, 64), "bf16", device=1)
    row, weights = Buffer(64, "bf16", device=1), Buffer((2, 64, 64), "bf16", device=1)
    for results, expected in [
        ([tilemint.gemm(x, x.transposed(), out_dtype=np.float32)], [((8, 8), "float32")]),
        ([tilemint.grouped_gemm(x, weights, Buffer(3, "i32", device=1))], [((8, 64), "bfloat16")]),
        (tilemint.attention(q, q, q, return_lse=True), [(q.shape, "bfloat16"), ((1, 2, 8), "float32")]),
        (tilemint.quantize(x, "row"), [((8, 64), "float8_e4m3fn"), ((8, 1), "float32")]),
        (tilemint.rms_norm(x, row, residual=x), [((8, 64), "bfloat16")] * 2),
        (tilemint.top_k(x, 3), [((8, 3), "bfloat16"), ((8, 3), "int64")]),
        ([tilemint.reduce(x, "argmax"), tilemint.find_if(row, "x > 0")], [((8,), "int64"), ((), "int64")]),
        (
            [tilemint.map("a + b", a=row, b=x), tilemint.lower_bound(row, row)],
            [(x.shape, "bfloat16"), ((64,), "int64")],
        ),
        ([tilemint.softmax(x, out=x, out_dtype="bf16")], [((8, 64), "bfloat16")]),
    ]:
        assert [(result.shape, result.dtype) for result in results] == expected
        assert all(isinstance(result, Buffer) and result.device == 1 for result in results)
    tilemint.Template("template <class T> __global__ void own(T* x) {}").instantiate("own", T=x.dtype)(
        x, grid=7, block=1
    )
    assert (last_launch().device, last_launch().grid[0]) == (1, 7)


def test_pinned_memory_lasts_as_long_as_any_view_of_it():
    pinned = PinnedBuffer(16)
    values = np.frombuffer(pinned.memory, np.int32)
    values[:] = 7
    assert values.ctypes.data == pinned.address
    assert bytes(pinned if sys.version_info >= (3, 12) else pinned.memory) == values.tobytes()
    del pinned
    assert counts().allocations == 1
    del values
    assert counts().allocations == 0
    assert len(PinnedBuffer(0).memory) == 0


def test_bytes_travel_between_every_kind_of_memory():
    class OnHost:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    values, back = np.arange(6, dtype=np.float32), np.zeros(6, np.float32)
    stops = [values.tobytes(), Buffer(24), Buffer((2, 3), "f32", device=1), PinnedBuffer(24), LegacyTensor(6)]
    stops += [bytearray(24), Buffer(24), OnHost(back)]
    for source, to in itertools.pairwise(stops):
        tilemint.copy(to, source)
    np.testing.assert_array_equal(back, values)


def test_a_batch_has_no_limit_and_options_reach_the_driver():
    buffers = [Buffer(1) for _ in range(100)]
    with Stream():
        tilemint.copy_batch((buffer, bytes([i])) for i, buffer in enumerate(buffers))
        assert last_copy().startswith("cuMemcpyBatchAsync")
        assert [memory_of(buffer)[0] for buffer in buffers] == list(range(100))
        tilemint.copy(buffers[0], b"x", access="during_call", overlap_with_kernels=True)
        assert (last_copy(), memory_of(buffers[0])[0]) == ("cuMemcpyWithAttributesAsync", ord("x"))
        tilemint.copy_batch([])


def test_under_a_stream_a_copy_waits_only_for_pageable_memory():
    buffer, pinned = Buffer(4), PinnedBuffer(8)
    with Stream():
        assert waits_on_host(lambda: tilemint.copy_batch([(buffer, b"four")]))
        assert waits_on_host(lambda: tilemint.copy(bytearray(4), buffer, access="any_time"))
        assert not waits_on_host(lambda: tilemint.copy(buffer, b"four", access="during_call"))
        assert not waits_on_host(lambda: tilemint.copy(pinned.memory[4:], buffer))
        assert not waits_on_host(lambda: tilemint.copy(Buffer(4), buffer))


def test_fill_writes_a_number_in_the_tensors_type_or_a_pattern():
    for dtype, value in [("bool", True), ("i8", -3), ("f16", 0.1), ("u32", 2**32 - 1), ("i64", -(2**40)), ("f64", 0.1)]:
        buffer = Buffer(5, dtype)
        tilemint.fill(buffer, value)
        np.testing.assert_array_equal(memory_of(buffer), np.full(5, value, buffer.dtype))
    buffer, bits = Buffer(2, "bf16"), np.zeros(2, np.uint16)
    for value, expected in [
        (1 + 2**-8, 0x3F80),
        (1 + 3 * 2**-8, 0x3F82),
        (-np.inf, 0xFF80),
        (np.nan, 0x7FC0),
        (b"\1", 257),
    ]:
        tilemint.fill(buffer, value)
        tilemint.copy(bits, buffer)
        assert bits.tolist() == [expected] * 2


def test_bad_input_is_refused_with_its_cause():
    buffer = Buffer((2, 3), "i8")
    for call, cause in [
        (lambda: Buffer(-1), "an extent is -1"),
        (lambda: Buffer((2, 1.5)), "an extent is 1.5"),
        (lambda: Buffer((1,) * 9), "9 dimensions"),
        (lambda: Buffer(1, "complex64"), "the dtype is 'complex64'"),
        (lambda: Buffer(1, pool=3), "must be a tilemint.MemoryPool"),
        (lambda: Buffer(1, device=0, pool=MemoryPool(1)), "the pool is of device 1"),
        (lambda: Buffer(3).transposed(), "no dimensions -2 and -1"),
        (lambda: MemoryPool(max_bytes=-1), "max_bytes is -1"),
        (lambda: PinnedBuffer(-1), "nbytes is -1"),
        (lambda: tilemint.copy(buffer, b"short"), "has 6 bytes but its source has 5"),
        (lambda: tilemint.copy(b"frozen", buffer), "the destination is written .* read-only"),
        (lambda: tilemint.copy(buffer, [1] * 6), "the source is a list"),
        (lambda: tilemint.copy(buffer, np.zeros(12, np.int8)[::2]), "the source must be contiguous"),
        (lambda: tilemint.copy(buffer.transposed(), bytes(6)), "the destination must be contiguous"),
        (lambda: tilemint.copy(bytearray(1), b"a"), "needs a tensor on a GPU"),
        (lambda: tilemint.copy(buffer, bytes(6), access="soon"), "the access is 'soon'"),
        (lambda: tilemint.copy_batch([buffer, buffer]), "pairs"),
        (lambda: tilemint.copy_batch([(buffer, bytes(6)), (bytearray(6), buffer)]), "copies 0 and 1"),
        (lambda: tilemint.fill(buffer, 300), "300 is not a value of int8"),
        (lambda: tilemint.fill(buffer, b"four"), "4 bytes does not divide a destination of 6"),
        (lambda: tilemint.fill(buffer, b"odd"), "1, 2, 4 or 8 bytes"),
        (lambda: tilemint.fill(Buffer(1, "e4m3"), 1.0), "must be given as bytes"),
        (lambda: tilemint.fill(np.zeros(1), 1.0), "not on a CUDA device"),
        (lambda: tilemint.set_allocator(None), "an allocator is a function"),
    ]:
        with refused(cause):
            call()


def test_scratch_comes_from_the_allocator_as_a_tensor_or_an_address_until_it_is_reset():
    scan, pool, arena, heard = scan_with_scratch(), MemoryPool(), Buffer(1 << 20), []
    tilemint.set_allocator(lambda nbytes, stream: Buffer(nbytes, pool=pool))
    scan()
    assert pool.usage().used_bytes == 0 < pool.usage().peak_used_bytes
    for answer in (arena.address, None):
        tilemint.set_allocator(lambda *_, given=answer: given, lambda memory, on: heard.append((memory, on.handle)))
        with Stream() as stream:
            scan()
        assert heard == ([(answer, stream.handle)] if answer else [])
        heard.clear()
    tilemint.set_allocator(lambda *_: heard.append("asked"))
    tilemint.reset_allocator()
    scan()
    assert heard == []


def test_what_goes_wrong_in_the_allocator_is_raised_by_that_call_alone():
    def interrupt(*_):
        raise KeyboardInterrupt

    scan, released = scan_with_scratch(), []
    for allocate, release, raised, launches in [
        (interrupt, None, pytest.raises(KeyboardInterrupt), False),
        (lambda nbytes, _: Buffer(nbytes), interrupt, pytest.raises(KeyboardInterrupt), True),
        (lambda *_: Buffer(1), lambda memory, _: released.append(memory.nbytes), refused("has 1 bytes"), False),
        (lambda *_: "memory", None, refused("the allocator's memory is a str"), False),
        (lambda nbytes, _: Buffer(nbytes, device=1), None, refused("the allocator's memory is on device 1"), False),
    ]:
        tilemint.set_allocator(allocate, release)
        before = counts().launches
        with raised:
            scan()
        assert (counts().launches > before) == launches
        tilemint.reset_allocator()
        scan()
    assert released == [1]


def test_an_allocator_that_is_replaced_during_a_call_still_gets_its_memory_back():
    scan, released = scan_with_scratch(), []

    def allocate(nbytes, _):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(tilemint.reset_allocator).result()
        return Buffer(nbytes)

    tilemint.set_allocator(allocate, lambda memory, _: released.append(weakref.ref(memory)))
    del allocate
    scan()
    assert [memory() for memory in released] == [None]


def test_a_call_within_the_allocator_does_not_disturb_the_call_around_it():
    cupy, outer, inner = import_cupy(), Stream(), Stream()
    scan, x = scan_with_scratch(cupy.empty), cupy.empty((4, 64))

    def allocate(nbytes, _):
        with cupy.cuda.Stream.from_external(inner):
            tilemint.softmax(x)
        assert last_launch().stream == inner.handle

    tilemint.set_allocator(allocate)
    for _ in range(2):
        with cupy.cuda.Stream.from_external(outer):
            scan()
        assert last_launch().stream == outer.handle

"""Calls beside a framework whose caching allocator holds the device's memory."""

import importlib
from concurrent.futures import ThreadPoolExecutor

import pytest

import tilemint
from mock_driver import foreign_capture
from tilemint import Buffer, MemoryPool


@pytest.fixture
def asked(torch, monkeypatch):
    """The sizes that PyTorch's allocator is asked for."""
    mock_driver, sizes = importlib.import_module("torch_on_mock_driver"), []
    allocate = torch.cuda.caching_allocator_alloc
    monkeypatch.setattr(
        torch.cuda, "caching_allocator_alloc", lambda *given: sizes.append(given[0]) or allocate(*given)
    )
    yield sizes
    tilemint.reset_allocator()
    assert not mock_driver.allocated


@pytest.mark.mock_driver(together=True)
def test_pytorchs_allocator_serves_its_tensors_calls_on_any_thread(torch, asked):
    ops = importlib.import_module("operator_cases").ops
    a, b = torch.empty(255, 1023).bfloat16(), torch.empty(1023, 257).bfloat16()  # unaligned, so both are repacked
    needed = tilemint.prepare_gemm(a, b)
    tilemint.gemm(a, b), ops.gemm(a, b)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(tilemint.gemm, a, b).result()
    assert asked == [needed] * 3 and needed > 0
    tilemint.gemm(Buffer(a.shape, "bf16"), Buffer(b.shape, "bf16"))
    assert len(asked) == 3


@pytest.mark.mock_driver(together=True)
def test_a_chosen_allocator_comes_first_until_it_is_reset(torch, asked):
    x, heard = torch.empty(1 << 20), []
    tilemint.set_allocator(lambda nbytes, _: heard.append(nbytes))
    tilemint.scan(x)
    assert heard and not asked
    tilemint.reset_allocator()
    tilemint.scan(x)
    assert asked == heard


@pytest.mark.mock_driver(together=True)
def test_the_pool_serves_a_capture_and_what_pytorch_has_no_room_for(torch, asked, monkeypatch):
    def full(*_):
        raise torch.cuda.OutOfMemoryError

    x, stream = torch.empty(1 << 20), tilemint.Stream()
    tilemint.scan(x, out=x)
    asked.clear()
    monkeypatch.setattr(tilemint._frameworks.Torch, "stream", lambda *_: stream.handle)
    with foreign_capture(stream) as graph:
        tilemint.scan(x, out=x)
    assert not asked and "allocate" in [node.kind for node in tilemint.Graph.borrow(graph.value).nodes()]
    monkeypatch.setattr(torch.cuda, "caching_allocator_alloc", full)
    assert tilemint.scan(x, out=x) is x


@pytest.mark.mock_driver(together=True)
def test_the_framework_empties_its_cache_before_an_allocation_fails(torch, monkeypatch):
    pool = MemoryPool(max_bytes=2 << 20)
    cached = [Buffer(2 << 20, pool=pool)]
    monkeypatch.setattr(torch.cuda, "empty_cache", cached.clear)
    assert Buffer(1, pool=pool).address != 0 and not cached


@pytest.fixture
def crowded(torch):
    """PyTorch holds all but 256 MiB of the device, unused."""

    def crowd():
        torch.cuda.synchronize()
        MemoryPool.of_library().trim()
        torch.empty(torch.cuda.mem_get_info()[0] - (256 << 20), dtype=torch.uint8, device="cuda")
        assert torch.cuda.mem_get_info()[0] < 320 << 20

    yield crowd
    torch.cuda.empty_cache()


@pytest.mark.gpu
def test_calls_and_buffers_find_memory_that_pytorch_has_cached(torch, crowded):
    a, b = (torch.ones(shape, device="cuda", dtype=torch.bfloat16) for shape in ((300_001, 1023), (1023, 8)))
    assert tilemint.prepare_gemm(a, b, out_dtype=torch.float32) > 512 << 20
    tilemint.gemm(a, b, out_dtype=torch.float32)
    crowded()
    reserved = torch.cuda.memory_reserved()
    assert tilemint.gemm(a, b, out_dtype=torch.float32).eq(1023).all()
    assert torch.cuda.memory_reserved() >= reserved
    assert Buffer(1 << 30).nbytes == 1 << 30


@pytest.mark.gpu
def test_the_tuner_finds_memory_that_pytorch_has_cached(crowded):
    crowded()
    (tuning,) = tilemint.tune("softmax rows=65536 cols=2048 dtype=f32", seconds=0.1)
    assert tuning.best_us > 0

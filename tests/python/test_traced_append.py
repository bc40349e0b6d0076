"""append_kv under torch.compile, on caches that are views of larger tensors."""

import importlib

import pytest

import tilemint

LAYER = (2, 2, 16, 64)

# The shapes of the memory, what the compiled function is given of it, and the caches that it makes of that.
LAYOUTS = {
    "a layer of two stacks": ([(3, *LAYER)] * 2, lambda k, v: (k, v), lambda k, v: (k[1], v[1])),
    "a layer passed in": ([(3, *LAYER)] * 2, lambda k, v: (k[1], v[2]), lambda k, v: (k, v)),
    "halves of a pool at an offset": ([(2, 2, *LAYER)], lambda pool: (pool[1],), lambda pool: pool.unbind()),
    "halves passed in": ([(2, *LAYER)], lambda pool: (pool[0], pool[1]), lambda k, v: (k, v)),
    "interleaved halves": ([(2, 2, 2, 16, 64)], lambda pool: (pool[:, 0], pool[:, 1]), lambda k, v: (k, v)),
}
ON_CPU = [
    ("a layer of two stacks", True, "no_grad"),
    ("halves of a pool at an offset", False, "inference_mode"),
    ("halves passed in", False, "no_grad"),
    ("halves passed in", True, "inference_mode"),
]


def check_against_eager(torch, device, layout, dynamic, mode):
    """Gives the memory that the compiled function wrote."""
    ops, (shapes, given, caches_of) = importlib.import_module("operator_cases").ops, LAYOUTS[layout]

    def step(k, v, lengths, *arguments):
        k_cache, v_cache = caches_of(*arguments)
        before = ops.attention(k, k_cache, v_cache, key_lengths=lengths)
        ops.append_kv(k, v, k_cache, v_cache, lengths)
        return before, ops.attention(k, k_cache, v_cache, key_lengths=lengths)

    new = [torch.randn(2, 2, 1, 64, device=device).half() for _ in range(2)]
    new.append(torch.tensor([3, 5], dtype=torch.int32, device=device))
    eager = [torch.randn(shape, device=device).half() for shape in shapes]
    memory, original = ([tensor.clone() for tensor in eager] for _ in range(2))
    torch.compiler.reset()
    with getattr(torch, mode)(), importlib.import_module("torch._inductor.config").patch(force_disable_caches=True):
        wanted = step(*new, *given(*eager))
        got = torch.compile(step, fullgraph=True, dynamic=dynamic)(*new, *given(*memory))
    assert not any(map(torch.equal, eager, original)) and not torch.equal(*wanted)
    assert all(map(torch.equal, (*got, *memory), (*wanted, *eager)))
    return memory


def note_appends(monkeypatch, append_kv):
    """Gives the addresses of the storages that the last call has written."""
    written = set()

    def noting(made, k, v, k_cache, v_cache, *rest):
        if not tilemint._dispatch.has_shapes_only():
            written.clear()
            written.update(cache.untyped_storage().data_ptr() for cache in (k_cache, v_cache))
            append_kv(made, k, v, k_cache, v_cache, *rest)

    importlib.import_module("tilemint.torch")
    monkeypatch.setattr(tilemint._operations, "_run_append_kv", noting)
    return written


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", ON_CPU, ids=str)
def test_inductor_writes_the_callers_own_memory_as_eager_mode_does(torch, monkeypatch, case):
    def append_kv(made, k, v, k_cache, v_cache, lengths, *_):
        for sequence, length in enumerate(lengths.tolist()):
            k_cache[sequence, :, length - 1], v_cache[sequence, :, length - 1] = k[sequence, :, 0], v[sequence, :, 0]

    def attention(made, q, k, v, out, *_):
        if not tilemint._dispatch.has_shapes_only():
            out.copy_((k + 2 * v).sum(2, keepdim=True))

    written = note_appends(monkeypatch, append_kv)
    monkeypatch.setattr(tilemint._operations, "new", lambda like, *_: like.new_empty(like.shape))
    monkeypatch.setattr(tilemint._operations, "_run_attention", attention)
    memory = check_against_eager(torch, "cpu", *case)
    assert written == {tensor.untyped_storage().data_ptr() for tensor in memory}


@pytest.mark.gpu
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_compiled_append_equals_the_eager_one_and_copies_no_cache(torch, monkeypatch, layout, dynamic):
    written = note_appends(monkeypatch, tilemint._operations._run_append_kv)
    memory = check_against_eager(torch, "cuda", layout, dynamic, "no_grad")
    assert written == {tensor.untyped_storage().data_ptr() for tensor in memory}

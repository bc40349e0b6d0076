"""The operations as PyTorch operators."""

import importlib
import importlib.util
import inspect

import pytest

import tilemint
from support import MOCK_DRIVER, python

HAS_TORCH = importlib.util.find_spec("torch") is not None
each_case = pytest.mark.parametrize("name", importlib.import_module("operator_cases").CASES if HAS_TORCH else ["all"])


@pytest.fixture
def cases(torch):
    torch.compiler.reset()
    return importlib.import_module("operator_cases")


@pytest.fixture
def ops(cases):
    return cases.ops


def assert_same_bits(torch, cases, got, wanted):
    for ours, theirs in zip(cases.results(got), cases.results(wanted), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        assert torch.equal(ours.double(), theirs.double())


def copies(tensors):
    return [tensor.clone() for tensor in tensors]


def operator_names():
    return [declaration.name for declaration in tilemint.torch.OPERATORS]


def test_every_operator_has_a_case(cases):
    assert {name.partition("-")[0] for name in cases.CASES} == set(operator_names())


def test_defaults_are_those_of_the_direct_calls(ops):
    for name in operator_names():
        direct = inspect.signature(getattr(tilemint, name.partition("_with_")[0].removeprefix("add_"))).parameters
        for argument in getattr(ops, name).default._schema.arguments:
            if argument.has_default_value() and argument.name in direct:
                assert (argument.default_value or None) == (direct[argument.name].default or None), (
                    name,
                    argument.name,
                )


def test_the_library_accepts_each_case_and_the_fakes_match_its_results(torch, cache):
    code = """
import sys
sys.path.append("tests/python")
import torch, tilemint, torch_on_mock_driver
from operator_cases import CASES, Maker, layouts
from torch._subclasses import FakeTensorMode

for name, case in CASES.items():
    inputs = case.inputs(Maker("cpu"), 24)
    real = layouts(case.operator(*inputs))
    with FakeTensorMode() as mode:
        assert layouts(case.operator(*map(mode.from_tensor, inputs))) == real, name
    before = tilemint.counters()
    direct = layouts(case.direct(*inputs))
    assert [layout[::2] for layout in direct] == [layout[::2] for layout in real], name
    assert tilemint.counters() == before, f"{name}: the direct call needed another kernel"
print(tilemint.counters().compiles >= 20)
"""
    assert python("-c", code, **MOCK_DRIVER).stdout == "True\n"


@each_case
def test_one_trace_serves_every_extent(torch, cases, name):
    case = cases.CASES[name]
    compiled = torch.compile(
        lambda *tensors: case.operator(*tensors), fullgraph=True, dynamic=True, backend="aot_eager"
    )
    for extent, stance in ((19, "default"), (37, "fail_on_recompile")):
        inputs = case.inputs(cases.Maker("meta"), extent)
        with torch.compiler.set_stance(stance):
            assert cases.layouts(compiled(*inputs)) == cases.layouts(case.operator(*inputs))


@pytest.mark.parametrize("mode", ["enable_grad", "no_grad", "inference_mode"])
def test_a_traced_operator_prints_on_one_line_as_inductors_comments_need(torch, ops, mode):
    printed = []

    def note(graph, _):
        printed.extend(node.format_node() for node in graph.graph.nodes if node.target is ops.map.default)
        return graph

    backend = importlib.import_module("torch._dynamo.backends.common").aot_autograd(fw_compiler=note)
    compiled = torch.compile(lambda x: ops.map("a +\n1", ["a"], [x], definitions="//\r\n"), backend=backend)
    with getattr(torch, mode)():
        compiled(torch.empty(4, device="meta"))
    assert [len(text.splitlines()) for text in printed] == [1]


def test_attention_lays_its_result_out_like_the_queries(torch, ops):
    q, k, v = torch.empty(2, 9, 12, 64, device="meta").transpose(1, 2).split(4, dim=1)
    assert ops.attention(q, k, v).transpose(1, 2).is_contiguous()
    assert ops.attention(q.contiguous(), k, v).is_contiguous()


def test_a_meta_tensor_among_real_ones_is_refused(torch, ops):
    with pytest.raises(tilemint.InvalidArgumentError, match="some tensors are on the meta device"):
        ops.rms_norm(torch.ones(4, 8), torch.ones(8, device="meta"))


def test_only_writes_to_a_kv_cache_or_a_counter_are_declared_and_autograd_sees_them(cases, ops):
    schemas = {name: getattr(ops, name).default._schema for name in operator_names()}
    written = {(name, each.name) for name, schema in schemas.items() for each in schema.arguments if each.alias_info}
    caches = {
        (name, cache) for name in ("append_kv", "scatter_kv", "rope_append_kv") for cache in ("k_cache", "v_cache")
    }
    assert written == caches | {("sample", "counter"), ("sample_with_logprobs", "counter")}
    inputs = cases.CASES["append_kv"].inputs(cases.Maker("meta"), 4)
    before = [tensor._version for tensor in inputs]
    ops.append_kv(*inputs)
    assert [tensor._version - old for tensor, old in zip(inputs, before, strict=True)] == [0, 0, 1, 1, 0]


def test_a_compiled_step_keeps_every_write_to_a_sampling_counter(torch, ops):
    def twice(logits, counter):
        return ops.sample(logits, counter), ops.sample(logits, counter)

    calls = []

    def note(graph, _):
        calls.extend(node for node in graph.graph.nodes if ops.sample.default in node.args)
        return graph

    backend = importlib.import_module("torch._dynamo.backends.common").aot_autograd(fw_compiler=note)
    counter = torch.empty(1, dtype=torch.int64, device="meta")
    torch.compile(twice, backend=backend, fullgraph=True)(torch.empty(4, 9, device="meta"), counter)
    first, second = calls
    assert any(first in source.all_input_nodes for source in second.all_input_nodes)
    assert counter._version > 0


@each_case
def test_backward_gives_a_gradient_or_is_refused_by_name(torch, cases, name):
    case = cases.CASES[name]
    inputs = case.inputs(cases.Maker("meta"), 24)
    tracked = [tensor for tensor in inputs if tensor.is_floating_point()]
    for tensor in tracked[-1:] if not name.endswith("_kv") else tracked[:1]:
        tensor.requires_grad_()
    result = cases.results(case.operator(*inputs))[0]
    if not result.is_floating_point():
        assert not result.requires_grad
        return
    if cases.has_gradient(name, [one.requires_grad for one in inputs].index(True)):
        assert torch.autograd.grad(result, tracked[-1], torch.empty_like(result))[0].shape == tracked[-1].shape
        return
    with pytest.raises(NotImplementedError, match=f"tilemint::{name.partition('-')[0]} has no backward pass"):
        result.backward(torch.empty_like(result))


def test_mistakes_are_named(torch, ops):
    x = torch.empty(4, 8, device="meta")
    with pytest.raises(tilemint.InvalidArgumentError, match=r"a is \[4, 8\] and b \[4, 8\]"):
        ops.gemm(x, x)
    with pytest.raises(tilemint.InvalidArgumentError, match="there are 1 tensors and 0 numbers"):
        ops.map("a + b", ["a", "b"], [x])
    with pytest.raises(tilemint.InvalidArgumentError, match="x is not on a CUDA device"):
        ops.softmax(torch.ones(4))


@pytest.mark.gpu
@each_case
def test_an_operator_equals_the_direct_call(torch, cases, name):
    case = cases.CASES[name]
    inputs = case.inputs(cases.Maker("cuda"), 24)
    assert_same_bits(torch, cases, case.operator(*copies(inputs)), case.direct(*inputs))


@pytest.mark.gpu
@each_case
def test_a_compiled_operator_equals_the_direct_call(torch, cases, name):
    case = cases.CASES[name]
    compiled = torch.compile(lambda *tensors: case.operator(*tensors), fullgraph=True, dynamic=True)
    for extent in (19, 37):
        inputs = case.inputs(cases.Maker("cuda"), extent)
        assert_same_bits(torch, cases, compiled(*copies(inputs)), case.direct(*inputs))


@pytest.mark.gpu
@each_case
def test_a_replayed_operator_follows_its_inputs(torch, cases, name):
    case, graph = cases.CASES[name], torch.cuda.CUDAGraph()
    captured, inputs = (case.inputs(cases.Maker("cuda"), 24) for _ in range(2))
    with torch.cuda.graph(graph):
        result = case.operator(*captured)
    for old, new in zip(captured, inputs, strict=True):
        old.copy_(new)
    graph.replay()
    assert_same_bits(torch, cases, result, case.direct(*inputs))


@pytest.mark.gpu
def test_plain_calls_pass_through_the_dispatcher_once(torch, ops, monkeypatch):
    monkeypatch.delattr(tilemint.torch, "_redispatch")
    x = torch.randn(4, 8, device="cuda")
    torch.testing.assert_close(ops.softmax(x), x.softmax(-1))


@pytest.mark.gpu
def test_scratch_comes_from_pytorch_and_lasts_as_long_as_a_graph(torch, cases, ops, request):
    a, b = cases.Maker("cuda")(255, 1023), cases.Maker("cuda")(1023, 257)  # unaligned, so both are repacked
    needed, wanted, graph = tilemint.prepare_gemm(a, b), tilemint.gemm(a, b), torch.cuda.CUDAGraph()
    request.addfinalizer(tilemint.reset_allocator)
    tilemint.torch.use_caching_allocator()
    torch.cuda.reset_peak_memory_stats()
    result = ops.gemm(a, b)
    assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() >= needed > 0
    assert torch.equal(result, wanted)

    with torch.cuda.graph(graph):
        result = ops.gemm(a, b)
    torch.cuda.empty_cache()
    bystanders = [torch.zeros(needed, dtype=torch.uint8, device="cuda") for _ in range(8)]
    graph.replay()
    assert torch.equal(result, wanted)
    assert not any(tensor.any() for tensor in bystanders)

"""The drawn rows' inputs, references and checks, on the CPU. A graph's replay just makes its calls."""

import contextlib
import importlib
import inspect
from dataclasses import replace
from types import SimpleNamespace

import pytest

from conftest import require
from tilemint_bench import drawn, fixed
from tilemint_bench.models import MOE_LAYERS
from tilemint_bench.peers import MissingError
from tilemint_bench.peers.attention_kernels import DECODES, PREFILLS, Decode, Prefill
from tilemint_bench.problems import Attention, Gemm, GroupedGemm, RowOperation, TopK, WeightOnlyGemm
from tilemint_bench.row import OURS

PRODUCT, GROUPED = Gemm("", "bf16", 24, 192, 256), GroupedGemm("", "bf16", (130, 0, 3, 128), 192, 256)
PROBLEMS = [
    *(replace(PRODUCT, format=format) for format in ("bf16", "fp8-rows", "fp8-blocks", "int8", "int8-rows", "f32")),
    *(replace(PRODUCT, format="tf32", layout=layout) for layout in ("nt", "nn", "tn", "tt")),
    replace(PRODUCT, format="fp8-blocks", column_major_scales=True),
    GROUPED,
    replace(GROUPED, format="fp8-blocks"),
    *(RowOperation("", operation, 5, 768) for operation in ("softmax", "rms_norm", "layer_norm")),
    TopK("", 3, 500, 20),
]


def bench(module):
    return importlib.import_module(f"tilemint_bench.{module}")


class Graph:
    def __init__(self, calls):
        self.call = calls[-1]
        self.result = self.call()

    def replay(self):
        new = self.call()
        if new is not self.result and not isinstance(new, tuple):
            self.result.copy_(new)


@pytest.fixture
def on_cpu(torch, monkeypatch):
    fakes = {
        "DEVICE": "cpu",
        "Graph": Graph,
        "own_stream": contextlib.nullcontext,
        "sets_needed": lambda _: 2,
        "replay_in_turn": lambda graphs, *_, **__: [getattr(graph.call, "us", 1) for graph in graphs],
    }
    for name, fake in fakes.items():
        monkeypatch.setattr(bench("method"), name, fake)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    monkeypatch.delenv("BENCH_PEERS_FOLDER", raising=False)


def case_of(problem):
    return bench(f"cases.{problem.case}").build(problem)


def measured(monkeypatch, problem, case, barred=()):
    monkeypatch.setattr(bench("compare"), "_case_of", lambda _: case)
    *_, row = bench("compare").measure(problem, dict(barred))
    return row


def side(name, **ways):
    """Each way is its time and what it adds to the product, or an exception to raise."""

    def bound(x, way):
        def call():
            if isinstance(way, Exception):
                raise way
            return x.out if way[1] is None else x.out.copy_(x.a.float() @ x.b.float() + way[1])

        call.us = None if isinstance(way, Exception) else way[0]
        return call

    return bench("cases").Side(name, lambda x: {label: bound(x, way) for label, way in ways.items()})


def test_a_row_meets_the_fastest_way_that_is_right_and_names_the_rest(on_cpu, monkeypatch):
    searched = {f"way{us}": (us, 0) for us in (9, 7, 6, 8)}
    sides = [
        side(OURS, only=(3, 0)),
        side("searched", wrong=(1, 5), refused=ValueError("no"), **searched),
        side("slower", only=(7, 0)),
        side("wrong", only=(1, 5)),
        side("idle", only=(1, None)),
        side("refusing", only=ValueError("m is odd")),
        side("barred", only=(1, 0)),
    ]
    row = measured(monkeypatch, PRODUCT, replace(case_of(PRODUCT), sides=sides), {"barred": "it crashed"})
    assert (row.peer, row.ratio, row.line) == ("searched", 2, PRODUCT.line())
    assert {name: timing.way for name, timing in row.peers.items()} == {"searched": "way6", "slower": "only"}
    assert row.missing.pop("wrong").startswith("its result is wrong")
    assert "the error is nan" in row.missing.pop("idle")
    assert row.missing == {"refusing": "ValueError: m is odd", "barred": "it crashed"}


def test_each_step_of_a_peer_is_searched_and_checked_alone(on_cpu, monkeypatch):
    def plus_five(x):
        return lambda result: bench("method").relative_error(result, x.a.double() @ x.b.double() + 5)

    second = replace(side("", slow=(4, 5), fast=(2, 5), wrong=(1, 0)), reference=plus_five)
    sides = [
        side(OURS, only=(3, 0)),
        replace(side("both", quick=(1, 0), late=(2, 0)), then=second),
        replace(side("half", only=(1, 0)), then=side("", only=(1, 5))),
    ]
    row = measured(monkeypatch, PRODUCT, replace(case_of(PRODUCT), sides=sides))
    assert {name: timing.way for name, timing in row.peers.items()} == {"both": "quick, then fast"}
    assert row.missing["half"].startswith("its result is wrong")


def test_our_wrong_result_is_not_timed(on_cpu, monkeypatch):
    with pytest.raises(Exception, match="its result is wrong"):
        measured(monkeypatch, PRODUCT, replace(case_of(PRODUCT), sides=[side(OURS, only=(1, 5))]))


@pytest.mark.parametrize("problem", PROBLEMS[-4:], ids=lambda problem: problem.line())
def test_without_the_archive_pytorch_passes_the_check_and_the_others_are_missing(on_cpu, monkeypatch, problem):
    case = case_of(problem)
    (pytorch,) = (side for side in case.sides if side.name.startswith("torch."))
    row = measured(monkeypatch, problem, replace(case, sides=[replace(pytorch, name=OURS), *case.sides[1:]]))
    assert list(row.peers) == [pytorch.name]
    assert set(row.missing) == {side.name for side in case.sides} - {OURS, pytorch.name}
    assert all("run bench/get-peers" in reason for reason in row.missing.values())


@pytest.mark.parametrize("format", ["fp8-rows", "fp8-blocks", "int8-rows"])
def test_quantised_operands_stand_for_the_normal_ones(on_cpu, torch, format):
    operands, method = bench("cases.operands"), bench("method")
    x = operands.make(format, 24, 192, 256)
    torch.manual_seed(0)
    unquantised = method.normal(24, 256).double() @ method.normal(192, 256).double().T
    assert 1e-3 < method.relative_error(operands.exact_product(x.a, x.b, *x.scales), unquantised) < 0.05


def test_the_check_of_top_k_takes_any_order_but_no_wrong_index(on_cpu):
    case = case_of(TopK("", 4, 50, 3))
    inputs = case.make()
    inputs.x[0, :2] = 9
    values, indices = (part.flip(1) for part in inputs.x.topk(3))
    error_of = case.reference(inputs)
    assert error_of((values, indices)) == 0
    indices[0, 1] = indices[0, 2]
    indices[1, 0] = -1
    indices[2] = indices[2].flip(0)
    assert error_of((values, indices)) == 3 / 4


def deepgemm_on_cpu():
    """Its grouped products, as its layouts define them."""
    product = bench("cases.operands").exact_product

    def parts(operand, index):
        return [part[index] for part in operand] if isinstance(operand, tuple) else [operand[index]]

    def multiply(a, weights, out, rows, expert):
        (left, *scale_a), (right, *scale_b) = parts(a, rows), parts(weights, expert)
        out[rows] = product(left, right.T, *scale_a, *(scale.T for scale in scale_b))

    def contiguous(a, weights, out, experts):
        for start in range(0, len(experts), 128):
            multiply(a, weights, out, slice(start, start + 128), int(experts[start]))

    def masked(a, weights, out, sizes, _):
        for expert, size in enumerate(sizes.tolist()):
            multiply(a, weights, out, (expert, slice(size)), expert)

    functions = {f"m_grouped_{t}_gemm_nt_{f.__name__}": f for t in ("bf16", "fp8") for f in (contiguous, masked)}
    return SimpleNamespace(get_mn_major_tma_aligned_tensor=lambda scales: scales, **functions)


@pytest.mark.parametrize("format", ["bf16", "fp8-blocks"])
def test_deepgemm_gets_each_experts_rows_in_both_of_its_layouts(on_cpu, monkeypatch, format):
    monkeypatch.setattr(bench("peers.deepgemm"), "_module", deepgemm_on_cpu)
    case = case_of(replace(GROUPED, format=format))
    inputs = case.make()
    sides = [side for side in case.sides if "DeepGEMM" in side.name]
    errors = [case.reference(inputs)(side.unpack(call())) for side in sides for call in side.bind(inputs).values()]
    assert len(errors) == 2
    assert max(errors) < case.limit


@pytest.mark.parametrize(("format", "scales"), [("int4", 2), ("mxfp4", 8)])
def test_a_checkpoint_stands_for_its_weights(on_cpu, format, scales):
    weights = bench("method").normal(64, 256)
    checkpoint = bench("cases.checkpoints").quantize(weights, format)
    assert (checkpoint.words.shape, checkpoint.scales.shape) == ((64, 32), (64, scales))
    assert 0.05 < bench("method").relative_error(checkpoint.dequantize(), weights.double()) < 0.13


@pytest.fixture
def packed_by_pytorch(on_cpu, monkeypatch):
    def pack(weights, format):
        values = bench("cases.checkpoints").quantize(weights.flatten(0, -2), format).dequantize()
        return SimpleNamespace(dequantize=lambda: values.view(weights.shape))

    monkeypatch.setattr(bench("cases.weight_only"), "pack", pack)


@pytest.mark.parametrize(("format", "peers"), [("int4", 3), ("mxfp4", 2)])
def test_without_the_archive_the_weight_only_peers_are_missing(packed_by_pytorch, monkeypatch, format, peers):
    problem = WeightOnlyGemm("", format, 3, 128, 256)
    case, cases = case_of(problem), bench("cases")
    ours = cases.Side(OURS, lambda x: cases.one_way(lambda: (x.a.float() @ x.packed.dequantize().T).bfloat16()))
    row = measured(monkeypatch, problem, replace(case, sides=[ours, *case.sides[1:]]))
    assert ["run bench/get-peers" in reason for reason in row.missing.values()] == [True] * peers


def moe_on_cpu(x, logits, up, down, *, top_k, scoring, renormalize, out, scratch, gate=None, **options):
    """Token by token, with the routers of the models."""

    def linear(name, weights, expert, row):
        matrix = (weights if hasattr(weights, "shape") else weights.dequantize())[expert].float()
        if (scales := options.get(f"{name}_scale")) is not None:
            matrix = matrix * scales[expert].repeat_interleave(128, 0).repeat_interleave(128, 1)
        return matrix @ row + (options[f"{name}_bias"][expert] if f"{name}_bias" in options else 0)

    def result(expert, row):
        value = linear("up", up, expert, row)
        if options.get("interleaved"):
            limit = options["gate_limit"]
            gated, value = value[0::2].clamp(max=limit), value[1::2].clamp(-limit, limit) + options["up_offset"]
        else:
            gated = linear("gate", gate, expert, row)
        return linear("down", down, expert, gated * (options.get("gate_alpha", 1) * gated).sigmoid() * value)

    local = len(down if hasattr(down, "shape") else down.dequantize())
    for token, row in enumerate(x.float()):
        scores = logits[token].float().sigmoid() if scoring == "sigmoid" else logits[token].float().softmax(0)
        ranked = (scores + options.get("router_bias", 0)).view(options.get("groups", 1), -1)
        ranked[ranked.topk(2).values.sum(1).argsort(descending=True)[options.get("top_groups", 1) :]] = -1
        chosen = ranked.flatten().topk(top_k).indices
        shares = options.get("routed_scale", 1) * scores / (scores[chosen].sum() if renormalize else 1)
        out[token] = sum(shares[expert] * result(expert, row) for expert in chosen if expert < local)
    return out


@pytest.mark.parametrize("group", ["moe-layer", "moe-layer-quantized"])
@pytest.mark.parametrize("index", range(len(MOE_LAYERS)), ids=[layer.name for layer in MOE_LAYERS])
def test_a_moe_layers_logits_give_its_routing_and_its_reference(packed_by_pytorch, monkeypatch, group, index):
    monkeypatch.setattr(bench("cases.moe"), "tilemint", SimpleNamespace(moe=moe_on_cpu, prepare_moe=lambda *_, **__: 0))
    monkeypatch.setattr(bench("cases.operands"), "scratch", lambda: SimpleNamespace(numel=lambda: 0))
    monkeypatch.setattr(bench("peers.deepgemm"), "_module", deepgemm_on_cpu)
    problem = drawn.draw_rows(group, 0, 6)[3 + index]
    layer = problem.layer._replace(hidden=256, experts=problem.layer.experts._replace(width=128))
    problem = replace(problem, layer=layer, routing=problem.routing[:4])
    row = measured(monkeypatch, problem, case_of(problem))
    assert row.error < 2**-8
    if group == "moe-layer":
        assert sum(name.startswith("DeepGEMM") for name in row.peers) == 2
    else:
        assert list(row.peers) == ["ours, bf16"]


SERVED = [
    Attention("", 8, 2, 64, (40, 40), (40, 40), causal=False),
    Attention("", 2, 2, 192, (40,), (40,), value_dim=128),
    Attention("", 10, 2, 128, (20, 37), (50, 37), page=64),
    Attention("", 8, 2, 64, (1, 1, 1), (16, 50, 33), page=16),
    Attention("", 14, 2, 128, (4, 4), (17, 48), page=16, fp8="cache"),
]


def attention_modules_on_cpu(torch):
    """FlashAttention-4's and FlashInfer's functions, as their signatures define them."""

    def attend(q, k, v, out, scale, causal):
        """Of one sequence. `causal` is true, false, or a mask of the last keys."""
        mask = torch.ones(len(q), len(k), dtype=torch.bool)
        mask[:, -len(q) :] = mask[:, -len(q) :].tril() if causal is True else True if causal is False else causal
        heads_first = (t.float().transpose(0, 1) for t in (q, k, v))
        result = torch.nn.functional.scaled_dot_product_attention(*heads_first, mask, scale=scale, enable_gqa=True)
        out.copy_(result.transpose(0, 1))

    def gather(caches, pages, keys):
        return (cache.float()[pages].flatten(0, 1)[:keys] for cache in caches)

    def fourth(peer, name, t):
        def run():
            for i in range(len(t["seqused_k"])):
                rows, k, v = i, t["k"][i], t["v"][i]
                if "paged" in name:
                    rows = slice(*t["cu_seqlens_q"][i : i + 2])
                    k, v = gather((t["k"], t["v"]), t["page_table"][i], t["seqused_k"][i])
                attend(t["q"][rows], k, v, t["out"][rows], None, "causal" in name)
            return t["out"]

        return run

    def paged_run(_, __, ___, q, k, v, q_indptr, indptr, indices, last_page_len, out, lse, mask_mode, layout, *rest):
        caches, scale = [cache.transpose(1, 2) if layout else cache for cache in (k, v)], rest[11]
        for i, last in enumerate(last_page_len):
            rows, pages = slice(*q_indptr[i : i + 2]), indices[indptr[i] : indptr[i + 1]]
            attend(q[rows], *gather(caches, pages, 16 * (len(pages) - 1) + last), out[rows], scale, mask_mode == 1)

    def xqa_wrapper(*arguments):
        out, q, k, v, table, lengths, queries, mask = (arguments[i] for i in (6, 8, 10, 11, 14, 16, 20, 21))
        for i, (keys,) in enumerate(lengths):
            seen = queries > 1 and (mask[i, :, :1].int() >> torch.arange(queries) & 1).bool()
            q_i, out_i = (t[i].flatten(0, -3) for t in (q, out))
            attend(q_i, *gather((k, v), table[i], keys), out_i, None, seen)

    return fourth, SimpleNamespace(plan=lambda *_: [], paged_run=paged_run, xqa_wrapper=xqa_wrapper)


def compiled_attention_peers(case):
    return [side for side in case.sides if side.name.startswith(("FlashAttention-4", "FlashInfer"))]


@pytest.mark.parametrize("problem", SERVED, ids=lambda problem: problem.line())
def test_flash_attention_4_and_flashinfer_get_each_sequences_keys(on_cpu, monkeypatch, torch, problem):
    fourth, flashinfer = attention_modules_on_cpu(torch)
    monkeypatch.setattr(bench("peers.flash_attention"), "recorded_call", fourth)
    monkeypatch.setattr(bench("peers.compiled"), "load", lambda *_: flashinfer)
    monkeypatch.setattr(bench("peers.flashinfer_decode"), "_WORKSPACE_BYTES", 0)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(multi_processor_count=132))
    case = case_of(problem)
    inputs = case.make()
    calls = [call for side in compiled_attention_peers(case) for call in side.bind(inputs).values()]
    assert calls
    for call in calls:
        inputs.out.fill_(torch.nan)
        assert case.reference(inputs)(call()) < case.limit


@pytest.mark.parametrize("problem", [*SERVED, replace(SERVED[-1], page=64)], ids=lambda problem: problem.line())
def test_without_their_kernels_flash_attention_4_and_flashinfer_are_missing(on_cpu, problem):
    case = case_of(problem)
    for side in compiled_attention_peers(case):
        with pytest.raises(MissingError, match="bench/get-peers"):
            side.bind(case.make())


def test_the_attention_kernels_that_are_packed_serve_every_seed():
    def kernels(kind, *groups):
        return {kind.of(row) for group in groups for row in drawn.draw_rows(group, 0, 1000)}

    assert kernels(Prefill, "prefill", "prefill-192", "prefill-paged", "mixed") == set(PREFILLS)
    assert kernels(Decode, "decode-even", "decode-uneven", "decode-fp8") == set(DECODES)


@pytest.mark.parametrize("group", drawn.GROUPS)
def test_a_group_says_whether_its_peers_need_compiling(on_cpu, group):
    sides = case_of(drawn.draw_rows(group, 0, 1)[0]).sides
    assert sides[0].name == OURS
    assert any(side.compiles for side in sides) == drawn.GROUPS[group].has_jit_peers


def test_every_fixed_group_names_a_function_and_its_parameters(torch):
    require("transformers")
    for group, (task, arguments) in fixed.groups(0).items():
        module, function = task.split(".")
        assert inspect.signature(getattr(bench(module), function)).bind(**arguments).arguments == arguments, group


@pytest.mark.mock_driver
def test_our_calls_are_the_problems_of_their_lines(on_cpu, tmp_path):
    """Or else what is compiled ahead, and what a sweep reads, would be other kernels than those timed."""
    import tilemint
    import torch_on_mock_driver  # noqa: F401
    from tilemint._problems import lines_of

    tilemint.configure(record=tmp_path / "called.txt")
    for problem in PROBLEMS:
        case = case_of(problem)
        (call,) = case.sides[0].bind(case.make()).values()
        call()
    (tmp_path / "listed.txt").write_text("\n".join(problem.line() for problem in PROBLEMS))
    called, listed = (set(lines_of(tmp_path / name).splitlines()) for name in ("called.txt", "listed.txt"))
    assert called == listed

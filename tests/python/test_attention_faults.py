"""Lengths, pages and offsets that only the device sees, and the rows that no sequence has."""

import math

import pytest

import tilemint

pytestmark = pytest.mark.gpu


def ints(torch, values):
    return torch.tensor(values, dtype=torch.int32, device="cuda")


def normal(torch, *shape):
    return torch.randn(*shape, device="cuda", dtype=torch.bfloat16)


class Step:
    """One step of decoding for three sequences, each with room for two pages of 16."""

    def __init__(self, torch, lengths=(20, 32, 5), table=((0, 1), (2, 3), (4, 5))):
        self.q, self.new = normal(torch, 3, 4, 1, 64), normal(torch, 3, 2, 1, 64)
        self.k, self.v = normal(torch, 6, 2, 16, 64), normal(torch, 6, 2, 16, 64)
        self.lengths, self.table = ints(torch, lengths), ints(torch, table)

    def append(self):
        tilemint.append_kv(self.new, self.new, self.k, self.v, self.lengths, page_table=self.table)

    def attend(self):
        return tilemint.attention(self.q, self.k, self.v, key_lengths=self.lengths, page_table=self.table)


BAD = [
    ({"lengths": (20, 33, 5)}, r"key_lengths\[1\] was 33"),
    ({"table": ((0, 1), (2, 6), (4, 5))}, r"page_table\[1\] listed page 6"),
]


@pytest.mark.parametrize(("given", "message"), BAD)
def test_attention_gives_nan_and_the_next_call_raises_once(torch, given, message):
    step = Step(torch, **given)
    out = step.attend()
    assert out.isnan().flatten(1).float().mean(1).tolist() == [0, 1, 0]
    with pytest.raises(tilemint.InvalidArgumentError, match="attention: " + message):
        tilemint.softmax(step.q)
    assert not tilemint.softmax(step.q).isnan().any()


@pytest.mark.parametrize(("given", "message"), BAD)
def test_append_kv_writes_the_other_tokens_and_the_next_wait_raises(torch, given, message):
    step = Step(torch, **given)
    wanted = step.k.clone()
    wanted[1, :, 3], wanted[4, :, 4] = step.new[0, :, 0], step.new[2, :, 0]
    step.append()
    with pytest.raises(tilemint.InvalidArgumentError, match="append_kv: " + message):
        tilemint.current_stream().synchronize()
    assert torch.equal(step.k, wanted)


def test_append_kv_writes_nothing_by_unordered_offsets(torch):
    step = Step(torch)
    new, before = step.new[:, :, 0], step.k.clone()
    tilemint.append_kv(new, new, step.k, step.v, step.lengths, offsets=ints(torch, [0, 3, 1, 3]), page_table=step.table)
    with pytest.raises(tilemint.InvalidArgumentError, match=r"append_kv: offsets\[2\] was 1"):
        tilemint.current_stream().synchronize()
    assert torch.equal(step.k, before)


def test_padding_stays_silent(torch):
    step = Step(torch, lengths=(0, 9, 5), table=((99, 99), (-1, -1), (4, 99)))
    step.append()
    out = step.attend()
    tilemint.current_stream().synchronize()
    assert not out[:2].any()
    assert out[2].isfinite().all()


def test_a_replay_reports_what_its_lengths_hold_then(torch):
    step, graph = Step(torch), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = step.attend()
    graph.replay()
    tilemint.current_stream().synchronize()
    step.lengths[2] = 1000
    graph.replay()
    with pytest.raises(tilemint.InvalidArgumentError, match=r"key_lengths\[2\] was 1000"):
        tilemint.current_stream().synchronize()
    assert out[2].isnan().all()


@pytest.mark.parametrize("offsets", [[5, 40, 41, 200], [7, 7], [7]])
@pytest.mark.parametrize("through_operator", [False, True])
def test_rows_that_no_sequence_has_are_empty_in_new_results(torch, offsets, through_operator):
    q, kv = normal(torch, 500, 4, 64), normal(torch, len(offsets) - 1, 2, 100, 64)
    for dirty in (torch.full_like(q, 7), torch.full(q.shape[:-1], 7.0, device="cuda")):
        del dirty  # the results get this memory
    if through_operator:
        __import__("tilemint.torch")
        out, lse = torch.ops.tilemint.attention_with_lse(q, kv, kv, query_offsets=ints(torch, offsets))
    else:
        out, lse = tilemint.attention(q, kv, kv, query_offsets=ints(torch, offsets), return_lse=True)
    outside = [*range(offsets[0]), *range(offsets[-1], 500)]
    assert not out[outside].any()
    assert (lse[outside] == -math.inf).all()
    assert lse[offsets[0] : offsets[-1]].isfinite().all()


def test_a_callers_own_results_keep_those_rows(torch):
    q, kv, offsets = normal(torch, 50, 4, 64), normal(torch, 1, 2, 100, 64), ints(torch, [5, 40])
    out, lse = torch.full_like(q, 7), torch.full(q.shape[:-1], 7.0, device="cuda")
    _, new_lse = tilemint.attention(q, kv, kv, query_offsets=offsets, out=out, return_lse=True)
    new_out = tilemint.attention(q, kv, kv, query_offsets=offsets, lse=lse)
    assert [set(one[40:].flatten().tolist()) for one in (out, lse, new_out, new_lse)] == [{7}, {7}, {0}, {-math.inf}]

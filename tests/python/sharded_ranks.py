"""A program whose four ranks call the operators on DTensors, over gloo. Its argument is a file for their rendezvous."""

import os
import random
import sys

import pytest
import torch
import torch.distributed as dist
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor, init_device_mesh
from torch.distributed.tensor.debug import CommDebugMode

import operators_on_cpu
import tilemint

ops = torch.ops.tilemint


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64)


def ints(limit, *shape):
    return torch.randint(limit, shape)


def appended(k, k_cache, v_cache, lengths):
    ops.append_kv(k, k * 2, k_cache, v_cache, lengths)
    return k_cache, v_cache


def calls(n):
    """Each is a function and its tensors. `n` is an extent that may not divide evenly."""
    yield (
        lambda a, b, c, bias, residual: ops.gemm(a, b, beta=2.0, c=c, bias=bias, residual=residual),
        [normal(4, n, 9), normal(9, 8), normal(n, 1), normal(8), normal(4, n, 8)],
    )
    yield lambda a, b, gate: ops.gemm(a, b, gate=gate, activation="relu"), [normal(1, n), normal(n, 7), normal(n, 7)]
    yield lambda a, b: ops.gemm(a, b, epilogue="value + col"), [normal(n, 8), normal(4, 8, 8)]
    k = 512 if n == 8 else 400
    yield (
        lambda a, b, of_a, of_b: ops.gemm(a, b, scale_a=of_a, scale_b=of_b),
        [normal(n, k), normal(k, 200), normal(n, 4), normal(4, 2)],
    )
    yield (
        lambda a, b, offsets, bias: ops.grouped_gemm(a, b, offsets, bias=bias),
        [normal(8, n), normal(4, n, 8), torch.tensor([0, 1, 1, 5, 8]), normal(4, 1, 8)],
    )
    yield (
        lambda x, w, ids, up, down, bias: ops.moe(x, w, up, down, expert_ids=ids, down_bias=bias, residual=x),
        [normal(5, 4), normal(5, 2), ints(n, 5, 2), normal(n, 6, 4), normal(n, 4, 6), normal(n, 4)],
    )
    for heads, kv_heads in ((2 * n, n), (n, n), (n, 1)):
        yield (
            lambda q, k, mask, sinks, lengths: ops.attention_with_lse(
                q, k, k, attn_mask=mask, sinks=sinks, key_lengths=lengths
            ),
            [normal(4, heads, 4, 4), normal(4, kv_heads, 8, 4), normal(4, 1, 4, 8), normal(heads), 1 + ints(8, 4)],
        )
    yield (
        lambda q, pages, table: ops.attention_with_lse(q, pages, pages, page_table=table),
        [normal(4, n, 1, 4), normal(4, n, 4, 4), ints(4, 4, 2)],
    )
    yield ops.merge_attention, [normal(4, n, 4, 4), normal(4, n, 4)]
    yield lambda x, table: ops.rope(x, table, table * 2), [normal(4, 4, n, 8), normal(4, n, 4)]
    yield lambda x, table, at: ops.rope(x, table, table, positions=at), [normal(4, 4, n, 8), normal(n, 4), ints(n, n)]
    yield ops.add_rms_norm, [normal(4, n, 8), normal(4, n, 8), normal(8)]
    yield ops.reduce, [normal(4, n, 8)]
    yield lambda x, offsets: ops.reduce(x, offsets=offsets), [normal(8), torch.tensor([0, 3, 3, 4, 8])]
    for expression in ("a * b", "a * b + index"):
        yield lambda a, b, text=expression: ops.map(text, ["a", "b"], [a, b]), [normal(n, 1, 4), normal(8, 4)]


def check_rope_append_kv_keeps_the_shards_of_its_caches(mesh):
    def call(q, k, table, weight, k_cache, v_cache, lengths):
        norm = {"q_weight": weight, "k_weight": weight}
        return ops.rope_append_kv(q, k, k, table, table, k_cache, v_cache, lengths, **norm), k_cache, v_cache

    tensors = [
        normal(4, 8, 3, 4),
        normal(4, 4, 3, 4),
        normal(4, 3, 2),
        normal(4),
        *normal(2, 4, 4, 9, 4),
        3 + ints(6, 4),
    ]
    wanted = call(*(tensor.clone() for tensor in tensors))
    for d in (0, 1):
        caches = [distribute_tensor(cache.clone(), mesh, [Shard(d)], src_data_rank=None) for cache in tensors[4:6]]
        for got, whole in zip(call(*tensors[:4], *caches, tensors[6]), wanted, strict=True):
            assert got.placements == (Shard(d),) and torch.allclose(got.full_tensor(), whole)


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def any_placement(choose, tensor, mesh):
    if tensor.is_floating_point() and choose.random() < 0.1:
        return DTensor.from_local(tensor / mesh.size(), mesh, [Partial()] * mesh.ndim)
    choices = [Replicate(), *map(Shard, range(tensor.dim()))]
    return distribute_tensor(tensor, mesh, [choose.choice(choices) for _ in range(mesh.ndim)], src_data_rank=None)


def check_any_placements_give_the_whole_calls_result(meshes):
    choose = random.Random(0)
    for n in (8, 6):
        for number, (call, tensors) in enumerate(calls(n)):
            wanted = as_tuple(call(*tensors))
            for trial in range(12):
                mesh, only = meshes[trial % 2], choose.randrange(len(tensors))
                given = [
                    any_placement(choose, tensor, mesh) if i == only or trial >= 8 else tensor
                    for i, tensor in enumerate(tensors)
                ]
                shown = (n, number, [getattr(tensor, "placements", None) for tensor in given])
                for got, whole in zip(as_tuple(call(*given)), wanted, strict=True):
                    assert got.shape == whole.shape, shown
                    assert torch.allclose(got.full_tensor(), whole), shown


def layer(x, norm, qkv, table, k_cache, v_cache, lengths, out, gate, up, down):
    normed, x = ops.add_rms_norm(x, x, norm)
    heads = ops.rope(ops.gemm(normed, qkv.T).unflatten(-1, (-1, 4)).transpose(1, 2), table, table)
    attended, _ = ops.attention_with_lse(heads, *appended(heads, k_cache, v_cache, lengths), key_lengths=lengths)
    normed, x = ops.add_rms_norm(ops.gemm(attended.transpose(1, 2).flatten(2), out.T), x, norm)
    return ops.gemm(ops.gemm(normed, up.T, gate=gate.T, activation="relu"), down.T, residual=x)


def check_a_tensor_parallel_layer_reduces_once_inside(mesh):
    tensors = [normal(2, 3, 8), normal(8), normal(16, 8), normal(3, 2), normal(2, 4, 9, 4), normal(2, 4, 9, 4)]
    tensors += [torch.tensor([5, 7]), normal(8, 16), normal(12, 8), normal(12, 8), normal(8, 12)]
    dimensions = [None, None, 0, None, 1, 1, None, 1, 0, 0, 1]
    changed = [tensor.clone() for tensor in tensors]
    wanted = layer(*changed)
    for run in (layer, torch.compile(layer, backend="aot_eager", fullgraph=True)):
        given = [
            distribute_tensor(tensor.clone(), mesh, [Replicate() if d is None else Shard(d)], src_data_rank=None)
            for tensor, d in zip(tensors, dimensions, strict=True)
        ]
        if run is layer:
            with CommDebugMode() as collectives, torch.inference_mode():
                got = run(*given)
            assert collectives.get_total_counts() == 1
        else:
            got = run(*given)
        assert got.placements == (Partial(),)
        assert torch.allclose(got.full_tensor(), wanted)
        assert torch.allclose(given[4].full_tensor(), changed[4])


def check_no_write_is_lost(mesh):
    cache = distribute_tensor(normal(2, 4, 8, 4), mesh, [Shard(2)])
    with pytest.raises(tilemint.InvalidArgumentError, match=r"cannot write in place where k_cache is \(Shard"):
        appended(normal(2, 4, 1, 4), cache, cache, torch.tensor([1, 1]))
    logits, counter, seed = normal(8, 50), torch.tensor([0]), torch.tensor([3])
    sharded = distribute_tensor(logits, mesh, [Shard(1)])
    assert torch.equal(ops.sample(sharded, counter, seed=seed).to_local(), ops.sample(logits, counter - 1, seed=seed))
    assert counter == 1
    with pytest.raises(tilemint.InvalidArgumentError, match="needs a seed"):
        ops.sample(sharded, counter)


def check_gradients_are_sharded_like_their_inputs(mesh):
    x, whole = normal(2, 8).requires_grad_(), normal(8, 8).requires_grad_()
    weight = distribute_tensor(whole.detach(), mesh, [Shard(0)]).requires_grad_()
    of_x, of_weight = torch.autograd.grad(ops.gemm(x, weight.T).full_tensor().square().sum(), (x, weight))
    wanted = torch.autograd.grad((x @ whole.T).square().sum(), (x, whole))
    assert of_weight.placements == weight.placements
    torch.testing.assert_close((of_x, of_weight.full_tensor()), wanted)


def main(rank, rendezvous):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    dist.init_process_group("gloo", store=dist.FileStore(rendezvous, 4), rank=rank, world_size=4)
    line, square = init_device_mesh("cpu", (4,)), init_device_mesh("cpu", (2, 2))
    with operators_on_cpu.registered():
        check_any_placements_give_the_whole_calls_result([line, square])
        check_a_tensor_parallel_layer_reduces_once_inside(line)
        check_no_write_is_lost(line)
        check_rope_append_kv_keeps_the_shards_of_its_caches(line)
        check_gradients_are_sharded_like_their_inputs(line)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.multiprocessing.start_processes(main, (sys.argv[1],), nprocs=4, start_method="fork")

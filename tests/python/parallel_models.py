"""A program for torchrun, whose two ranks run accelerated models over gloo. Its arguments are a folder and a device."""

import contextlib
import copy
import faulthandler
import os
import sys
import warnings
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch.distributed.tensor import DTensor, Replicate, init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from transformers import DistributedConfig

import small_models
from tilemint.transformers import accelerate

FOLDER, DEVICE = Path(sys.argv[1]), sys.argv[2]
DTYPE = torch.float32 if DEVICE == "cpu" else torch.bfloat16


def logits_of(model):
    tokens, mask = small_models.tokens_and_mask("left", DEVICE)
    out = model(tokens[:, :11], attention_mask=mask[:, :11])
    steps = [out.logits[mask[:, :11].bool()]]
    for end in (12, 13, 14) if model.can_generate() else ():
        step = model(tokens[:, end - 1 : end], attention_mask=mask[:, :end], past_key_values=out.past_key_values)
        steps.append(step.logits[:, 0])
    return torch.cat(steps)


def check(sharded, whole):
    assert any(isinstance(parameter, DTensor) for parameter in sharded.parameters())
    wanted = logits_of(whole)
    stock = (logits_of(copy.deepcopy(whole).to(DTYPE)) - wanted).norm()
    assert (logits_of(accelerate(sharded)) - wanted).norm() <= max(1.5 * stock, 2e-5 * wanted.norm()), type(whole)


def check_the_plans_of_transformers(mesh):
    for family in ("llama", "gemma3_text", "qwen3_moe", "deepseek_v3", "gpt_oss"):
        whole = small_models.made(family, DEVICE)
        if dist.get_rank() == 0:
            whole.save_pretrained(FOLDER / family)
        dist.barrier()
        plan = DistributedConfig(tp_size=2, enable_expert_parallel=family == "gpt_oss")
        check(
            type(whole).from_pretrained(FOLDER / family, dtype=DTYPE, distributed_config=plan, device_mesh=mesh), whole
        )


def check_the_plans_of_pytorch(mesh):
    whole, prefix = small_models.made("bert", DEVICE), "bert.encoder.layer.*"
    plan = {f"{prefix}.{name}": ColwiseParallel() for name in ("attention.self.[qkv]*", "intermediate.dense")}
    plan |= {f"{prefix}.{name}.dense": RowwiseParallel() for name in ("attention.output", "output")}
    check(parallelize_module(copy.deepcopy(whole).to(DTYPE), mesh, plan), whole)
    gathering = {f"{prefix}.output.dense": ColwiseParallel(output_layouts=Replicate())}
    with pytest.warns(match="sharded otherwise"):
        check(parallelize_module(copy.deepcopy(whole).to(DTYPE), mesh, gathering), whole)


def all_gathered(shard, ranks, _group):
    """In place of DTensor's all-gather, with which PyTorch's gloo reads CUDA tensors as host memory and crashes."""
    shards = [torch.empty_like(shard) for _ in range(ranks)]
    dist.all_gather(shards, shard)
    return torch.cat(shards)


if __name__ == "__main__":
    faulthandler.enable()
    warnings.filterwarnings("error", "tilemint")
    torch.manual_seed(0)
    dist.init_process_group("gloo")
    if DEVICE == "cuda":
        os.environ["LOCAL_RANK"] = "0"  # by which transformers chooses the GPU
        torch.cuda.set_device(0)
        torch.library.register_kernel("_c10d_functional::all_gather_into_tensor", "cuda", all_gathered)
    two = init_device_mesh(DEVICE, (2,), mesh_dim_names=("tp",))
    with torch.no_grad(), small_models.on_cpu() if DEVICE == "cpu" else contextlib.nullcontext():
        check_the_plans_of_transformers(two)
        check_the_plans_of_pytorch(two)
    dist.destroy_process_group()

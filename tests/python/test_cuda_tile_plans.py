"""The built-in operations' plans in CUDA Tile C++.

As a program, this writes their kernels to a bundle, for a GPU host that lacks the toolchain.
"""

import json
import math

import pytest

import tilemint
from support import BUILD, CUDA_TILE, cannot_run, opcodes_in, program

BUNDLE = BUILD / "cuda_tile_plans.bundle"
# One size for each tile configuration.
SIZES = ["m=100 n=136", "m=1400 n=1408", "m=1400 n=3000", "m=1400 n=2816"]
LINES = [
    *(f"gemm {size} k=200 dtype=bf16" for size in SIZES),
    "gemm m=1400 n=2816 k=200 dtype=bf16 epilogue=bias+gelu",
    "gemm m=1400 n=1408 k=200 dtype=bf16 epilogue=bias+gate_bias+swiglu+residual",
    "gemm m=200 n=136 k=72 dtype=f16 layout=tn out=f32 epilogue=alpha+beta+relu",
    "gemm m=200 n=131 k=77 dtype=f16 layout=nn out_layout=t epilogue=bias:f32:column+gelu_tanh",
    "gemm m=200 n=136 k=1000 batch=5 b_batch=1 dtype=bf16 layout=tt epilogue=gate+gelu",
    "gemm m=1 n=8 k=8 batch=3 dtype=bf16 epilogue=silu+residual",
    "attention batch=2 heads=16 kv_heads=4 q=1000 dim=128 causal=1 dtype=bf16",
    "attention heads=3 q=200 kv=333 dim=128 dtype=bf16",
    "attention batch=2 heads=16 q=1000 kv=700 dim=64 window_left=100 window_right=300 dtype=f16",
    "attention heads=2 q=130 kv=900 dim=40 causal=1 top_left=1 dtype=f16",
    "attention batch=2 heads=16 q=1000 dim=192 v_dim=128 window=300 causal=1 dtype=bf16",
    "attention batch=3 heads=4 kv_heads=1 q=1 kv=500 dim=256 dtype=bf16",
]


@pytest.fixture
def forced(monkeypatch):
    if CUDA_TILE.is_dir():
        setting = {"toolkit": str(CUDA_TILE)}
    elif BUNDLE.is_file():
        setting = {"cache_path": str(BUNDLE)}
    else:
        cannot_run(f"neither {CUDA_TILE} nor {BUNDLE} is there")
    setting["lowering"] = "cuda_tile"
    for name, value in setting.items():
        monkeypatch.setenv(f"TILEMINT_{name.upper()}", value)
    tilemint.configure(**setting)
    yield
    monkeypatch.undo()
    tilemint.configure(**dict.fromkeys(setting))


@pytest.mark.parametrize("target", ["sm_100a", "sm_103a"])
@pytest.mark.parametrize("line", [LINES[4], LINES[10]])
def test_they_reach_tcgen05(tmp_path, line, target):
    if not CUDA_TILE.is_dir():
        pytest.skip(f"{CUDA_TILE} is not installed")
    cubin = tmp_path / "kernel.cubin"
    words = ("compile", "--target", target, "--cubin", cubin, *line.split())
    program(*words, TILEMINT_TOOLKIT=CUDA_TILE, TILEMINT_LOWERING="cuda_tile")
    opcodes = opcodes_in(cubin)
    assert {"UTCHMMA", "LDTM", "UTMALDG"} <= opcodes
    assert "HMMA" not in opcodes


def test_a_family_is_refused_since_its_cubin_would_serve_only_one_gpu():
    if not CUDA_TILE.is_dir():
        pytest.skip(f"{CUDA_TILE} is not installed")
    variables = {"TILEMINT_TOOLKIT": CUDA_TILE, "TILEMINT_LOWERING": "cuda_tile"}
    assert "no family targets" in program("compile", "--target", "sm_100f", LINES[0], status=None, **variables).stderr


@pytest.mark.gpu
@pytest.mark.parametrize("line", LINES)
def test_each_kind_of_problem_is_right(forced, line):
    assert json.loads(program("compile", "--json", line).stdout.splitlines()[0])["kernel"].startswith("cuda_tile_")
    assert json.loads(program("run", "--json", line).stdout)["passed"]


@pytest.mark.gpu
def test_gemm_takes_strided_and_broadcast_tensors(torch, forced):
    def integers(*shape):
        return torch.randint(-3, 4, shape, device="cuda").bfloat16()

    b = integers(3, 136, 400)[..., 8:208].mT
    for a in (integers(100, 3, 200).transpose(0, 1), integers(1, 1, 200).expand(3, 100, 200)):
        whole = torch.full((3, 101, 144), math.nan, device="cuda", dtype=a.dtype)
        tilemint.gemm(a, b, out=whole[:, :100, :136])
        assert torch.equal(whole[:, :100, :136], (a.double() @ b.double()).bfloat16())
        assert whole[:, 100:].isnan().all()
        assert whole[..., 136:].isnan().all()


@pytest.mark.gpu
@pytest.mark.parametrize("gain", [1, 1e4])
def test_attention_gives_the_log_sum_exp_and_zeros_for_rows_without_keys(torch, forced, gain):
    q = gain * torch.randn(2, 200, 4, 128, device="cuda", dtype=torch.bfloat16).transpose(1, 2)
    k, v = torch.randn(2, 1, 2, 150, 128, device="cuda", dtype=torch.bfloat16).expand(2, 2, 2, 150, 128)
    out, lse = tilemint.attention(q, k, v, causal=True, return_lse=True)
    scores = q.double() @ k.double().repeat_interleave(2, 1).mT / math.sqrt(128)
    scores.masked_fill_(torch.ones_like(scores, dtype=torch.bool).triu(-49), -math.inf)
    wanted = scores.softmax(-1).nan_to_num() @ v.double().repeat_interleave(2, 1)
    assert (out - wanted).norm() <= 2**-8 * wanted.norm()
    assert not out[:, :, :50].any()
    torch.testing.assert_close(lse, scores.logsumexp(-1).float(), rtol=1e-5, atol=1e-5 * gain)


@pytest.mark.gpu
@pytest.mark.parametrize("line", [LINES[2], LINES[10]])
def test_the_tuner_checks_and_times_both_kinds(forced, cache, line):
    tuning = json.loads(program("tune", "--json", "--seconds", "20", line).stdout)
    assert tuning["default_choice"].endswith("cuda_tile")
    assert tuning["rejected"] == 0
    [record] = cache.rglob("*.json")
    timed = json.loads(record.read_text())["runs"][0]["timings"]
    assert sum(name.endswith("cuda_tile") for name in timed) >= 2
    assert any("cuda_tile" not in name for name in timed)


if __name__ == "__main__":
    tilemint.configure(toolkit=str(CUDA_TILE), lowering="cuda_tile")
    print(tilemint.export_bundle(BUNDLE, "\n".join(LINES), ["sm_90a", "sm_90a:114"]))

"""Cards other than Hopper: what their code holds, and their plans and branches of #if, run on Hopper."""

import json
import os

import pytest

from support import BUILD, FULL, MOCK_DRIVER, cannot_run, opcodes_in, origin, program

CARDS = {  # the capability, the shared memory of a block in KiB, and the multiprocessors
    "sm_80": (80, 163, 108),
    "sm_86": (86, 99, 84),
    "sm_89": (89, 99, 142),
    "sm_100a": (100, 227, 148),
    "sm_120a": (120, 99, 170),
}
if FULL:
    CARDS |= {"sm_87": (87, 163, 16), "sm_103a": (103, 227, 160), "sm_110a": (110, 227, 20), "sm_121a": (121, 99, 48)}
TCGEN05 = """
__global__ void fence(int* x) { asm volatile("tcgen05.fence::before_thread_sync;"); *x = 1; }
"""
BLOCK_SCALED = """
__global__ void product(float* d, unsigned x) {
  asm("mma.sync.aligned.m16n8k32.row.col.kind::mxf8f6f4.block_scale.scale_vec::1X.f32.e4m3.e4m3.f32.ue8m0"
      " {%0, %1, %2, %3}, {%4, %4, %4, %4}, {%4, %4}, {%0, %1, %2, %3}, %4, {0, 0}, %4, {0, 0};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(x));
}
"""


@pytest.mark.parametrize("target", ["sm_100a", "sm_120a"])
@pytest.mark.parametrize("line", ["gemm m=4096 n=4096 k=4096", "attention batch=4 heads=32 q=4096 dim=128"])
def test_blackwell_loads_by_tma(tmp_path, target, line):
    program("compile", "--target", target, "--cubin", tmp_path / "kernel.cubin", f"{line} dtype=bf16")
    opcodes = opcodes_in(tmp_path / "kernel.cubin")
    assert {"UTMALDG", "HMMA", "USETMAXREG"} <= opcodes
    assert "LDGSTS" not in opcodes
    assert b"syscall" not in (tmp_path / "kernel.cubin").read_bytes()


def test_a_kernel_that_multicasts_and_fills_the_shared_memory_suits_sm_120(tmp_path):
    program(
        "compile",
        "--target",
        "sm_120",
        "--cubin",
        tmp_path / "k.cubin",
        "--source",
        "examples/kernels/matmul.cuh",
        "matmul<bf16>",
    )
    assert "UTMALDG" in opcodes_in(tmp_path / "k.cubin")
    assert b"syscall" not in (tmp_path / "k.cubin").read_bytes()


@pytest.mark.parametrize(
    ("text", "kernel", "asked", "target"),
    [
        (TCGEN05, "fence", "sm_100", "sm_100a"),
        (TCGEN05, "fence", "sm_100f", "sm_100f"),
        (TCGEN05, "fence", "sm_103a", "sm_103a"),
        (BLOCK_SCALED, "product", "sm_120a", "sm_120a"),
        (BLOCK_SCALED, "product", "sm_120f", "sm_120f"),
    ],
)
def test_a_kernel_may_use_its_architectures_own_instructions(cache, tmp_path, text, kernel, asked, target):
    (tmp_path / "own.cu").write_text(text)
    words = ("compile", "--json", "--source", tmp_path / "own.cu", kernel, "--target")
    assert json.loads(program(*words, asked).stdout)["target"] == target
    assert "not supported" in program(*words, "sm_90a", status=1).stderr


def test_a_familys_cubin_serves_its_later_gpus_but_is_not_compiled_for_them(cache):
    line = "rope tokens=1 heads=1 dim=64 dtype=f16"

    def is_served(capability):
        variables = {"MOCK_DRIVER_CAPABILITY": capability, "TILEMINT_JIT": "off", **MOCK_DRIVER}
        return "no cache or bundle" not in program("run", line, status=1, **variables).stderr

    program("compile", "--target", "sm_103f", line)
    assert [is_served(capability) for capability in (100, 103, 110)] == [False, True, False]
    program("compile", "--target", "sm_100f", line)
    assert [is_served(capability) for capability in (100, 103, 110)] == [True, True, False]
    assert origin(program("compile", "--json", "--target", "sm_103a", line)) == "compiler"


def test_a_family_needs_a_later_nvrtc_than_its_architecture(tmp_path, cache, tiny):
    (tmp_path / "old").mkdir()
    for name in ("libnvrtc.so.12", "libnvrtc-builtins.so.12.8"):
        (tmp_path / "old" / name).write_text("not a library")
    words = [word for word in tiny if word not in ("--target", "sm_80")]
    assert "old/libnvrtc" in program(*words, "--target", "sm_100a", status=1, TILEMINT_TOOLKIT=tmp_path / "old").stderr
    program(*words, "--target", "sm_100f", TILEMINT_TOOLKIT=tmp_path / "old")


def test_an_error_in_a_tile_kernels_ptx_shows_that_line(tmp_path):
    (tmp_path / "typo.cuh").write_text(
        '#include "tile/tile.cuh"\nstruct typo { static constexpr tile::Shape shape{1, 32};\n'
        'static void run(auto, tile::Tensor<int>) { asm volatile("membar.gll;"); } };'
    )
    result = program("compile", "--target", "sm_120a", "--source", tmp_path / "typo.cuh", "typo", status=1)
    assert "of the PTX is: membar.gll;" in result.stderr


@pytest.mark.parametrize("target", ["sm_80", "sm_100a"])
def test_a_cubin_has_no_unused_constants(tmp_path, target):
    program("compile", "--target", target, "--cubin", tmp_path / "kernel.cubin", "softmax cols=1000 dtype=f32")
    assert b"_ZN4tile" not in (tmp_path / "kernel.cubin").read_bytes()


@pytest.mark.gpu
@pytest.mark.parametrize("target", CARDS)
def test_every_operation_is_right_with_the_plans_of(cache, tmp_path, target):
    """See tests/support/other_card.cpp. It needs ptxas in PATH."""
    own = json.loads(program("info", "--json").stdout)
    if own["devices"][0]["target"] != "sm_90a":
        cannot_run("only Hopper stands in for the other cards")
    capability, kib, sm_count = CARDS[target]
    (tmp_path / "libreal_driver.so").symlink_to(own["driver"]["path"])
    (tmp_path / "libcuda.so.1").symlink_to(BUILD / "mock_driver/libother_card.so")
    result = program(
        *("selftest", "--json", "--report", tmp_path / "report.json"),
        status=None,
        # Blocks that wait for one another must all run at once.
        OTHER_CARD=f"{capability}:{1024 * kib}:{min(sm_count, own['devices'][0]['sm_count'])}",
        LD_LIBRARY_PATH=os.pathsep.join([str(tmp_path), *filter(None, [os.getenv("LD_LIBRARY_PATH")])]),
        TILEMINT_DUMP_DIR=tmp_path / "dump",
        TILEMINT_LOWERING="mma_sync" if capability >= 100 else None,  # Hopper cannot run their CUDA Tile cubins
    )
    assert result.stdout, result.stderr
    report = json.loads(result.stdout)
    assert report["machine"]["target"] == target
    assert [check for check in report["checks"] if not check["passed"]] == []

"""What the author of a tile kernel is told: by the compiler, and by the kernel itself."""

import pytest

import tilemint
from support import ROOT, python

MATMUL = """#include "tile/tile.cuh"
using namespace tile;
struct kernel {
  using A = Input<bf16, %(side)d, %(side)d>;
  using B = Input<bf16, 32, 64>;
  static constexpr Shape shape{128, 64};
  %(members)s
  static void run(auto block, FixedRing<2, A, B> ring, A a, B b, Tensor<f32> c) {
    auto sum = zeros(block);
    for_each(block, ring, steps(64, 64), [&](Index k) { return Loads{a.at(0, k), b.at(k, 0)}; },
             [&](Index, const auto& left, const auto& right) {
               %(statement)s
             });
    store(c.at(0, 0), sum);
  }
};
"""
STATEMENT_LINE, LOOP_END_LINE = 12, 13


def compiled(statement="", members="", side=128, target="sm_90a"):
    source = MATMUL % {"statement": statement, "members": members, "side": side}
    return tilemint.Template(source, name="mine.cuh").instantiate("kernel").compile(target)


def error_of(**given):
    with pytest.raises(tilemint.Error) as caught:
        compiled(**given)
    return str(caught.value)


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("mma(sum, left, right);", ["columns must match", "128 x 128 of bf16 in shared memory, 32 x 64 of bf16"]),
        ("if (scalar(row_sum(col_sum(sum))) > 0) sum += 1;", ["cannot branch"]),
        ("sum += zeros<f32, 3, 64>(block);", ["do not fit together", "3 x 64"]),
        ("sum += interleave(columns<0, 32>(sum), columns<32, 32>(sum));", ["different layouts", "like("]),
        ("sum = keep_before(row_indices<64>(block), sum, 0);", ["one for each row"]),
        ("store(c.at(0, 0), columns<60, 8>(sum));", ["not all in the tile"]),
    ],
)
def test_a_broken_rule_is_reported_once_at_the_users_line(statement, words, target):
    message = error_of(statement=statement, target=target)
    assert message.count("error:") == 1, message
    assert f"mine.cuh({STATEMENT_LINE}): error:" in message
    assert [word for word in words if word not in message] == []


@pytest.mark.parametrize("wrapped", ["Constant<%s>", "ReadOnce<%s>", "Multicast<%s, 2>", "Unpadded<%s>"])
def test_a_wrapper_of_inputs_refuses_a_tensor(wrapped):
    message = error_of(members=f"using W = {wrapped % 'Tensor<const bf16>'};")
    assert message.count("error:") == 1, message
    assert "not a Tensor" in message


def test_too_much_shared_memory_is_reported_with_the_bytes():
    message = error_of(side=256)
    assert message.count("error:") == 1, message
    assert f"mine.cuh({LOOP_END_LINE}): error:" in message
    assert "273408 bytes needed and 232448 available" in message


def test_a_users_assertion_keeps_its_characters():
    assert '"set `x` to @y"' in error_of(statement='static_assert(sizeof(left) == 0, "set `x` to @y");').splitlines()[1]


def warnings_of(**given):
    return [line for line in compiled(**given).log.splitlines() if "warning" in line]


@pytest.mark.parametrize(
    "statement", ["sum = cast<f32>(sum * 1.702);", "sum *= 0.5;", "sum = cast<f32>(max(0.0, sum));"]
)
def test_a_double_scalar_draws_a_warning_at_its_line(statement):
    (warning,) = warnings_of(statement=statement)
    assert f"mine.cuh({STATEMENT_LINE})" in warning
    assert "f64" in warning


def test_tritons_members_draw_warnings_that_name_ours():
    stages, warps = warnings_of(members="static constexpr int num_stages = 3, num_warps = 8;")
    assert "FixedRing" in stages
    assert "'warps'" in warps


def test_what_is_meant_draws_no_warning():
    members = "static constexpr int num_stages = 2, num_warps = 8, warps = num_warps;"
    assert warnings_of(members=members, statement="sum = cast<f32>(cast<f64>(sum * 1.5F) * 1.702);") == []


@pytest.mark.parametrize(
    "name",
    [
        "mla_decode<bf16>",
        "conv2d<bf16>",
        "gathered_experts<bf16>",
        "sparse_attention<bf16, 128>",
        "mamba2<bf16, 64, 128>",
        "mamba2<bf16, 128, 256>",
    ],
)
def test_an_example_neither_spills_nor_waits_for_each_product(name):
    source = tilemint.Template.from_file(ROOT / "examples" / "kernels" / f"{name.partition('<')[0]}.cuh")
    binary = source.instantiate(name).compile("sm_90a")
    assert binary.spill_bytes == 0
    assert "serialized" not in binary.log
    assert "warning" not in binary.log


def test_adding_a_whole_accumulator_atomically_does_not_spill():
    statement = "atomic_add(c.at(0, 0), dot(left, load(block, wide, w.at(0, 0))));"
    source = MATMUL % {"statement": statement, "members": "using W = Input<bf16, 128, 256>;", "side": 128}
    source = source.replace("A a, B b,", "FixedRing<1, W> wide, A a, B b, W w,")
    assert tilemint.Template(source).instantiate("kernel").compile("sm_90a").spill_bytes == 0


COMPLAIN = """
import sys, torch, tilemint
kernel = tilemint.Template.from_file("tests/language/kernels/primitives.cuh").instantiate(sys.argv[1])
x = torch.arange(1024, device="cuda").reshape(64, 16).bfloat16()
kernel(x, True)
torch.cuda.synchronize()
x[63, 15] = -1
kernel(x, False)
torch.cuda.synchronize()
"""


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["complains", "complains<8>"])
def test_a_kernel_prints_each_element_once_and_stops_at_a_failed_assertion(name):
    done = python("-c", COMPLAIN, name, status=1)
    elements = [f"block 0: x[{row}, {col}] = {16 * row + col}" for row in range(2) for col in range(2)]
    assert sorted(done.stdout.splitlines()) == ["block 0: cols = 16", *elements]
    assert "primitives.cuh:" in done.stderr
    assert "x is negative" in done.stderr

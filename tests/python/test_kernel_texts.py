"""The kernels as a reader sees them."""

import re

import pytest

from support import ROOT, tutorial_blocks


@pytest.mark.parametrize(
    ("file", "call"),
    [("gemm/kernel.cuh", "accumulate("), ("attention/chained.cuh", "chain("), ("rows/kernel.cuh", "row_sum(")],
)
def test_a_kernel_has_no_thread_barrier_or_ptx(file, call):
    code = re.sub(r"//.*", "", (ROOT / "kernels_templates" / file).read_text())
    assert call in code
    assert not re.search(r"thread|lane|warp|barrier|sync|asm|ptx", code)


@pytest.mark.parametrize("block", tutorial_blocks("cpp"), ids=lambda block: block.splitlines()[0])
def test_the_tutorials_cpp_is_taken_from_the_examples(block):
    sources = (path for path in (ROOT / "examples").rglob("*") if path.suffix in (".cpp", ".cu", ".cuh"))
    assert any(block in path.read_text(encoding="utf-8") for path in sources), block

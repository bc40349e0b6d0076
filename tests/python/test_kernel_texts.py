"""The kernels as a reader sees them."""

import re

import pytest

from support import ROOT, tutorial_blocks


def test_the_gemm_body_has_no_thread_barrier_or_ptx():
    def function(file, start):
        text = (ROOT / "kernels_templates" / file).read_text()
        return re.search(rf"^  {start}\(.*?^  }}\n", text, re.DOTALL | re.MULTILINE)[0]

    body = function("gemm/kernel.cuh", "static void run") + function("gemm/operands.cuh", "TILE_INLINE static auto multiply")
    assert "store(" in body
    assert "accumulate(" in body
    assert not re.search(r"thread|lane|warp|barrier|sync|asm|ptx", body)


def test_the_attention_kernel_has_no_thread_barrier_or_ptx():
    text = (ROOT / "kernels_templates/attention/kernel.cuh").read_text()
    assert "chain(" in text
    assert not re.search(r"thread|lane|warp|barrier|sync|asm|ptx", text)


@pytest.mark.parametrize("block", tutorial_blocks("cpp"), ids=lambda block: block.splitlines()[0])
def test_the_tutorials_cpp_is_taken_from_the_examples(block):
    sources = (path for path in (ROOT / "examples").rglob("*") if path.suffix in (".cpp", ".cu", ".cuh"))
    assert any(block in path.read_text(encoding="utf-8") for path in sources), block

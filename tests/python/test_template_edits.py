"""What stays cached when a built-in header changes. A copy of the library with one edit is the next version."""

import json
import shutil

import pytest

from support import LIBRARY, PROGRAM, ROOT, origin, program, run

SOFTMAX = "softmax rows=2 cols=64 dtype=f32"
KERNEL = "\n__global__ void k() {}\n"


@pytest.fixture
def edited(tmp_path):
    """Gives the program of a library in which a header's first line, a comment, differs."""

    def edit(header):
        root = tmp_path / header.replace("/", "_")
        for folder in "bin", "lib":
            (root / folder).mkdir(parents=True)
        text = (ROOT / "kernels_templates" / header).read_bytes()
        library = LIBRARY.read_bytes()
        assert (text[:3], library.count(text)) == (b"// ", 1)
        (root / "lib/libtilemint.so.0").write_bytes(library.replace(text, b"//!" + text[3:]))
        shutil.copy(LIBRARY.with_name("tilemint-compiler"), root / "lib")
        (root / "toolkit").symlink_to(LIBRARY.parents[1] / "toolkit")
        copy = shutil.copy(PROGRAM, root / "bin")
        return lambda *words, **options: run(copy, *words, **options)

    return edit


def compile_words(*words):
    return ["compile", "--json", "--target", "sm_80", *words]


def counts(result):
    contents = json.loads(result.stdout)
    return contents["kernels"], contents["stale_kernels"]


def test_an_edit_recompiles_only_the_kernels_that_include_the_header(cache, edited):
    softmax, conditional = compile_words(SOFTMAX), compile_words("conditional")
    assert [origin(program(*words)) for words in (softmax, conditional)] == ["compiler", "compiler"]
    for header, origins in {
        "condition.cuh": ["cache", "compiler"],
        "tile/tile.cuh": ["compiler", "cache"],
        "tuning.cuh": ["cache", "cache"],
    }.items():
        later = edited(header)
        assert [origin(later(*words)) for words in (softmax, conditional)] == origins, header


@pytest.mark.parametrize(
    ("text", "header", "expected"),
    [
        ("", "fault.cuh", "cache"),
        ('// #include "fault.cuh"', "fault.cuh", "cache"),
        ("", "tile/core/description.cuh", "cache"),
        ("", "instance/plain.cuh", "compiler"),
        ('#include "fault.cuh"', "fault.cuh", "compiler"),
        ('#include "own.cuh"', "fault.cuh", "compiler"),
        ("#if __CUDA_ARCH__ > 0\n#  include <fault.cuh>\n#endif", "fault.cuh", "compiler"),
        ("#if __CUDA_ARCH__ < 0\n#  include <fault.cuh>\n#endif", "fault.cuh", "cache"),
        ('#define NAME "fault.cuh"\n#include NAME', "fault.cuh", "compiler"),
        ('/* Of the library. */ #include "fault.cuh"', "fault.cuh", "compiler"),
        ('#include \\\n"fault.cuh"', "fault.cuh", "compiler"),
        ('#if !__has_include("fault.cuh")\n#error\n#endif', "fault.cuh", "compiler"),
    ],
)
def test_the_key_covers_a_header_however_it_is_included(cache, edited, tmp_path, text, header, expected):
    (tmp_path / "own.cuh").write_text('#include "fault.cuh"')
    (tmp_path / "kernel.cu").write_text(text + KERNEL)
    words = compile_words("--source", tmp_path / "kernel.cu", "k")
    program(*words)
    assert origin(edited(header)(*words)) == expected


def test_the_key_covers_the_headers_of_a_link_input(cache, edited, tmp_path):
    (tmp_path / "kernel.cu").write_text(KERNEL)
    (tmp_path / "linked.cu").write_text('#include "fault.cuh"\nint linked() { return 1; }')
    words = compile_words("--source", tmp_path / "kernel.cu", "--link", tmp_path / "linked.cu", "k")
    program(*words)
    later = edited("fault.cuh")
    assert "is empty" in later("cache", "export", tmp_path / "bundle", status=1).stderr
    assert origin(later(*words)) == "compiler"
    assert origin(edited("condition.cuh")(*words)) == "cache"


def test_a_bundle_serves_the_kernels_whose_headers_are_the_same(cache, edited, tiny, tmp_path):
    conditional, bundle = compile_words("conditional"), tmp_path / "bundle"
    program(*tiny)
    program(*conditional)
    assert counts(program("cache", "export", "--json", bundle)) == (2, 0)
    later = edited("condition.cuh")
    assert counts(later("cache", "export", "--json", tmp_path / "later")) == (1, 0)

    layered = {"TILEMINT_CACHE_DIR": "off", "TILEMINT_CACHE_PATH": bundle, "TILEMINT_JIT": "off"}
    hit = later(*tiny, **layered)
    assert (origin(hit), hit.stderr.count(f"1 of the 2 kernels of the bundle {bundle} are stale")) == ("cache", 1)
    assert "TILEMINT_JIT is off" in later(*conditional, status=1, **layered).stderr

    imported = {"TILEMINT_CACHE_DIR": tmp_path / "imported", "TILEMINT_JIT": "off"}
    assert counts(later("cache", "import", "--json", bundle, **imported)) == (1, 1)
    assert origin(later(*tiny, **imported)) == "cache"

    whole = edited("tuning.cuh")("cache", "import", "--json", bundle, **imported)
    assert (counts(whole), whole.stderr) == ((2, 0), "")

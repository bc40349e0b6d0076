"""The files that a user names are not lost, widened or read without bound, and the user's text stays text."""

import errno
import json
import os
import re
import shlex
import struct

import pytest

import tilemint
from mock_driver import refused
from support import BUILD, MOCK_DRIVER, PROGRAM, entries_in, program, python, run


def limited(limit, *words, **options):
    """The program under a limit of the shell's."""
    return run("sh", "-c", f'ulimit {limit} && exec "$@"', "sh", PROGRAM, *words, **options)


@pytest.fixture
def bundle(tiny, tmp_path):
    """It is made from the cache `filled`."""
    program(*tiny, TILEMINT_CACHE_DIR=tmp_path / "filled")
    program("cache", "export", tmp_path / "good.bundle", TILEMINT_CACHE_DIR=tmp_path / "filled")
    return tmp_path / "good.bundle"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "mistyped, is empty"),
        (", '# none', ['sm_80']", "list of problems for the bundle .* is empty"),
        (", 'gemm m=0 n=8 k=8 dtype=f16', ['sm_80']", "has 1 kernels, and is not replaced by one that has none"),
    ],
)
def test_an_export_of_nothing_is_refused_and_the_old_bundle_stays(bundle, tmp_path, arguments, cause):
    before = bundle.read_bytes()
    code = f"import tilemint; tilemint.export_bundle({str(bundle)!r}{arguments})"
    message = python("-c", code, status=1, TILEMINT_CACHE_DIR=tmp_path / "mistyped").stderr
    assert re.search(f"InvalidArgumentError: .*{cause}", message)
    assert bundle.read_bytes() == before


def test_an_export_keeps_the_mode_and_a_link(bundle, tmp_path):
    bundle.write_bytes(b"")
    bundle.chmod(0o600)
    (tmp_path / "link").symlink_to(bundle.name)
    program("cache", "export", tmp_path / "link", TILEMINT_CACHE_DIR=tmp_path / "filled")
    assert ((tmp_path / "link").is_symlink(), bundle.stat().st_mode & 0o777) == (True, 0o600)
    assert b"tiny" in bundle.read_bytes()


@pytest.mark.parametrize("victim", ["header.cuh", "good.bundle", "program"])
def test_the_cubin_overwrites_nothing_else(tiny, bundle, tmp_path, victim):
    (tmp_path / "header.cuh").write_text("// mine")
    (tmp_path / "program").write_bytes(PROGRAM.read_bytes()[:4096])
    before = (tmp_path / victim).read_bytes()
    assert "which is not a cubin" in program(*tiny, "--cubin", tmp_path / victim, status=2).stderr
    assert (tmp_path / victim).read_bytes() == before


def test_a_cubin_is_replaced_whole_or_not_at_all_and_keeps_its_mode(cache, tiny, tmp_path):
    (tmp_path / "out").mkdir()
    cubin, other = tmp_path / "out/k.cubin", [*tiny[:-1], "tiny<i32>"]
    program(*tiny, "--cubin", cubin)
    program(*other, "--cubin", "/dev/null")
    cubin.chmod(0o640)
    before = cubin.read_bytes()
    assert f"cannot write {cubin}: File too large" in limited("-f 1", *other, "--cubin", cubin, status=1).stderr
    assert (cubin.read_bytes(), list(cubin.parent.iterdir())) == (before, [cubin])
    program(*other, "--cubin", cubin)
    assert (cubin.read_bytes() != before, cubin.stat().st_mode & 0o777) == (True, 0o640)


def test_compile_fails_where_the_cache_cannot_keep_one_kernel_or_all(cache, tiny):
    assert "does not fit a TILEMINT_CACHE_SIZE of 1024" in program(*tiny, status=1, TILEMINT_CACHE_SIZE="1K").stderr
    program(*tiny)
    size = entries_in(cache)[0].stat().st_size * 3 // 2
    result = program(*tiny, "--target", "sm_86", status=1, TILEMINT_CACHE_SIZE=size)
    assert "cannot keep 1 of these 2 kernels" in result.stderr
    assert f"TILEMINT_CACHE_SIZE is {size}" in result.stderr


def test_compile_fails_in_the_library_too_but_an_export_needs_no_cache(cache, tmp_path):
    code = f"""
import tilemint
try:
    tilemint.compile("conditional", "sm_90a")
except tilemint.FileError as error:
    print(error)
print(tilemint.export_bundle({str(tmp_path / "bundle")!r}, "conditional", ["sm_90a"]).kernels)
tilemint.configure(cache_size="1G")
print(len(tilemint.compile("conditional", "sm_90a")), tilemint.cache_contents().kernels)
"""
    error, exported, stored = python("-c", code, TILEMINT_CACHE_SIZE="1K").stdout.splitlines()
    assert ("not in the cache: an entry of" in error, exported, stored) == (True, "1", "1 1")


def test_tune_fails_where_its_result_cannot_be_stored(cache):
    full = {"LD_PRELOAD": BUILD / "mock_driver/libfaults.so", "TEST_FAULT": f"write:{errno.ENOSPC}"}
    result = program("tune", "--seconds", "0", "softmax rows=8 cols=8 dtype=f32", status=1, **full, **MOCK_DRIVER)
    assert re.search(f"the tuning results are not in the cache: .*{os.strerror(errno.ENOSPC)}", result.stderr)


@pytest.mark.parametrize("name", ["zero", "zero.ptx", "zero.ltoir"])
def test_an_endless_link_input_is_refused(tiny, tmp_path, name):
    (tmp_path / name).symlink_to("/dev/zero")
    assert f"{name} is too large: the limit" in limited("-v 1500000", *tiny, "--link", tmp_path / name, status=2).stderr


@pytest.mark.parametrize(
    ("size", "is_one_section", "cause"), [(2**32, False, "unknown kind 0"), (300 << 20, True, "checksum is wrong")]
)
def test_a_damaged_bundle_that_memory_cannot_hold_is_refused_as_damaged(bundle, cache, size, is_one_section, cause):
    section = struct.pack("QQ", 5, size - 56) if is_one_section else b""
    bundle.write_bytes(bundle.read_bytes()[:32] + struct.pack("Q", size) + section)
    os.truncate(bundle, size)
    message = limited("-v 200000", "cache", "import", bundle, status=1).stderr
    assert re.search(f"cannot use the bundle {bundle}: .*{cause}", message)


def test_latin_1_in_a_kernel_reaches_the_compiler_as_it_is(tmp_path):
    source = tmp_path / "kernel.cu"
    lines = (f'static_assert("{chr(n)}"[0] == char({n}));  /*{chr(n)}*/ // {chr(n)}\n' for n in range(128, 256))
    source.write_text("".join(lines) + "__global__ void k() {}", encoding="latin-1")
    assert tilemint.Template.from_file(source).instantiate("k").compile("sm_80").cubin
    source.write_text("__global__ void k() { unknown(); }  // é", encoding="latin-1")
    with pytest.raises(tilemint.CompileError, match=r"unknown.*// \N{REPLACEMENT CHARACTER}"):
        tilemint.Template.from_file(source).instantiate("k").compile("sm_80")


def test_a_list_in_latin_1_opens_with_its_comments_and_no_break_spaces(cache, tmp_path):
    listed = tmp_path / "list.txt"
    text = "# modèle\n\xa0map\xa0\xa0rows=1\xa0cols=8 dtype=f32 extras=a expression=a+sizeof('é')  # à"
    listed.write_text(text, encoding="latin-1")
    assert json.loads(program("compile", "--json", "--target", "sm_80", "--list", listed).stdout)["from"] == "compiler"
    program("cache", "export", tmp_path / "bundle")
    assert b"a+sizeof('%E9')" in (tmp_path / "bundle").read_bytes()
    listed.write_text("modèle m=1", encoding="latin-1")
    with refused("'mod\N{REPLACEMENT CHARACTER}le' is not an operation"):
        tilemint.compile(listed, "sm_80")


def test_the_suggested_command_makes_the_missing_kernel_whatever_its_expression(cache):
    expression = "a + 'x' + sizeof(\"$(b) `c` \\\\\")"
    code = f"import tilemint; tilemint.map({expression!r}, a=tilemint.Buffer(8, 'f32'))"
    message = python("-c", code, status=1, TILEMINT_JIT="off", **MOCK_DRIVER).stderr
    run("sh", "-c", shlex.quote(str(PROGRAM)) + message.partition("To make them: tilemint")[2])
    python("-c", code, TILEMINT_JIT="off", **MOCK_DRIVER)


def test_a_suggested_command_quotes_its_path(tiny, tmp_path):
    (cache := tmp_path / "it's open").mkdir()
    cache.chmod(0o777)
    message = program("cache", "stats", status=1, TILEMINT_CACHE_DIR=cache).stderr
    assert shlex.split(message.splitlines()[0].partition("or run ")[2]) == ["chmod", "o-w", str(cache)]


@pytest.mark.parametrize(
    "make",
    [
        tilemint.Expression,
        tilemint.Epilogue,
        tilemint.Scoring,
        lambda text: tilemint.Scoring(mask=text),
        lambda text: tilemint.Operator(text, "0"),
        lambda text: tilemint.Operator("a + b", text),
        lambda text: tilemint.Template("template <int n> __global__ void k() {}").instantiate("k", n=text),
    ],
)
def test_code_cannot_reach_beyond_its_place(make):
    faults = {
        "a) + (1": r"'\)' closes no '\('",
        "1); } int f() { return (2": r"'\)' closes no",
        "(1]": r"'\]' closes no '\['",
        "f(1": "never closed",
        "1; int m = 2": "ends the expression early",
        "1 /* one": "does not end",
    }
    for text, cause in faults.items():
        with refused(cause):
            make(text)
    make("sizeof(\")\") + ')' + [] { return 1'000; }() /* ( */")


def test_an_expression_in_a_problem_line_is_checked_too():
    line = "map rows=1 cols=8 dtype=f32 expression=a)+(1 extras=a"
    assert "closes no '('" in program("compile", "--target", "sm_90a", line, status=2).stderr


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("TILEMINT_JTI", "TILEMINT_JIT"),
        ("TILEMINT_CACHEDIR", "TILEMINT_CACHE_DIR"),
        ("TILEMNT_LOG", "TILEMINT_LOG"),
        ("tilemint_tune", "TILEMINT_TUNE"),
    ],
)
def test_a_mistyped_variable_gets_one_warning_with_the_nearest_name(given, meant):
    code = "import tilemint\nfor _ in range(2): tilemint.configure(threads=1), tilemint.cache_contents()"
    warning = f"tilemint warning: {given} is not a setting, and is ignored; the nearest is {meant}\n"
    others = {"TILELANG_LOG": 1, "TILEMINT_TEST_ANY": 1}
    assert python("-c", code, **others, **{given: "off"}).stderr == warning
    result = program("info", "--json", **{given: "off"})
    assert (result.stderr, given in json.loads(result.stdout)["settings"]) == (warning, False)

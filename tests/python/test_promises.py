"""What releases have promised, as tests/promises holds it. See CONTRIBUTING.md before changing an expectation here."""

import json
import shutil
import sys

import pytest

import interface
import tilemint
from clients import CLIENTS, check_client
from support import BUILD, MOCK_DRIVER, NO_GPU, ROOT, entries_in, origin, program, python
from tilemint._problems import lines_of

# The records are for the mock driver's device, so their times are made up. Their problems and choices are real.
PRODUCT = """
import sys, tilemint
a = tilemint.Buffer((64, 64), "bf16")
tilemint.gemm(a, a.transposed())
"""
OTHER_CALLS = """
q = tilemint.Buffer((1, 2, 512, 64), "f16")
tilemint.attention(q, q, q)
tilemint.softmax(tilemint.Buffer((64, 1024), "f32"))
x, y = tilemint.Buffer((64, 64), "f32"), tilemint.Buffer((64, 64), "f32")
space = [{"width": 64}, {"width": 128}]
print(tilemint.Template.from_file(sys.argv[1]).tune("shares", space, x, y, follow_setting=True).configuration)
"""
# How each choice shows in the name of its kernel, which the log gives.
GEMM_CHOICE = "with ptxas=-O2"
ATTENTION_CHOICE = ".queries=192"
SOFTMAX_CHOICE = ".loops=true"


@pytest.fixture
def stored(tmp_path):
    """A copy, since the library trusts no file that a loose umask has left open to all."""
    folder = shutil.copytree(ROOT / "tests/promises/stored", tmp_path / "stored")
    for path in [folder, *folder.rglob("*")]:
        path.chmod(0o700)
    return folder


def make_calls(**variables):
    return python(
        "-c", PRODUCT + OTHER_CALLS, CLIENTS / "kernels.cuh", TILEMINT_LOG="debug", **MOCK_DRIVER, **variables
    )


def with_version_2(path):
    data = path.read_bytes()
    newer = data.replace(b'"format": 1', b'"format": 2') if path.suffix == ".json" else data[:8] + b"\2" + data[9:]
    assert newer != data
    path.write_bytes(newer)
    return newer


@pytest.mark.parametrize("name", interface.FACTS)
def test_the_interface_is_the_pinned_one(name):
    facts, pinned = set(interface.FACTS[name]()), interface.pinned(name)
    assert sorted(pinned - facts) == [], "these were promised"
    assert sorted(facts - pinned) == [], "these are new; run tests/python/interface.py to pin them"


def test_a_struct_that_can_grow_has_no_padding():
    """A later member could land in it, where an older caller has left anything."""
    for name, (size, members) in interface.c_layouts().items():
        if "struct_size" in members:
            assert (members["struct_size"][0], sum(width for _, width in members.values())) == (0, size), name


@pytest.mark.parametrize("on_gpu", [False, pytest.param(True, marks=pytest.mark.gpu)])
@pytest.mark.parametrize("language", ["c", "cpp", "python"])
def test_a_client_of_the_first_release_runs(language, on_gpu):
    if language == "python":
        check_client(language, [sys.executable, CLIENTS / "client.py"], on_gpu, PYTHONPATH=ROOT / "python")
    else:
        check_client(language, [BUILD / f"bin/client_{language}"], on_gpu)


@pytest.mark.parametrize("kernel", ["masked_product<bf16>", "shares<64>", "attend<bf16>"])
def test_a_users_kernel_compiles_in_both_lowerings(kernel):
    targets = "--target", "sm_80", "--target", "sm_90a"
    result = program("compile", "--json", *targets, "--source", CLIENTS / "kernels.cuh", kernel)
    assert [json.loads(line)["spill_bytes"] for line in result.stdout.splitlines()] == [0, 0]
    assert result.stderr == ""


@pytest.mark.parametrize(
    "name", ["problems", "serving", "weights", "decoding", "rope_append", "norms", "training", "numerics"]
)
def test_a_stored_list_reads_as_the_same_problems(stored, name):
    lines = (stored / f"{name}.read.txt").read_bytes()
    assert lines_of(stored / f"{name}.txt") == lines
    assert lines_of(stored / f"{name}.read.txt") == lines


def test_a_stored_line_of_a_users_kernel_still_compiles(stored):
    result = program("compile", "--json", "--target", "sm_80", "--list", stored / "kernels.read.txt")
    names = {json.loads(line)["kernel"].partition("<")[0] for line in result.stdout.splitlines()}
    assert names == {"scale", "copy"}


def test_the_stored_lists_have_every_operation(stored):
    known = program("compile", "unknown", status=2, **NO_GPU).stderr.rpartition("starts with one of")[2]
    listed = {line.split()[0] for path in stored.glob("*.read.txt") for line in path.read_text().splitlines()}
    assert set(known.replace(",", " ").split()) == listed


def test_stored_tuning_records_still_choose(stored):
    result = make_calls(TILEMINT_CACHE_PATH=stored)
    assert [c for c in (GEMM_CHOICE, ATTENTION_CHOICE, SOFTMAX_CHOICE) if c not in result.stderr] == []
    assert (result.stdout, "tilemint warn" in result.stderr) == ("{'width': 128}\n", False)


def test_a_stored_bundle_opens_whole_and_rebuilds_into_one_that_serves(stored, cache, tmp_path):
    old, new = stored / "kernels.bundle", tmp_path / "new.bundle"
    opened = json.loads(program("cache", "import", "--json", old).stdout)
    assert (opened["kernels"] + opened["stale_kernels"], opened["tuning_records"], opened["problems"]) == (4, 2, 2)
    program("cache", "export", new, "--list", old, "--target", "sm_90a", TILEMINT_CACHE_DIR="off")
    alone = {"TILEMINT_CACHE_DIR": "off", "TILEMINT_JIT": "off", "TILEMINT_TOOLKIT": "only"}
    log = python("-c", PRODUCT, TILEMINT_CACHE_PATH=new, TILEMINT_LOG="debug", **alone, **MOCK_DRIVER).stderr
    assert GEMM_CHOICE in log


def test_a_newer_list_is_refused_by_name(tmp_path):
    (tmp_path / "newer.txt").write_text("conditional\ngemm m=8 n=8 k=8 dtype=f16 sparse=1\n")
    with pytest.raises(tilemint.InvalidArgumentError, match=r"newer\.txt.*2.*sparse"):
        tilemint.compile(tmp_path / "newer.txt", "sm_90a")


def test_a_newer_bundle_is_refused_by_name_and_left_untouched(stored, cache, tiny):
    bundle = stored / "kernels.bundle"
    newer = with_version_2(bundle)
    results = [
        program(*tiny, TILEMINT_CACHE_PATH=bundle),
        program("cache", "import", bundle, status=1),
        program("cache", "export", bundle, status=1),
        program("compile", "--list", bundle, status=1),
    ]
    assert all(str(bundle) in result.stderr and "format version 2" in result.stderr for result in results)
    python("-c", PRODUCT, TILEMINT_RECORD=bundle, **MOCK_DRIVER)
    assert bundle.read_bytes() == newer


def test_newer_records_are_named_and_left_untouched(stored):
    newer = {path: with_version_2(path) for path in stored.glob("tuning/*")}
    calls = make_calls(TILEMINT_CACHE_DIR=stored)
    assert [c for c in (GEMM_CHOICE, ATTENTION_CHOICE, SOFTMAX_CHOICE) if c in calls.stderr] == []
    assert calls.stdout == "{'width': 64}\n"
    upkeep = [program("cache", *words, TILEMINT_CACHE_DIR=stored) for words in (["verify"], ["clear", "--tuning"])]
    for result in [calls, *upkeep]:
        assert all(str(path) in result.stderr for path in newer)
        assert "format version 2" in result.stderr
    refusal = program("cache", "import", stored / "kernels.bundle", status=1, TILEMINT_CACHE_DIR=stored)
    assert "format version 2" in refusal.stderr
    assert {path: path.read_bytes() for path in stored.glob("tuning/*")} == newer


def test_verify_names_a_newer_entry_and_leaves_it_untouched(cache, tiny):
    assert origin(program(*tiny)) == "compiler"
    (entry,) = entries_in(cache)
    newer = with_version_2(entry)
    assert f"{entry} is left alone: it has format version 2" in program("cache", "verify").stderr
    assert entry.read_bytes() == newer

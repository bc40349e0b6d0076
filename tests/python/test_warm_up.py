"""Recording, compiling lists, bundles and background compiles, on the mock driver."""

import contextlib
import json
import os
import pty
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tilemint
from support import LIBRARY, MOCK_DRIVER, NO_GPU, PROGRAM, entries_in, program, python

LINES = "gemm m=64 n=64 k=64 dtype=bf16\nappend_kv batch=1 kv_heads=1 tokens=1 dim=8 dtype=f16\n"
NO_COMPILER = {"TILEMINT_TOOLKIT": "only", "TILEMINT_JIT": "off"}

CALLS = """
import tilemint
def gemm(m, n=64, k=64):
    tilemint.gemm(tilemint.Buffer((m, k), "bf16"), tilemint.Buffer((n, k), "bf16").transposed())
"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The bytes of a bundle that was exported from a cache."""
    folder = tmp_path_factory.mktemp("made")
    (folder / "list.txt").write_text(LINES)
    program("compile", "--list", folder / "list.txt", TILEMINT_CACHE_DIR=folder / "cache", **NO_GPU)
    program("cache", "export", folder / "bundle", TILEMINT_CACHE_DIR=folder / "cache")
    return (folder / "bundle").read_bytes()


@pytest.fixture
def bundle(made, tmp_path):
    (tmp_path / "moved.bundle").write_bytes(made)
    return tmp_path / "moved.bundle"


def test_processes_record_each_problem_once_in_one_file(tmp_path):
    record = tmp_path / "new folder/record.txt"
    code = CALLS + "for m in range(2, 41): gemm(m), gemm(m)"
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: python("-c", code, TILEMINT_RECORD=record, **MOCK_DRIVER), range(6)))
    assert sorted(record.read_text().splitlines()) == sorted(f"gemm m={m} n=64 k=64 dtype=bf16" for m in range(2, 41))


def test_recording_keeps_what_the_file_held_and_never_fails_a_call(tmp_path):
    record = tmp_path / "record.txt"
    record.write_text("# mine, with no line end")
    python("-c", CALLS + "gemm(64)", TILEMINT_RECORD=record, **MOCK_DRIVER)
    assert record.read_text() == "# mine, with no line end\ngemm m=64 n=64 k=64 dtype=bf16\n"
    record.write_text("# saved by an editor", encoding="utf-16")
    assert "not UTF-8" in python("-c", CALLS + "gemm(64)", TILEMINT_RECORD=record, **MOCK_DRIVER).stderr
    assert record.read_text(encoding="utf-16") == "# saved by an editor"


def test_a_bundle_serves_a_machine_with_no_compiler_and_a_miss_gives_the_line(bundle):
    there = {"TILEMINT_CACHE_DIR": "off", "TILEMINT_CACHE_PATH": bundle, **NO_COMPILER, **MOCK_DRIVER}
    result = python("-c", CALLS + "gemm(64); print(tilemint.counters().hits); gemm(4096, 4096)", status=1, **there)
    assert result.stdout == "1\n"
    assert "NotCachedError" in result.stderr
    assert "compile --target sm_90a:132 'gemm m=4096 n=4096 k=64 dtype=bf16'" in result.stderr


def test_an_imported_bundle_gives_hits_and_exports_again_with_its_lines(bundle, cache, tmp_path):
    added = json.loads(program("cache", "import", bundle, "--json").stdout)
    assert (added["kernels"], added["problems"], added["stale_kernels"]) == (2, 2, 0)
    assert "compiler" not in program("compile", "--target", "sm_90a", LINES).stdout
    assert json.loads(program("cache", "export", tmp_path / "again", "--json").stdout) == added


def test_a_bundle_is_a_list_from_which_it_can_be_rebuilt(bundle, tmp_path):
    words = ("cache", "export", tmp_path / "rebuilt", "--list", bundle, "--target", "sm_90a", "--json")
    assert json.loads(program(*words, TILEMINT_CACHE_DIR="off").stdout)["kernels"] == 2
    assert len(program("compile", "--list", tmp_path / "rebuilt", "--json", **NO_GPU).stdout.splitlines()) == 2
    assert [binary.from_cache for binary in tilemint.compile(bundle, "sm_90a")] == [True, True]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[:-1], "should have"),
        (lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:], "checksum"),
        (lambda data: data[:8] + b"\2" + data[9:], "format version 2"),
        (lambda data: b"", "not a bundle"),
    ],
)
def test_a_damaged_bundle_is_refused_whole(bundle, cache, damage, cause):
    bundle.write_bytes(damage(bundle.read_bytes()))
    assert cause in program("cache", "import", bundle, status=1).stderr
    assert not cache.exists()
    result = program("compile", "--target", "sm_90a", LINES, status=1, TILEMINT_CACHE_PATH=bundle, TILEMINT_JIT="off")
    assert result.stderr.count("ignoring the bundle") == 1


def test_export_and_import_lose_nothing(bundle, cache, tmp_path):
    assert "is empty" in program("cache", "export", bundle, status=1).stderr
    assert "TILEMINT_CACHE_SIZE" in program("cache", "import", bundle, status=1, TILEMINT_CACHE_SIZE="1K").stderr
    assert entries_in(cache) == []
    program("cache", "import", bundle)
    (tmp_path / "notes.txt").write_text(LINES)
    assert "not overwritten" in program("cache", "export", tmp_path / "notes.txt", status=1).stderr
    assert (tmp_path / "notes.txt").read_text() == LINES
    bundle.chmod(0o666)
    assert "any user can write" in program("cache", "import", bundle, status=1).stderr


def test_progress_shows_on_a_terminal_and_nowhere_else(bundle):
    words = ["compile", "--target", "sm_90a", "--list", bundle]
    ours, theirs = pty.openpty()
    subprocess.run([PROGRAM, *words], stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):  # it ends with EIO
        while piece := terminal.read(4096):
            shown += piece
    assert b"compiled 2 of 2" in shown
    assert program(*words).stderr == ""
    steps = []
    tilemint.compile(LINES, "sm_90a", lambda *step: steps.append(step))
    assert steps == [(1, 2), (2, 2)]


def first_helper_of(process):
    while process.poll() is None:
        for file in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                if f"(tilemint-compil) R {process.pid} " in file.read_text():
                    return int(file.parent.name)
    pytest.fail("no helper was started")


@pytest.mark.parametrize("victim", ["helper", "host"])
@pytest.mark.timed
def test_a_killed_helper_is_replaced_and_none_outlives_its_host(cache, victim):
    command = [PROGRAM, "compile", "--json", "--target", "sm_90a", LINES + LINES.replace("bf16", "f16")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"TILEMINT_THREADS": "3"}) as process:
        helper = first_helper_of(process)
        time.sleep(0.05)
        os.kill(helper if victim == "helper" else process.pid, signal.SIGKILL)
        printed = process.stdout.read().splitlines()
    assert (process.returncode, len(printed)) == ((0, 3) if victim == "helper" else (-signal.SIGKILL, 0))
    time.sleep(0.1)
    assert not Path(f"/proc/{helper}/exe").exists()


def test_a_library_without_its_helper_compiles_the_same_bytes_by_itself(cache, tmp_path):
    code = f"import tilemint; print([hash(b.cubin) for b in tilemint.compile({LINES!r}, 'sm_90a')])"
    same = {"TILEMINT_CACHE_DIR": "off", "TILEMINT_THREADS": 2, "TILEMINT_LOG": "info", "PYTHONHASHSEED": 0}
    same["TILEMINT_TOOLKIT"] = Path(json.loads(program("info", "--json").stdout)["nvrtc"]["path"]).parent
    helped = python("-c", code, **same)
    alone = python("-c", code, TILEMINT_LIBRARY=shutil.copy(LIBRARY, tmp_path), **same)
    assert helped.stdout == alone.stdout
    assert ["compiling in this process" in result.stderr for result in (helped, alone)] == [False, True]


@pytest.mark.timed
def test_in_the_background_a_loaded_kernel_stands_in_until_the_best_is_ready(cache):
    code = """
gemm(2048, 2048, 2048)
gemm(64)
print(tilemint.counters().stand_ins, tilemint.counters().pending > 0)
tilemint.wait_for_background()
gemm(64)
print(tilemint.counters().stand_ins, tilemint.counters().pending, tilemint.counters().compiles)
"""
    result = python("-c", CALLS + code, TILEMINT_JIT="background", **MOCK_DRIVER)
    assert (result.stdout, result.stderr) == ("1 True\n1 0 2\n", "")


@pytest.mark.parametrize("pause", [0, 0.1, 0.4])
@pytest.mark.timed
def test_a_process_exits_cleanly_and_promptly_with_compiles_under_way(cache, bundle, pause):
    code = f"""
import time
gemm(64)
for m in range(100, 9000, 100): gemm(m, 4096, 4096)
time.sleep({pause})
print(tilemint.counters().pending, time.monotonic())
"""
    result = python("-c", CALLS + code, TILEMINT_JIT="background", TILEMINT_CACHE_PATH=bundle, **MOCK_DRIVER)
    pending, left_at = result.stdout.split()
    assert (int(pending) > 5, result.stderr) == (True, "")
    assert time.monotonic() - float(left_at) < 5


@pytest.mark.timed
def test_a_process_exits_cleanly_under_its_own_threads_first_compile(cache):
    code = """
import threading, time, tilemint
threading.Thread(target=tilemint.compile, args=("gemm m=4096 n=4096 k=4096 dtype=f16", "sm_90a"), daemon=True).start()
time.sleep(0.3)
"""
    assert python("-c", code).stderr == ""

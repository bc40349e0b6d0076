"""The cache under real processes and injected file faults."""

import errno
import json
import os
import random
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import BUILD, FULL, PROGRAM, ROOT, entries_in, origin, program, python


def fault(call, code):
    return {"LD_PRELOAD": str(BUILD / "mock_driver/libfaults.so"), "TEST_FAULT": f"{call}:{int(code)}"}


def start(words, **variables):
    return subprocess.Popen([PROGRAM, *words], cwd=ROOT, env=os.environ | variables, stdout=subprocess.DEVNULL)


def variant(words, n):
    return [*words[:-1], f"tiny<f32, n={n}>"]


def leftovers(cache):
    return list(cache.glob("tilemint.tmp/*"))


def report(*words, **options):
    return json.loads(program("cache", *words, "--json", **options).stdout)


def test_of_16_processes_on_an_empty_cache_one_compiles(cache, tiny):
    with ThreadPoolExecutor(16) as pool:
        results = list(pool.map(lambda _: program(*tiny), range(16)))
    assert [result.stderr for result in results] == [""] * 16
    assert sorted(map(origin, results)) == ["cache"] * 15 + ["compiler"]
    assert len(entries_in(cache)) == 1


@pytest.mark.parametrize(
    ("call", "code"),
    [
        ("rename", errno.ENOENT),
        ("rename", errno.ESTALE),
        ("rename", errno.EBUSY),
        ("write", errno.ENOSPC),
        ("create", errno.EROFS),
    ],
)
def test_a_cache_that_cannot_be_written_still_gives_hits_and_leaves_no_partial_file(cache, tiny, call, code):
    program(*tiny)
    hit, miss = program(*tiny, **fault(call, code)), program(*variant(tiny, 4), status=1, **fault(call, code))
    assert (origin(hit), hit.stderr) == ("cache", "")
    assert origin(miss) == "compiler"
    assert miss.stderr.count("stay in memory only") == 1
    assert os.strerror(code) in miss.stderr.partition("are not in the cache")[2]
    assert (len(entries_in(cache)), leftovers(cache)) == (1, [])


def test_a_file_system_without_locks_still_caches(cache, tiny):
    assert [origin(program(*tiny, **fault("lock", errno.ENOLCK))) for _ in range(2)] == ["compiler", "cache"]


@pytest.mark.parametrize("call", ["write", "rename"])
def test_a_killed_writer_delays_nobody_and_its_leftover_is_removed(cache, tiny, call):
    program(*tiny, status=-signal.SIGKILL, **fault(call, -signal.SIGKILL))
    assert (entries_in(cache), len(leftovers(cache))) == ([], 1)
    successor = program(*tiny, TILEMINT_CACHE_WAIT="10ms")
    assert (origin(successor), successor.stderr, leftovers(cache)) == ("compiler", "", [])


@pytest.mark.parametrize(("wait", "warning"), [("200ms", "has not compiled"), (None, "is stopped")])
@pytest.mark.timed
def test_a_process_that_is_stopped_while_it_writes_holds_up_nobody_for_long(cache, tiny, wait, warning):
    stopped = start(tiny, **fault("rename", -signal.SIGSTOP))
    try:
        os.waitpid(stopped.pid, os.WUNTRACED)
        began = time.monotonic()
        result = program(*tiny, TILEMINT_CACHE_WAIT=wait)
        assert time.monotonic() - began < 10
    finally:
        stopped.kill()
        stopped.wait()
    assert (origin(result), len(entries_in(cache))) == ("compiler", 1)
    assert warning in result.stderr


@pytest.mark.timed
def test_killing_at_random_moments_leaves_no_bad_entry_and_no_blocked_successor(cache, tiny):
    draw, killed, n, usual = random.Random(0), 0, 10, 0.05
    while killed < (200 if FULL else 20):
        n += 1
        victim = start(variant(tiny, n))
        time.sleep(draw.uniform(0, usual))
        victim.kill()
        was_killed = victim.wait() != 0
        killed += was_killed
        usual *= 1.02 if was_killed else 0.9  # so that the moments reach the end of its life, where it writes
        # A lock that was still held, or a damaged entry, would be a warning.
        assert program(*variant(tiny, n), TILEMINT_CACHE_WAIT="10ms").stderr == ""
    assert report("verify")["kernels"] == 0
    assert (len(entries_in(cache)), leftovers(cache)) == (n - 10, [])


def test_the_limit_holds_while_processes_compile_and_read(cache, tmp_path):
    code = """
import sys, tilemint
source = tilemint.Template("template <int n> __global__ void one(int* x) { *x = n; }")
for n in range(int(sys.argv[1]), 40):
    source.instantiate("one", n=n).compile("sm_80")
    assert tilemint.cache_contents().bytes <= 60000 * 1.5  # a listing is not a snapshot
counters = tilemint.counters()
print(counters.evictions, counters.faults, counters.hits + counters.misses, counters.compile_seconds > 0)
"""
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda first: python("-c", code, str(first), TILEMINT_CACHE_SIZE="60 kB"), (0, 0, 20)))
    counts = [result.stdout.split() for result in results]
    assert [result.stderr for result in results] == [""] * 3
    assert sum(int(count[0]) for count in counts) > 20
    assert [count[1:3] for count in counts] == [["0", "40"], ["0", "40"], ["0", "20"]]
    assert 30000 < sum(path.stat().st_size for path in entries_in(cache)) <= 60000


@pytest.mark.parametrize("size", [0, 200])
def test_an_entry_that_is_empty_or_cut_short_is_rebuilt_with_one_warning(cache, tiny, size):
    program(*tiny)
    os.truncate(entries_in(cache)[0], size)
    rebuilt, again = program(*tiny), program(*tiny)
    assert (origin(rebuilt), origin(again)) == ("compiler", "cache")
    assert (rebuilt.stderr.count("ignoring the cache entry"), again.stderr) == (1, "")


def test_a_new_cache_is_private_and_one_that_anyone_can_write_to_is_not_used(cache, tiny):
    program(*tiny)
    assert cache.stat().st_mode & 0o777 == 0o700
    for opened in (cache, entries_in(cache)[0].parent):
        opened.chmod(0o1777)
        result = program(*tiny, status=1)
        assert (origin(result), result.stderr.count("warning: any user can write to")) == ("compiler", 1)
        assert origin(program(*tiny, TILEMINT_CACHE_DIR="off", TILEMINT_CACHE_PATH=cache)) == "compiler"
        opened.chmod(0o700)
    assert origin(program(*tiny)) == "cache"


def test_a_read_only_layer_gives_hits_and_is_never_changed(cache, tiny, tmp_path):
    layer = tmp_path / "layer"
    program(*tiny, TILEMINT_CACHE_DIR=layer)
    os.utime(entries_in(layer)[0], (1, 1))
    assert origin(program(*tiny, TILEMINT_CACHE_PATH=layer)) == "cache"
    assert origin(program(*variant(tiny, 4), TILEMINT_CACHE_PATH=layer)) == "compiler"
    assert [path.stat().st_mtime for path in entries_in(layer)] == [1]
    assert len(entries_in(cache)) == 1


def test_another_nvrtc_is_a_miss(cache, tiny, tmp_path):
    program(*tiny)
    real = Path(json.loads(program("info", "--json").stdout)["nvrtc"]["path"])
    (tmp_path / "other").mkdir()
    with open(shutil.copy(real, tmp_path / "other"), "ab") as copy:
        copy.write(b"another build")
    for builtins in real.parent.glob("libnvrtc-builtins.so.*"):
        (tmp_path / "other" / builtins.name).symlink_to(builtins)
    # That folder is also all that NVRTC's wheel gives: versioned libraries, and no header.
    alone = {"TILEMINT_TOOLKIT": f"{tmp_path / 'other'}:only"}
    assert origin(program(*tiny, **alone)) == "compiler"
    lines = "gemm m=64 n=64 k=64 dtype=f16\nattention heads=1 q=64 dim=32 dtype=f16"
    assert len(program("compile", "--json", "--target", "sm_90a", lines, **alone).stdout.splitlines()) == 2


def test_the_cache_commands_remove_only_what_the_library_wrote(cache, tiny, tmp_path):
    for n in range(1, 5):
        program(*variant(tiny, n))
    first, second, *others = entries_in(cache)
    (tmp_path / "outside").mkdir()
    linked = next(name for name in ("00", "01", "02", "03", "04") if not (cache / name).exists())
    (cache / linked).symlink_to(tmp_path / "outside")
    (cache / "tuning").mkdir()
    foreign = [
        cache / "notes.txt",
        first.with_suffix(".bak"),
        cache / "tilemint.tmp/mine.tmp",
        cache / "tuning/mine.json",
    ]
    foreign.append(tmp_path / "outside" / (linked + first.name[2:]))
    for path in foreign:
        path.write_text("mine")

    sizes = [entry.stat().st_size for entry in (first, second, *others)]  # their logs hold times of any length
    assert report("stats") == {
        "folder": str(cache),
        "limit": 2**31,
        "kernels": 4,
        "bytes": sum(sizes),
        "tuning_records": 0,
    }
    first.write_bytes(b"damaged")
    assert [report("verify", status=status)["kernels"] for status in (1, 0)] == [1, 0]
    os.utime(second, (1, 1))
    assert report("prune", "--size", str(sum(sizes[2:])))["kernels"] == 1
    assert not second.exists()
    assert report("clear", "--tuning")["kernels"] == 2
    assert [path.read_text() for path in foreign] == ["mine"] * 5
    assert "there is no cache folder" in program("cache", "stats", status=1, TILEMINT_CACHE_DIR="off").stderr
    assert "such as 500M" in program("cache", "prune", "--size", "big", status=2).stderr

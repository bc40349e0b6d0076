"""bench/run without PyTorch or a GPU: the drawn rows, the reports, and what follows a crash."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from support import NO_GPU, ROOT, program, python, run
from tilemint_bench import drawn, fixed, models, problems
from tilemint_bench.health import Health
from tilemint_bench.peers import MissingError, archive
from tilemint_bench.problems import Work
from tilemint_bench.report import Report
from tilemint_bench.row import OURS, Row
from tilemint_bench.runner import Runner, interleaved
from tilemint_bench.worker import OutOfTimeError, Worker

SOUND = {"read": 4500, "copy": 4200, "product": 700, "peak_bandwidth": 4800, "peak_product": 1070}


def bench(*words, **options):
    return run(ROOT / "bench/run", *words, **options)


def many(group):
    return [problem for seed in range(5) for problem in drawn.draw_rows(group, seed, 60)]


@pytest.mark.parametrize("group", drawn.GROUPS)
def test_a_seed_decides_the_rows_and_a_count_only_cuts_them(group):
    rows = drawn.draw_rows(group, 7, 12)
    assert len(rows) == 12
    assert drawn.draw_rows(group, 7, 5) == rows[:5]
    assert drawn.draw_rows(group, 8, 12) != rows


def test_other_processes_draw_the_same_rows_without_pytorch():
    words = ("-X", "importtime", "-m", "tilemint_bench", "--problems", "--seed", "3")
    results = [run(sys.executable, *words, PYTHONPATH=ROOT / "bench", PYTHONHASHSEED=seed) for seed in (1, 2)]
    assert results[0].stdout == results[1].stdout
    assert set(results[0].stdout.splitlines()) == {p.line() for g in drawn.GROUPS for p in drawn.draw_rows(g, 3)}
    assert "torch" not in results[0].stderr


@pytest.mark.parametrize(
    ("group", "low", "high"), [("bf16-large", 1024, 16384), ("bf16-medium", 32, 512), ("bf16-small", 1, 16)]
)
def test_products_have_real_layers_and_their_groups_tokens(group, low, high):
    rows = many(group)
    assert low <= min(row.m for row in rows) < 1.2 * low
    assert high / 1.2 < max(row.m for row in rows) <= high
    assert {(row.n, row.k) for row in rows} <= {layer[1:] for layer in models.DENSE_LAYERS}


def test_well_known_layers_have_their_sizes():
    llama = {(6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336), (128256, 4096)}
    deepseek = {(2112, 7168), (24576, 1536), (32768, 512), (7168, 16384), (256, 7168)}
    assert llama | deepseek <= {layer[1:] for layer in models.DENSE_LAYERS}


@pytest.mark.parametrize("group", drawn.GROUPS)
def test_no_row_is_too_large_for_a_short_run(group):
    works = [problem.work() for problem in many(group)]
    assert max(work.read + work.written for work in works) < 4 << 30
    assert max(work.flop / work.speed for work in works) < 2.5e12


@pytest.mark.parametrize("seed", range(5))
def test_every_seed_has_each_kind_of_row(seed):
    def rows(group):
        return drawn.draw_rows(group, seed)

    assert any(drawn.has_few_tiles(row.n, row.k) for row in rows("bf16-small"))
    assert {row.layout for row in rows("tf32")} == {"nt", "nn", "tn", "tt"}
    assert [(row.name(), True) for row in rows("fp8-blocks")] == [
        (row.name(), row.column_major_scales) for row in rows("fp8-blocks-columns")
    ]
    for group in ("softmax-ceiling", "rms-norm-ceiling", "layer-norm-ceiling"):
        assert {row.cols for row in rows(group)} >= set(models.VOCABULARIES)
        assert max(row.cols for row in rows(group)) == 262144
    assert max(row.k for row in rows("top-k-rows")) == 2048


@pytest.mark.parametrize("group", ["moe-bf16", "moe-fp8"])
def test_experts_get_from_1_to_1024_rows_by_chance(group):
    rows = many(group)
    means = [row.m / len(row.sizes) for row in rows]
    assert 1 <= min(means) < 2
    assert 900 < max(means) <= 1024
    assert all(len(set(row.sizes)) > 1 for row in rows if row.m > 1000)


@pytest.mark.parametrize("format", ["int4", "mxfp4"])
def test_humming_is_compiled_for_every_weight_only_product_that_is_drawn(format):
    small, large = many(f"{format}-small"), many(f"{format}-large")
    assert {row.m for row in small} == set(range(1, 17))
    assert [row.m for row in large[:4]] == [64, 256, 4096, 64]
    assert {*small, *large} <= set(drawn.every_weight_only_gemm())


@pytest.mark.parametrize(("format", "scale_bytes"), [("int4", 2 * 32), ("mxfp4", 128)])
def test_a_weight_only_product_reads_its_packed_weights_and_scales(format, scale_bytes):
    assert problems.WeightOnlyGemm("", format, 1, 64, 4096).work().read == 64 * (2048 + scale_bytes)


@pytest.mark.parametrize("seed", range(20))
def test_one_token_of_a_moe_layer_reads_only_its_local_experts(seed):
    for row in drawn.draw_rows("moe-layer", seed, 3):
        layer, (experts,) = row.layer, row.routing
        assert len(set(experts)) == layer.experts.active
        assert len({expert * layer.groups // layer.experts.total for expert in experts}) <= layer.top_groups
        local = sum(expert < layer.local for expert in experts)
        assert row.work().read == local * 3 * layer.hidden * layer.experts.width * 2 > 0


def test_quack_is_compiled_for_every_row_length_that_is_drawn():
    for group in ("softmax", "norms", "softmax-ceiling", "rms-norm-ceiling", "layer-norm-ceiling"):
        assert all(row.cols in models.ROW_LENGTHS[row.operation] for row in many(group))


def test_an_expert_without_rows_is_not_read():
    assert problems.GroupedGemm("", "bf16", (3, 0, 1), 64, 32).work() == Work(2 * (4 + 2 * 64) * 32, 512, 16384)


def test_the_library_takes_every_problem_line(tmp_path):
    lines = bench("--problems", "--count", "40").stdout
    (tmp_path / "rows.txt").write_text(lines)
    read = "import sys, pathlib, tilemint._problems as p; print(p.lines_of(pathlib.Path(sys.argv[1])).decode().strip())"
    assert len(python("-c", read, tmp_path / "rows.txt").stdout.splitlines()) == len(lines.splitlines()) > 600


def test_a_bundle_serves_the_drawn_rows_without_a_compiler(tmp_path):
    rows, bundle = ("norms", "--count", "1", "--seed", "5"), tmp_path / "rows.bundle"
    bench(*rows, "--compile", bundle, **NO_GPU)
    settings = {"TILEMINT_CACHE_PATH": bundle, "TILEMINT_CACHE_DIR": tmp_path / "empty"}
    found = program("compile", "--json", "--target", "sm_90a", bench(*rows, "--problems").stdout, **settings)
    assert {json.loads(line)["from"] for line in found.stdout.splitlines()} == {"cache"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["gemm-huge"], "gemm-huge is not a group"),
        (["--problems", "attention"], "attention is not a drawn group"),
        (["--count", "0"], "invalid positive_number value: '0'"),
        (["--peers", "absent.tar.xz"], "absent.tar.xz is not a file"),
    ],
)
def test_bad_usage_is_refused_by_name(words, message):
    assert message in bench(*words, status=2).stderr


def test_the_docs_name_every_group():
    text = (ROOT / "docs/performance.md").read_text()
    assert [group for group in [*drawn.GROUPS, *fixed.groups(0)] if f"`{group}`" not in text] == []
    assert not drawn.GROUPS.keys() & fixed.groups(0).keys()


def test_a_cut_run_has_rows_of_every_group():
    assert interleaved({"a": [1, 2, 3], "b": [4]}) == [("a", 1), ("b", 4), ("a", 2), ("a", 3)]


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"read": 3300}, "a read reaches 3300 GB/s"),
        ({"copy": 3000}, "a copy reaches 3000 GB/s"),
        ({"product": 350}, "a large product reaches 350 TFLOP/s"),
        ({"throttles": 0x24}, "throttled by heat"),
        ({"other_processes": 2}, "other processes use it (2)"),
    ],
)
def test_a_card_that_is_off_is_told_from_a_sound_one(change, fault):
    assert Health(**SOUND, throttles=0x4, other_processes=0).faults() == []
    (found,) = Health(**SOUND | change).faults()
    assert fault in found


def test_a_card_may_get_hot_during_a_run_but_not_lose_bandwidth(capsys):
    report = Report(None, {}, {})
    report.add_health("before", Health(**SOUND))
    report.add_health("after", Health(**SOUND | {"read": 4200, "product": 600}))
    assert report.faults == ["after the run, a read went from 4500 to 4200 GB/s during the run"]
    assert f"THE CARD IS OFF: {report.faults[0]}" in capsys.readouterr().out


def test_only_a_row_that_is_bound_by_memory_has_a_floor():
    health = Health(**SOUND)
    assert health.floor_us(problems.Gemm("", "bf16", 1, 4096, 4096).work()) == pytest.approx(4097 * 8192 / 4.5e6)
    assert health.floor_us(problems.Gemm("", "bf16", 4096, 4096, 4096).work()) is None


def test_the_results_are_whole_after_each_row_and_name_what_is_missing(tmp_path, capsys):
    path = tmp_path / "results.json"
    report = Report(path, {"card": "A card"}, {"some": 4, "alone": 1, "unreached": 2})
    report.add_row("some", Row("fast", "A", 1, 8, floor_us=0.5, ceiling_us=0.9))
    assert [row["name"] for row in json.loads(path.read_text())["groups"]["some"]["rows"]] == ["fast"]
    report.add_row("some", Row("slow", "B", 4, 2, floor_us=1.9, missing={"A": "too wide"}))
    for group in ("some", "alone"):
        report.add_row(group, Row("lone", "none", 4, None, missing={"A": "too wide", "B": "absent"}))
    report.print_summary()

    results = json.loads(path.read_text())
    group = results["groups"]["some"]
    assert (group["ratio"], group["lowest"], group["lowest_row"]) == (pytest.approx(2), 0.5, "slow")
    assert (group["of_floor"]["lowest"], group["of_ceiling"]["lowest"]) == (0.475, 0.9)
    assert [row["peer_at_floor"] for row in group["rows"]] == [False, True, False]
    assert not results["finished"]
    printed = capsys.readouterr().out
    assert "3 of 4 rows  2.000, lowest 0.500 (slow)" in printed
    for words in ("1 without a peer", "0 of 2 rows", "MISSING in 2 of some: A: too wide", "cut short"):
        assert words in printed
    python("bench/chart.py", path, tmp_path / "chart.svg")
    assert (tmp_path / "chart.svg").read_text().count("<circle") == 2


def measure_made_up(problem, barred):
    """As compare.measure. The problem's source says which side fails, and how."""
    culprit, _, failure = problem.source.partition(" ")
    for side in (OURS, "A", "B"):
        if side not in barred:
            yield side
            if side == culprit:
                FAILURES[failure]()
    yield ""
    yield Row(problem.name(), "B", 1, 2, missing=barred)


FAILURES = {
    "dies": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "hangs": lambda: time.sleep(600),
    "raises": {}.popitem,
}


def report_of(*sources, **options):
    report = Report(None, {}, {"group": len(sources)})
    with Worker() as worker:
        runner = Runner(worker, report, task=f"{__name__}.measure_made_up", **options)
        for source in sources:
            runner.run_drawn("group", problems.TopK(source, 1, 8, 2))
    return report


@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        ("dies", "it crashed with SIGKILL"),
        ("raises", "KeyError"),
        pytest.param("hangs", "it hung for 5 s", marks=pytest.mark.timed),
    ],
)
def test_a_peer_that_takes_the_worker_down_is_missing_from_that_row_alone(failure, reason):
    report = report_of(f"A {failure}", "", **({"patience": 5} if failure == "hangs" else {}))
    first, second = report.rows["group"]
    assert (list(first.missing), first.ratio) == (["A"], 2)
    assert reason in first.missing["A"]
    assert (second.missing, report.failures) == ({}, [])


def test_a_peer_that_keeps_crashing_is_left_out_and_still_named():
    assert "left out after failing twice" in report_of("A dies", "A dies", "").rows["group"][2].missing["A"]


def test_our_own_crash_fails_its_row_and_the_run_goes_on():
    report = report_of(f"{OURS} dies", "")
    assert [failure["reason"] for failure in report.failures] == ["tilemint: it crashed with SIGKILL"]
    assert len(report.rows["group"]) == 1


@pytest.mark.timed
def test_the_time_limit_ends_a_row_that_is_under_way():
    start = time.monotonic()
    with pytest.raises(OutOfTimeError):
        report_of("A hangs", deadline=start + 1)
    assert time.monotonic() - start < 20


def test_the_peers_are_unpacked_once_for_each_archive(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_PEERS_FOLDER", "")
    packed = tmp_path / "peers.tar.xz"

    def pack(peer):
        (tmp_path / peer).mkdir()
        subprocess.run(["tar", "-cJf", packed, "-C", tmp_path, peer], check=True)
        archive.unpack(packed)

    archive.unpack(packed)
    with pytest.raises(MissingError, match="run bench/get-peers"):
        archive.find("first")
    pack("first")
    (archive.find("first") / "cache").touch()
    archive.unpack(packed)
    assert (archive.find("first") / "cache").exists()
    pack("second")
    assert archive.find("second").is_dir()
    with pytest.raises(MissingError):
        archive.find("first")
    packed.write_text("cut short")
    with pytest.raises(SystemExit, match="could not be unpacked"):
        archive.unpack(packed)

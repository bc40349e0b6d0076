"""The programs of bench/calibrate, on the mock driver and on made-up timings."""

import subprocess
import sys

from support import BUILD, MOCK_DRIVER, ROOT, run

SOFTMAX = "softmax rows=512 cols=151936 dtype=bf16"


def draw(*words, status=0):
    return run(sys.executable, "bench/calibrate/problems.py", *words, PYTHONPATH="bench", status=status)


def step(name, text, *words, environment=None):
    command = [BUILD / f"bin/calibrate_{name}", *words]
    return subprocess.run(command, input=text, capture_output=True, text=True, env=environment, timeout=600)


def test_a_seed_decides_the_problems_and_the_library_accepts_them():
    lines = draw("--seed", "3", "--count", "20").stdout
    assert lines == draw("--seed", "3", "--count", "20").stdout != draw("--seed", "4", "--count", "20").stdout
    assert len(lines.splitlines()) == 280
    timings = "".join(f"1\tanother\t{line}\n" for line in lines.splitlines())
    assert step("report", timings).returncode == 0
    assert "no kind 'conv'" in draw("conv", status=2).stderr


def test_a_wrong_plan_is_named_and_not_timed(tmp_path):
    environment = MOCK_DRIVER | {"TILEMINT_CACHE_DIR": str(tmp_path)}
    # The mock computes nothing. Only a problem with the user's code has no reference to show that.
    plain, own = "gemm m=64 n=64 k=64 dtype=bf16", "gemm m=64 n=64 k=64 dtype=bf16 expression=value"
    result = step("measure", f"{plain}\n{own}\n", "--plans", "1", environment=environment)
    assert result.returncode == 1 and "differs from the reference" in result.stderr
    assert {line.split("\t")[2] for line in result.stdout.splitlines()} == {own}


def test_an_empty_problem_is_passed_over_and_a_bad_count_is_named():
    empty = "gemm m=0 n=64 k=64 dtype=bf16\ngrouped_gemm groups=0 m=8 n=64 k=64 dtype=bf16\n"
    assert "problems: 0; kernels: 0" in step("measure", empty, "--compile-for", "sm_90a").stderr
    assert "'x' is not a positive" in step("measure", empty, "--compile-for", "sm_90a", "--plans", "x").stderr


def test_the_report_sets_the_default_plan_beside_the_best():
    usual = "tile=1x10240 warps=4 resident=5 loops=0 split=15"
    report = step("report", f"150\t{usual}\t{SOFTMAX}\n100\tanother\t{SOFTMAX}\n").stdout
    assert f"1.50: {SOFTMAX}" in report
    assert report.splitlines()[-1].split() == ["1.500", "1.500", "1", "0", "softmax", "dtype=bf16"]
    assert "not timed" in step("report", f"100\tanother\t{SOFTMAX}\n").stdout.splitlines()[0]
    assert "not a line of calibrate_measure" in step("report", SOFTMAX).stderr
    assert "no positive time" in step("report", f"nan\t{usual}\t{SOFTMAX}\n").stderr
    assert "usage" in step("report", "", "timings.txt").stderr and "usage" in step("fit", "", "--help").stderr


def test_a_fit_without_timings_gives_the_present_calibration():
    present = (ROOT / "src/ops/gemm/calibration.cpp").read_text()
    assert "".join(step("fit", "").stdout.split()) == "".join(present.split())

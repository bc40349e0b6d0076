"""`tilemint selftest`. tests/python/test_other_cards.py runs it as other cards would."""

import json
import re

import pytest

from support import MOCK_DRIVER, NO_GPU, ROOT, program

# The lines of a composite's parts, which its own check runs.
PARTS = {"activation_backward", "sum_rows", "grouped_outer"}


def test_without_a_gpu_it_says_why_and_writes_no_report(tmp_path):
    assert "NVIDIA driver" in program("selftest", status=1, cwd=tmp_path, **NO_GPU).stderr
    assert not list(tmp_path.iterdir())


def test_a_bad_device_or_place_for_the_report_is_refused_at_once(tmp_path):
    assert "no device 7" in program("selftest", "--device", "7", status=2, cwd=tmp_path, **MOCK_DRIVER).stderr
    for place in (tmp_path, tmp_path / "missing/report.json", ""):
        assert f"report to '{place}'" in program("selftest", "--report", place, status=2, **MOCK_DRIVER).stderr


def test_it_goes_on_after_a_failure_and_reaches_every_operation(cache, tmp_path):
    """The mock driver runs nothing, and most kernels cannot even be compiled in this time."""
    result = program("selftest", status=1, cwd=tmp_path, TILEMINT_COMPILE_TIME="0.05", **MOCK_DRIVER)
    report = json.loads((tmp_path / "tilemint-selftest.json").read_text())
    checks = report["checks"]
    assert report["machine"]["gpu"] == "Stand-in 0"
    passed = [check["check"] for check in checks if check["passed"]]
    assert set(passed) <= {"conditional"}  # the mock does run a graph's fills
    assert report["failed"] == len(checks) - len(passed) == result.stdout.count("FAILED")
    assert "TILEMINT_COMPILE_TIME" in checks[0]["problem"]
    assert f"{len(passed)} of {len(checks)} checks passed" in result.stdout
    operations = set(re.findall(r'Operation\{"(\w+)"', (ROOT / "src/workloads/operations.hpp").read_text()))
    assert {check["check"].split()[0] for check in checks} >= operations - PARTS > set()


@pytest.mark.gpu
def test_it_passes_on_this_gpu(tmp_path):
    report = json.loads(program("selftest", "--json", "--report", tmp_path / "report.json").stdout)
    assert report == json.loads((tmp_path / "report.json").read_text())
    assert all(check["passed"] and check["error"] <= 1 for check in report["checks"])

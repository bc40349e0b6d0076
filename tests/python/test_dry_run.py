"""Finding a program's problems by a dry run, and preparing them."""

import threading

import pytest

import tilemint

pytestmark = pytest.mark.mock_driver
LINES = ["softmax rows=4 cols=64 dtype=f32", "softmax rows=4 cols=4096 dtype=f16"]


def program():
    narrow, wide = tilemint.Buffer((4, 64), "f32"), tilemint.Buffer((4, 4096), "f16")
    return [tilemint.softmax(x).shape for x in (narrow, wide, narrow)]


def test_a_dry_run_lists_all_that_a_real_one_needs(cache):
    with tilemint.dry_run() as lines:
        assert program() == [(4, 64), (4, 4096), (4, 64)]
    assert (lines, tilemint.counters().compiles) == (LINES, 0)
    reports = []
    tilemint.prepare("\n".join(lines), progress=lambda *report: reports.append(report))
    assert reports == [(1, 2), (2, 2)]
    program()
    assert tilemint.counters().compiles == 2
    with tilemint.dry_run() as again:
        program()
    assert again == LINES


def test_a_dry_run_is_of_one_thread_and_ends_with_an_error(cache):
    with pytest.raises(tilemint.InvalidArgumentError, match="in a dry run already"), tilemint.dry_run() as lines:
        other = threading.Thread(target=program)
        other.start()
        other.join()
        tilemint.dry_run().__enter__()
    assert (lines, tilemint.counters().compiles) == ([], 2)
    tilemint.softmax(tilemint.Buffer((4, 512), "bf16"))
    assert (lines, tilemint.counters().compiles) == ([], 3)


def test_an_exception_in_the_progress_callback_is_raised(cache):
    with pytest.raises(ZeroDivisionError):
        tilemint.prepare("\n".join(LINES), progress=lambda done, _: done / 0)

"""Signals reach the host program during and after a compile, and its handlers can stop the call."""

import os
import signal
import time

import pytest

from processes import (
    ENDLESS,
    ENDLESS_MACROS,
    PRELUDE,
    busy_helper_of,
    host,
    is_running,
    outcome_of,
    started,
    without_helper,
)
from support import PROGRAM, entries_in, python

pytestmark = pytest.mark.timed

SETUP = f"""
from tilemint import Buffer
x, a = Buffer(8, "i32"), Buffer((64, 64), "bf16")
source = tilemint.Template({ENDLESS!r})
epilogue = tilemint.Epilogue("value A12", definitions={ENDLESS_MACROS!r})
definitions = "".join(f"%{{byte:02X}}" for byte in {ENDLESS_MACROS.encode()!r})
line = f"gemm m=64 n=64 k=64 dtype=bf16 expression=value%20A12 definitions={{definitions}}"
lines = line + "\\n" + line.replace("bf16", "f16")
def waits_for_another_thread():
    threading.Thread(target=endless, daemon=True).start()
    time.sleep(0.05)
    endless()
"""
CALLS = {
    "kernel": "endless()",
    "launch": "source.instantiate('k')(x, grid=1, block=1)",
    "gemm": "tilemint.gemm(a, a.transposed(), epilogue=epilogue)",
    "gemm that tunes": "tilemint.configure(tune='on'); tilemint.gemm(a, a.transposed(), epilogue=epilogue)",
    "gemm in the background": "tilemint.configure(jit='background'); tilemint.gemm(a, a, epilogue=epilogue)",
    "compile": "tilemint.compile(lines, 'sm_90a')",
    "prepare": "tilemint.prepare(lines)",
    "tune": "tilemint.tune(lines)",
    "tune a template": "source.tune('k', [{'launch': {'grid': n, 'block': 1}} for n in (1, 2)], x)",
    "export": "tilemint.export_bundle(os.environ['TILEMINT_CACHE_DIR'] + '.bundle', lines, ['sm_90a'])",
    "another thread's compile": "waits_for_another_thread()",
}


def interrupted(call):
    return f"""
try:
    say("calling")
    {call}
except KeyboardInterrupt:
    say("interrupted")
"""


def interrupt(process):
    """As a terminal does, and gives the seconds until the next line says so."""
    start = time.monotonic()
    os.killpg(process.pid, signal.SIGINT)
    assert process.stdout.readline() == "interrupted\n"
    return time.monotonic() - start


@pytest.mark.parametrize("call", CALLS)
def test_ctrl_c_raises_within_a_second_and_the_library_stays_usable(cache, call):
    with host(SETUP + interrupted(CALLS[call]) + "say(tiny().registers > 0)", TILEMINT_COMPILE_TIME=20) as process:
        assert process.stdout.readline() == "calling\n"
        helper = busy_helper_of(process)
        assert interrupt(process) < 1
        assert outcome_of(process) == (0, "True\n")
    time.sleep(0.1)
    assert (is_running(helper), len(entries_in(cache))) == (False, 1)
    assert not list(cache.parent.glob("**/*.bundle")) + list(cache.glob("tuning/*"))


def test_ctrl_c_ends_the_wait_for_another_process(cache):
    with host("endless()") as holder:
        busy_helper_of(holder)
        with host(interrupted("endless()") + "say(tilemint.counters().misses)") as waiter:
            assert waiter.stdout.readline() == "calling\n"
            time.sleep(0.5)
            assert interrupt(waiter) < 1
            assert outcome_of(waiter) == (0, "1\n")


def test_ctrl_c_ends_the_planning_of_a_long_list(cache):
    with host(interrupted("tilemint.compile('gemm m=1..1000 n=1..1000 k=64 dtype=bf16', 'sm_90a')")) as process:
        assert process.stdout.readline() == "calling\n"
        time.sleep(0.3)
        assert interrupt(process) < 1


def test_an_interrupted_kernel_is_compiled_by_the_next_call(cache):
    code = """
a = tilemint.Buffer((64, 64), "bf16")
for _ in range(2):
    try:
        tilemint.gemm(a, a.transposed())
    except KeyboardInterrupt:
        say("interrupted")
say(tilemint.counters().compiles)
"""
    with host(code) as process:
        os.kill(busy_helper_of(process), signal.SIGSTOP)
        assert interrupt(process) < 1
        assert outcome_of(process) == (0, "1\n")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_handler_that_does_not_raise_runs_at_once_and_the_compile_goes_on(cache, number):
    code = f"""
signal.signal({int(number)}, lambda *_: say("handled", tiny().registers > 0))
say(len(tilemint.compile("gemm m=4096 n=4096 k=4096 dtype=bf16", "sm_90a")))
"""
    with host(code) as process:
        helper = busy_helper_of(process)
        os.kill(helper, signal.SIGSTOP)
        os.kill(helper, number)  # as a service manager does, to every process of the job
        os.killpg(process.pid, number)
        assert process.stdout.readline() == "handled True\n"
        os.kill(helper, signal.SIGCONT)
        time.sleep(0.05)
        assert is_running(helper)
        assert outcome_of(process) == (0, "1\n")


def test_ctrl_c_works_after_an_import_on_another_thread(cache):
    code = "import threading\nthread = threading.Thread(target=__import__, args=['tilemint'])\n"
    code += "thread.start(), thread.join()\n" + PRELUDE
    code += "threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()\n" + interrupted("endless()")
    result = python("-c", code, TILEMINT_COMPILE_TIME=20)
    assert (result.stdout, result.stderr) == ("calling\ninterrupted\n", "")


def test_ctrl_c_in_the_log_callback_is_not_lost(cache):
    code = "tilemint.set_log_callback(lambda *_: signal.raise_signal(signal.SIGINT))\n" + interrupted("tiny()")
    result = python("-c", PRELUDE + code, TILEMINT_LOG="info")
    assert (result.stdout, result.stderr) == ("calling\ninterrupted\n", "")


@pytest.mark.parametrize("has_helper", [True, False])
def test_a_handler_of_sigterm_runs_while_nvrtc_parses(cache, tmp_path, has_helper):
    code = """
import atexit
atexit.register(say, "atexit")
signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
say("calling")
endless()
"""
    with host(code, TILEMINT_COMPILE_TIME=20, **({} if has_helper else without_helper(tmp_path))) as process:
        assert process.stdout.readline() == "calling\n"
        time.sleep(0.5)
        start = time.monotonic()
        process.terminate()
        assert process.stdout.readline() == "atexit\n"
        assert time.monotonic() - start < 1
        assert process.wait(30) == 7


@pytest.mark.parametrize("has_helper", [True, False])
def test_compiling_and_linking_leave_every_signal_as_it_was(cache, tmp_path, has_helper):
    code = """
import ctypes
def actions():
    for number in range(1, 32):
        action = (ctypes.c_uint64 * 19)()
        assert ctypes.CDLL(None).sigaction(number, None, action) == 0
        yield action[0], action[1], action[17] % 2**32  # the handler, its mask and its flags
before = list(actions())
link = [tilemint.LinkInput("__device__ int one() { return 1; }")]
source = tilemint.Template("__device__ int one(); __global__ void k(int* x) { *x = one(); }")
source.instantiate("k", link=link).compile("sm_80")
maps = open("/proc/self/maps").read()
say(list(actions()) == before, "libnvrtc" in maps, "libnvJitLink" in maps)
"""
    result = python("-c", PRELUDE + code, **({} if has_helper else without_helper(tmp_path)))
    assert result.stdout == f"True {not has_helper} {not has_helper}\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_program_ends_by_the_signal_at_once_and_leaves_nothing(cache, tmp_path, number):
    (tmp_path / "k.cu").write_text(ENDLESS)
    words = ["compile", "--target", "sm_80", "--source", tmp_path / "k.cu", "k", "--cubin", tmp_path / "k.cubin"]
    with started(PROGRAM, *words) as process:
        helper = busy_helper_of(process)
        os.killpg(process.pid, number)
        assert process.wait(1) == -number
    assert not os.path.exists(f"/proc/{helper}")
    assert sorted(path.name for path in tmp_path.rglob("*") if path.is_file()) == ["k.cu", "tilemint.lock"]

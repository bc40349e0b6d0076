"""The compilers' processes keep to their limits, and neither harm nor outlive the host program."""

import os
import signal
import sys
import time

import pytest

from processes import (
    ENDLESS,
    HUNGRY,
    PRELUDE,
    busy_helper_of,
    children_of,
    host,
    is_running,
    outcome_of,
    started,
    wait_until,
    without_helper,
)
from support import PROGRAM, entries_in, origin, program, python
from test_cuda_tile import COPY, installation, toolchain  # noqa: F401

pytestmark = pytest.mark.timed

CHILDREN = """
def children():
    try:
        return os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT) or "running"
    except ChildProcessError:
        return "none"
"""


def words_for(folder, source, name="k"):
    (folder / "k.cu").write_text(source)
    return ["compile", "--target", "sm_90a", "--source", folder / "k.cu", name]


@pytest.mark.parametrize(
    ("source", "variable", "value", "limit"),
    [(ENDLESS, "TILEMINT_COMPILE_TIME", "1s", "after 1 s"), (HUNGRY, "TILEMINT_COMPILE_MEMORY", "250M", "at 250 MiB")],
    ids=["time", "memory"],
)
def test_a_compile_fails_at_its_limit_and_the_next_one_works(cache, source, variable, value, limit):
    code = f"""
try:
    tilemint.Template({source!r}).instantiate("k").compile("sm_80")
except tilemint.CompileError as error:
    say(error, children())
tilemint.configure(compile_time="off")
tiny()
"""
    message = python("-c", PRELUDE + CHILDREN + code, **{variable: value}).stdout
    assert f"cannot compile k for sm_80: the compiler was stopped {limit}" in message
    assert message.endswith(f"{variable} sets that limit none\n")
    assert len(entries_in(cache)) == 1


def test_a_link_is_under_the_limits(cache, tmp_path):
    (tmp_path / "big.ptx").write_text(
        ".version 8.0\n.target sm_80\n.address_size 64\n.visible .global .b8 big[400000000] = {1};\n"
    )
    words = words_for(tmp_path, "extern __device__ char big[]; __global__ void k(char* x, int i) { *x = big[i]; }")
    message = program(*words, "--link", tmp_path / "big.ptx", status=1, TILEMINT_COMPILE_MEMORY="300M").stderr
    assert "cannot link k for sm_90a: the compiler was stopped at 300 MiB" in message


def test_the_time_is_limited_without_a_helper_too(cache, tmp_path):
    code = "try: endless()\nexcept tilemint.CompileError as error: say(error)\nos._exit(0)"
    result = python("-c", PRELUDE + code, TILEMINT_COMPILE_TIME="500ms", **without_helper(tmp_path))
    assert "stopped after 0.5 s; TILEMINT_COMPILE_TIME" in result.stdout


@pytest.mark.usefixtures("cache")
class TestTileiras:
    @pytest.fixture
    def with_script(self, toolchain, tmp_path):  # noqa: F811
        """The variables under which a script, run by a child of tileiras, does its work."""
        (tmp_path / "temporary").mkdir()

        def variables(script):
            tileiras = f"{sys.executable} -c '{script}; import time; time.sleep(60)' & echo $! > {tmp_path}/pid; wait"
            toolkit = installation(tmp_path / "toolkit", toolchain, tileiras=tileiras)
            return {"TILEMINT_TOOLKIT": toolkit, "TMPDIR": tmp_path / "temporary"}

        yield variables
        wait_until(lambda: not is_running(int((tmp_path / "pid").read_text())), 2)
        wait_until(lambda: not any((tmp_path / "temporary").iterdir()), 2)

    def test_the_memory_of_its_children_counts(self, with_script, tmp_path):
        variables = with_script("kept = bytes([1]) * 450_000_000") | {"TILEMINT_COMPILE_MEMORY": "400M"}
        result = program(*words_for(tmp_path, COPY, "copy<f32>"), status=1, **variables)
        assert "stopped at 400 MiB of memory; TILEMINT_COMPILE_MEMORY" in result.stderr

    @pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
    def test_it_ends_with_the_host_and_leaves_no_file(self, with_script, tmp_path, number):
        with started(PROGRAM, *words_for(tmp_path, COPY, "copy<f32>"), **with_script("pass")) as process:
            wait_until(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
            process.send_signal(number)
            assert process.wait(1) == -number


def test_a_run_of_compiles_shares_one_helper_which_then_ends(cache):
    code = """
for n in range(3):
    thread = threading.Thread(target=tiny, args=[n])  # the one that started the helper ends
    thread.start(), thread.join()
    say("compiled"), input()
"""
    with host(code) as process:
        seen = []
        for _ in range(3):
            if seen:
                print(file=process.stdin, flush=True)
            assert process.stdout.readline() == "compiled\n"
            seen.append(children_of(process.pid))
        assert seen == [[seen[0][0]]] * 3
        wait_until(lambda: not children_of(process.pid), 5)
        wait_until(lambda: len(os.listdir(f"/proc/{process.pid}/task")) == 1, 1)


def test_a_hit_starts_no_helper(cache):
    code = PRELUDE + CHILDREN + "say(tiny().from_cache, children())"
    assert [python("-c", code).stdout for _ in range(2)] == ["False running\n", "True none\n"]


@pytest.mark.parametrize(
    "habit",
    [
        "signal.signal(signal.SIGCHLD, signal.SIG_IGN)",
        "signal.signal(signal.SIGCHLD, lambda *_: children() == 'none' or os.waitpid(-1, os.WNOHANG))",
        "signal.signal(signal.SIGPIPE, signal.SIG_DFL)",
        "os.close(0), os.close(2)",
    ],
)
def test_a_host_with_its_own_habits_gets_its_kernels_though_its_helper_is_killed(cache, habit):
    code = f"{habit}\ntiny(1), say('compiled'), signal.sigwait([signal.SIGUSR1]), say(tiny(2).registers > 0)"
    with host(CHILDREN + "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])\n" + code) as process:
        assert process.stdout.readline() == "compiled\n"
        (helper,) = children_of(process.pid)
        os.kill(helper, signal.SIGKILL)
        wait_until(lambda: not is_running(helper))
        process.send_signal(signal.SIGUSR1)
        assert outcome_of(process) == (0, "True\n")


def test_a_helper_that_takes_over_gets_the_headers_again(cache):
    source = "#include <cooperative_groups.h>\n__global__ void k() {}"
    with host(f"say(tilemint.Template({source!r}).instantiate('k').compile('sm_80').registers > 0)") as process:
        os.kill(busy_helper_of(process), signal.SIGKILL)
        assert outcome_of(process) == (0, "True\n")


def test_a_helper_holds_none_of_the_hosts_files(cache):
    code = """
ours, theirs = os.pipe2(os.O_NONBLOCK)
tiny()
os.close(theirs)
say(os.read(ours, 1), children())
"""
    assert python("-c", PRELUDE + CHILDREN + code).stdout == "b'' running\n"


def test_a_host_that_forks_waits_for_its_own_children_alone_and_both_can_compile(cache):
    code = """
tiny()
if (pid := os.fork()) == 0:
    sys.exit(tiny(1).from_cache)
say(os.wait() == (pid, 0), children(), tiny(2).from_cache)
"""
    result = python("-c", PRELUDE + CHILDREN + code)
    assert (result.stdout, result.stderr) == ("True none False\n", "")


def test_a_child_forked_during_a_compile_does_not_wait_for_its_parents_thread(cache):
    code = """
line = "gemm m=4096 n=4096 k=4096 dtype=bf16"
threading.Thread(target=tilemint.compile, args=[line, "sm_90a"]).start()
while children() == "none":
    time.sleep(0.001)
if os.fork() == 0:
    signal.alarm(60)
    say(len(tilemint.compile(line, "sm_90a")))
    os._exit(0)
"""
    assert python("-c", PRELUDE + CHILDREN + code).stdout == "1\n"


def test_a_helper_ends_with_its_host_though_a_forked_child_has_their_socket(cache):
    code = """
threading.Thread(target=endless).start()
input()
if os.fork() == 0:
    say("forked"), sys.stdin.read(), os._exit(0)
"""
    with host(code) as process:
        helper = busy_helper_of(process)
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "forked\n"
        process.kill()
        wait_until(lambda: not is_running(helper), 1)


def test_the_others_go_on_when_the_process_that_compiles_is_stopped(cache):
    words = ["compile", "--json", "--target", "sm_90a", "gemm m=4096 n=4096 k=4096 dtype=bf16"]
    with started(PROGRAM, *words) as holder:
        busy_helper_of(holder)
        holder.send_signal(signal.SIGSTOP)
        code = f"tilemint.compile({words[-1]!r}, 'sm_90a'); say(tilemint.counters().wait_seconds)"
        result = python("-c", PRELUDE + code)
        assert 1 < float(result.stdout) < 5
        assert "is stopped, so this one does" in result.stderr
        holder.send_signal(signal.SIGCONT)
        assert holder.wait(60) == 0
    assert origin(program(*words)) == "cache"


def test_the_others_keep_waiting_for_a_slow_compile(cache):
    with host("endless()") as holder:
        busy_helper_of(holder)
        with host("say('calling'), endless()") as waiter:
            assert waiter.stdout.readline() == "calling\n"
            time.sleep(4.5)
            assert (waiter.poll(), children_of(waiter.pid)) == (None, [])

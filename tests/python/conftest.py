import functools
import importlib.util
import os

import pytest

pytest.register_assert_rewrite("clients", "interface", "support")

from support import LIBRARY, MOCK_DRIVER, cannot_run, python  # noqa: E402

IS_ON_MOCK_DRIVER = "TILEMINT_TEST_MOCK_DRIVER" in os.environ

os.environ["TILEMINT_LIBRARY"] = str(LIBRARY)
for variable in (
    "TILEMINT_DEBUG",
    "TILEMINT_LOG",
    "TILEMINT_DUMP_DIR",
    "TILEMINT_CACHE_PATH",
    "TILEMINT_JIT",
    "TILEMINT_TUNE",
    "TILEMINT_RECORD",
):
    os.environ.pop(variable, None)


@functools.cache
def has_gpu():
    import tilemint

    return tilemint.device_count() > 0


def require(module):
    if importlib.util.find_spec(module) is None:
        (pytest.fail if module == "torch" and os.getenv("CI") else cannot_run)(f"{module} is not installed")
    return importlib.import_module(module)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        cannot_run("there is no GPU")


def on_mock_driver(*words, **options):
    flags = ("-q", "-p", "no:cacheprovider", "-W", "error::pytest.PytestUnraisableExceptionWarning")
    return python(
        "-m", "pytest", *flags, *words, TILEMINT_TEST_MOCK_DRIVER=1, PYTEST_ADDOPTS=None, **MOCK_DRIVER, **options
    )


@functools.cache
def report_of(tests):
    return on_mock_driver("-rA", *tests, status=None).stdout


def runs_together(item):
    marker = item.get_closest_marker("mock_driver")
    return marker is not None and marker.kwargs.get("together", False)


def check_together(item):
    """Importing PyTorch takes seconds, so the tests of a file that need it share one process."""
    require("torch")
    report = report_of(
        tuple(other.nodeid for other in item.session.items if runs_together(other) and other.path == item.path)
    )
    assert f"PASSED {item.nodeid}" in report.splitlines(), report


def pytest_collection_modifyitems(items):
    for item in items if not IS_ON_MOCK_DRIVER else ():
        if runs_together(item):
            item.setup = lambda: None  # its fixtures need the mock driver too
            item.runtest = functools.partial(check_together, item)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """A process keeps the first driver that it loads, and this one may need the real one."""
    if not pyfuncitem.get_closest_marker("mock_driver") or IS_ON_MOCK_DRIVER:
        return None
    on_mock_driver(pyfuncitem.nodeid)
    return True


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    if not IS_ON_MOCK_DRIVER:
        os.environ["TILEMINT_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def torch(request):
    module = require("torch")
    if request.node.get_closest_marker("gpu") and not module.cuda.is_available():
        cannot_run("this build of PyTorch cannot use the GPU")
    module.manual_seed(0)
    return module


@pytest.fixture
def eager_emulation():
    """For products that are too small to gain from it."""
    import tilemint

    tilemint.configure(emulation="eager")
    yield
    tilemint.configure(emulation=None)


@pytest.fixture
def cupy():
    return require("cupy")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEMINT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def tiny(tmp_path):
    """The words that compile a small kernel."""
    source = tmp_path / "tiny.cu"
    source.write_text("template <class T, int n = 1> __global__ void tiny(T* x) { *x = n; }")
    return ["compile", "--json", "--target", "sm_80", "--source", source, "tiny<f32, n=3>"]

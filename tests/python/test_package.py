"""The Python package, without a GPU."""

import ctypes
import gc
import re

import numpy as np
import pytest

import tilemint
from interface import c_functions, c_layouts
from mock_driver import last_launch
from support import MOCK_DRIVER, NO_GPU, program, python
from tilemint import _abi, _dispatch

SOURCE = "template <class T, int n = 1, bool on = false> __global__ void tiny(T* x) { *x = on ? n : 0; }"


def test_importing_loads_no_framework_driver_or_compiler():
    loaded = python("-c", "import sys, tilemint; print(*sys.modules); print(open('/proc/self/maps').read())").stdout
    assert "libtilemint" in loaded
    assert not re.search(r"(?:^| )(torch|cupy|numpy|jax)(?: |$)|libcuda|libnvrtc", loaded, re.MULTILINE)


def test_a_missing_library_is_an_import_error_that_names_the_variable(tmp_path):
    result = python("-c", "import tilemint", status=1, TILEMINT_LIBRARY=tmp_path / "absent.so")
    assert re.search(r"ImportError: .*absent\.so.*TILEMINT_LIBRARY", result.stderr)


def test_the_version_is_the_programs():
    assert tilemint.version() == program("--version").stdout.strip()


def operations():
    return [one for one in gc.get_objects() if type(one) is _dispatch.Operation]


def options_of(operation):
    """The name of its struct in C, if it has one."""
    functions, name = c_functions(), f"tilemint_{operation._name}"
    last = functions.get(f"{name}_with_options", functions[name])[1][-1]
    return next(iter(re.findall(r"tilemint_(\w+_options)", last)), None)


def test_the_structs_have_the_layouts_that_a_c_compiler_gives_them():
    in_compiled_module = {"device", "dtype", "tensor", *map(options_of, operations())}
    for name, (size, members) in c_layouts().items():
        if name in in_compiled_module:
            continue
        struct = getattr(_abi, name.title().replace("_", ""))
        assert ctypes.sizeof(struct) == size, name
        if name != "argument":
            fields = {field: getattr(struct, field) for field, _ in struct._fields_}
            in_python = {field.rstrip("_"): (place.offset, place.size) for field, place in fields.items()}
            assert in_python == members, name


def test_each_option_goes_where_a_c_compiler_has_its_member():
    layouts, options_offset = c_layouts(), 96
    assert len(operations()) >= 16
    for operation in filter(options_of, operations()):
        members = layouts[options_of(operation)][1]
        slots = [slot for slot in operation._slots if slot.offset > options_offset]
        places = {slot.name: (slot.offset - options_offset, slot.size) for slot in slots}
        without_slot = ("struct_size", "scratch_bytes", "extra_count", "reserved")
        wanted = [place for name, place in members.items() if not name.startswith(without_slot)]
        assert sorted(places.values()) == wanted
        assert all(members.get(name, place) == place for name, place in places.items()), operation._name


def test_the_prototypes_are_those_of_the_header():
    numbers = {
        "int32_t": ctypes.c_int32,
        "tilemint_status": ctypes.c_int32,
        "int64_t": ctypes.c_int64,
        "size_t": ctypes.c_size_t,
        "void": None,
    }
    in_c = {
        name.removeprefix("tilemint_"): [numbers.get(kind, ctypes.c_void_p) for kind in (result, *parameters)]
        for name, (result, parameters) in c_functions().items()
    }
    in_python = {
        name: [ctypes.c_void_p if kind is ctypes.c_char_p else kind for kind in kinds]
        for name, kinds in _abi.PROTOTYPES.items()
    }
    of_operations = {
        one._name + end for one in operations() for end in ("", "_prepare", "_with_options", "_with_options_prepare")
    }
    assert in_python == {name: kinds for name, kinds in in_c.items() if name not in of_operations}


def test_an_exception_in_the_progress_callback_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        tilemint.compile("conditional", "sm_90a", lambda done, total: 1 / 0)


def test_without_a_driver_there_are_no_devices_and_a_clear_error():
    code = "import tilemint; print(tilemint.device_count()); tilemint.prepare('gemm m=1 n=1 k=1 dtype=f16')"
    result = python("-c", code, status=1, **NO_GPU)
    assert result.stdout == "0\n"
    assert "NoDeviceError: the NVIDIA driver" in result.stderr


def test_a_child_forked_before_the_first_use_can_load_kernels():
    code = f"""
import os, tilemint
kernel = tilemint.Template({SOURCE!r}).instantiate("tiny<f32>")
if os.fork() == 0:
    kernel.prepare(1)
else:
    print(os.wait()[1])
"""
    assert python("-c", code, **MOCK_DRIVER).stdout == "0\n"


def test_what_is_not_on_a_gpu_is_refused_by_name():
    x = np.ones((4, 4), np.float32)
    with pytest.raises(tilemint.InvalidArgumentError, match=r"a is not on a CUDA device .*the host"):
        tilemint.gemm(x, x)
    with pytest.raises(tilemint.InvalidArgumentError, match=r"a is \[\[1.0\]\], but must be a tensor"):
        tilemint.gemm([[1.0]], x)
    kernel = tilemint.Template(SOURCE).instantiate("tiny<f32>")
    with pytest.raises(tilemint.InvalidArgumentError, match="argument 1 is not on a CUDA device"):
        kernel(x, grid=1, block=1)


def test_every_spelling_of_the_template_arguments_gives_one_kernel():
    source = tilemint.Template(SOURCE)
    first = source.instantiate("tiny<f32, 7, true>").compile("sm_80")
    assert (first.target, first.from_cache, first.cubin[:4]) == ("sm_80", False, b"\x7fELF")
    for dtype in (np.float32, np.dtype("float32"), "fp32"):
        again = source.instantiate("tiny", T=dtype, n=np.int64(7), on=True).compile("sm_80")
        assert (again.key, again.from_cache) == (first.key, True)


def test_a_compile_error_has_its_own_class_and_the_line():
    kernel = tilemint.Template("\n__global__ void bad() { unknown(); }", name="mine.cu").instantiate("bad")
    with pytest.raises(tilemint.CompileError, match=r"mine\.cu\(2\).*unknown"):
        kernel.compile("sm_80")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: tilemint.Template("a\0b"), "zero byte"),
        (lambda: tilemint.Template.from_file("absent.cuh"), "absent.cuh"),
        (lambda: tilemint.Template(SOURCE, include_folders="headers"), "is a list"),
        (lambda: tilemint.Template(SOURCE).instantiate("tiny", T="f32", n=1.5), "n is 1.5"),
        (lambda: tilemint.Template(SOURCE).instantiate("tiny<f32>", link=["code"]), "not a LinkInput"),
        (lambda: tilemint.Epilogue("value", ["row"]), "cannot be called row"),
        (lambda: tilemint.compile("gemm m=1", "sm_80"), "n is missing"),
        (lambda: tilemint.configure(log="loud"), "log is 'loud'"),
        (lambda: tilemint.configure(colour="red"), "not a setting"),
    ],
)
def test_bad_input_is_a_value_error_that_names_the_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_compile_gives_the_distinct_kernels_of_problem_lines():
    (binary,) = tilemint.compile("gemm m=64 n=64 k=64 dtype=bf16\n" * 2, "sm_90a")
    assert binary.kernel.startswith("gemm<")
    assert binary.shared_bytes > 0


def test_configure_and_the_log_callback_take_effect(tmp_path):
    heard = []
    tilemint.configure(log="info", cache_dir=tmp_path)
    tilemint.set_log_callback(lambda level, message: heard.append((level, message.split()[:2])))
    try:
        binary = tilemint.Template("__global__ void logged() {}").instantiate("logged").compile("sm_80")
    finally:
        tilemint.set_log_callback(None)
        tilemint.configure(log=None, cache_dir=None)
    assert heard == [("info", ["compiled", "logged"])]
    assert list(tmp_path.rglob(binary.key))


@pytest.mark.mock_driver
def test_a_configurations_launch_options_are_apart_from_its_template_arguments():
    source = tilemint.Template("template <int block> __global__ void fill(float* x) { *x = block; }")
    space, x = [{"block": 7, "launch": {"grid": 3, "block": 64}}], tilemint.Buffer(1, "f32")
    kernel = source.tune("fill", space, x, follow_setting=True)
    kernel(x)
    assert (kernel.compile().kernel, last_launch().grid[0], last_launch().block[0]) == ("fill<block=7>", 3, 64)
    with pytest.raises(tilemint.InvalidArgumentError, match="some of grid, block"):
        source.tune("fill", [{"block": 7, "launch": {"blocks": 1}}], x)

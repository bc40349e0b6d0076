"""What a launch of plain CUDA may ask for: its attributes, occupancy, device variables, and warm-up."""

import ctypes
import struct

import numpy as np
import pytest

import mock_driver
import tilemint
from mock_driver import refused
from support import ROOT, program

GROUPS = """
#include <cooperative_groups.h>
namespace cg = cooperative_groups;
__device__ __noinline__ void barrier() { cg::this_grid().sync(); }
__global__ void ranks(int* x) { x[cg::this_grid().thread_rank()] = 1; __syncthreads(); atomicAdd(x, 1); }
__global__ void rounds(unsigned* count, int* wrong) {
  for (unsigned round = 1; round <= 20; ++round) {
    if (threadIdx.x == 0) atomicAdd(count, 1);
    barrier();
    if (*(volatile unsigned*)count != round * gridDim.x) *wrong = 1;
    barrier();
  }
}
"""
VARIABLES = """
__constant__ float weights[4];
namespace stats { static __device__ int calls = 0; }
__device__ const int fixed = 9;
__managed__ int managed = 5;
extern "C" __global__ void count() { atomicAdd(&stats::calls, 1); }
extern "C" __global__ void report(int* x) { x[0] = stats::calls, x[1] = ++managed; }
template <int n> __global__ void weigh(float* x) {
  x[threadIdx.x] = n * weights[threadIdx.x];
  atomicAdd(&stats::calls, n);
}
"""


def plain(source, name="k", **options):
    return tilemint.Template(source).instantiate(name, **options)


def zeros(count, dtype="int32"):
    tilemint.fill(buffer := tilemint.Buffer(count, dtype), 0)
    return buffer


def read(buffer):
    tilemint.copy(array := np.empty(buffer.shape, buffer.dtype), buffer)
    return array.tolist()


@pytest.mark.mock_driver
def test_a_kernel_that_syncs_its_grid_is_launched_cooperatively_or_refused():
    source, x = tilemint.Template(GROUPS), tilemint.Buffer(4, "int32")
    rounds, arguments = source.instantiate("rounds"), (tilemint.Buffer(1, "uint32"), x)
    most = rounds.occupancy(block=256).resident_blocks
    rounds(*arguments, grid=most, block=256)
    assert mock_driver.last_launch().is_cooperative and rounds.attributes().synchronizes_grid
    with refused(f"{most} of these fit, but the grid has {most + 1}"):
        rounds(*arguments, grid=most + 1, block=256)
    rounds(*arguments, grid=most + 1, block=256, cooperative=False)
    source.instantiate("ranks")(x, grid=10 * most, block=256)
    assert not mock_driver.last_launch().is_cooperative
    step = tilemint.LinkInput(
        "#include <cooperative_groups.h>\nvoid step() { cooperative_groups::this_grid().sync(); }"
    )
    assert plain("void step();\n__global__ void k() { step(); }", link=[step]).attributes().synchronizes_grid


@pytest.mark.mock_driver
def test_a_launch_has_the_attributes_that_it_asks_for():
    kernel = plain("__global__ void k() {}")
    kernel(grid=(4, 2), block=32, cluster=(2, 2), cooperative=True, dependent_launch=True)
    launch = mock_driver.last_launch()
    assert (launch.cluster, launch.is_cooperative, launch.is_dependent) == (4, True, True)
    kernel(grid=1, block=32)
    launch = mock_driver.last_launch()
    assert (launch.cluster, launch.is_cooperative, launch.is_dependent) == (1, False, False)
    for cause, options in {"whole clusters of 2x1x1": {"cluster": 2}, "1 to 16": {"cluster": (65536, 65536)}}.items():
        with refused(cause):
            kernel(grid=3, block=32, **options)
    with refused("limits are 2147483647x65535"):
        kernel(grid=(1, 70000), block=1)
    with refused("more than the 1024 threads"):
        kernel(grid=1, block=(64, 32))
    assert kernel.occupancy() == tilemint.Occupancy(1024, 2, 264)
    kernel.set_shared_carveout(50)
    assert kernel.attributes().shared_carveout == 50
    with refused("percentage"):
        kernel.set_shared_carveout(101)
    tiled = tilemint.Template.from_file(ROOT / "examples/kernels/scale_add.cuh").instantiate("scale_add", T="f32")
    assert tiled.occupancy().resident_blocks >= 132
    with refused("only a plain CUDA kernel"):
        tiled(1.0, *[tilemint.Buffer(8, "float32")] * 3, cluster=2)


@pytest.mark.mock_driver
def test_a_pointer_takes_a_contiguous_tensor_an_address_or_none():
    kernel, x = plain("__global__ void k(const float* x) {}"), tilemint.Buffer((4, 8), "float32")
    with refused(r"argument 1 is not contiguous.*Address\(tensor\)"):
        kernel(x.transposed(), grid=1, block=1)
    for fine in (x, tilemint.Address(x.transposed()), None, tilemint.Buffer((1, 8), "float32").transposed()):
        kernel(fine, grid=1, block=1)
    kernel(ctypes.c_void_p(x.address), grid=1, block=1)
    values = plain("struct S { int a, b; };\n__global__ void k(S, long) {}")
    values(np.zeros((), "i4, i4")[()], ctypes.c_int(3), grid=1, block=1)
    for arguments in ((None, 1), (bytes(8), None)):
        with refused("but is a null pointer"):
            values(*arguments, grid=1, block=1)
    with refused("must be a tensor of f32"):
        kernel(tilemint.Address(tilemint.Buffer(4, "int32")), grid=1, block=1)


@pytest.mark.mock_driver
def test_each_type_of_parameter_is_known():
    types = {"double": "float64", "float": "float32", "__half": "float16", "__nv_bfloat16": "bfloat16", "bool": "bool"}
    types |= {"__nv_fp8_e4m3": "float8_e4m3fn", "__nv_fp8_e5m2": "float8_e5m2", "__nv_fp8_e8m0": "float8_e8m0fnu"}
    types |= {f"{sign}int{bits}_t": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
    parameters = [f"{const} volatile {name}*" for name in types for const in ("", "const")] + ["Mode", "Pair"]
    declarations = "#include <cuda_fp8.h>\n#include <stdint.h>\nenum Mode : short {};\nstruct Pair { int a, b; };\n"
    kernel = plain(f"{declarations}__global__ void k({', '.join(parameters)}) {{}}")
    tensors = [tilemint.Buffer(1, dtype) for dtype in types.values() for _ in range(2)]
    for mode in (-3, b"\1\0"):
        kernel(*tensors, mode, bytes(8), grid=1, block=1)
    assert kernel._writable_on(0) == int("01" * len(types), 2)
    with refused("argument 33 must be a number that fits i16"):
        kernel(*tensors, 1 << 15, bytes(8), grid=1, block=1)


@pytest.mark.mock_driver
def test_variables_are_set_and_read_by_name():
    source = tilemint.Template(VARIABLES)
    count, weigh = source.instantiate("count"), source.instantiate("weigh<2>")
    count.set_variable("weights", np.arange(4, dtype="float32"))
    assert weigh.get_variable("weights") == struct.pack("4f", 0, 1, 2, 3)
    weigh.set_variable("calls", ctypes.c_int(7))
    assert count.get_variable("stats::calls", np.zeros(1, "int32")).tolist() == [7]
    assert len(count.get_variable("fixed")) == 4
    with refused("weights has 16 bytes, which are fewer than 32"):
        count.set_variable("weights", np.arange(4.0))
    with refused("no device variable named 'weight'; it has managed, stats::calls, weights"):
        count.get_variable("weight")
    before = mock_driver.counts().loads
    source.instantiate("report").prepare()
    assert mock_driver.counts().loads == before


@pytest.mark.mock_driver
def test_a_variable_is_shared_however_it_is_declared():
    declarations = """
        constexpr int two(int) { return 2; }
        template <class T> struct Box { int value; };
        __device__ int a(5), b[two(0)]{};
        __device__ struct { int value; } c;
        __device__ struct Named { int value; } d, *e;
        __device__ Box<int const> f{1};
        __attribute__((device)) const int* g;
        __constant__ const int i[1] = {};
        template <class T> __device__ T h;
        template <int n> __global__ void k() { h<int> = n; }"""
    source = tilemint.Template(declarations)
    first, second = source.instantiate("k<1>"), source.instantiate("k<2>")
    first.prepare()
    for name in (*"abcdefgi", "h<int>"):
        second.set_variable(name, b"abcd")
        assert first.get_variable(name)[:4] == b"abcd", name


@pytest.mark.mock_driver
def test_a_module_is_not_shared_across_an_edit_of_a_linked_header(tmp_path):
    for value in (1, 2):
        (tmp_path / "c.h").write_text(f"int f() {{ return {value}; }}")
        source = tilemint.Template(
            "__device__ int v; int f(); __global__ void k() { v = f(); }", include_folders=[tmp_path]
        )
        source.instantiate("k", link=[tilemint.LinkInput('#include "c.h"')]).prepare()
        assert mock_driver.counts().loads == value


@pytest.mark.mock_driver
def test_a_recorded_line_has_no_header_that_only_an_earlier_version_included(tmp_path):
    (tmp_path / "secret.h").write_text("// not for the list")
    for text, record in (("#include <secret.h>", None), ("", tmp_path / "list.txt")):
        (tmp_path / "n.h").write_text(text)
        tilemint.configure(record=record)
        source = tilemint.Template("#include <n.h>\n__global__ void k() {}", include_folders=[tmp_path])
        source.instantiate("k")(grid=1, block=1)
    assert "secret" not in (tmp_path / "list.txt").read_text()


@pytest.mark.mock_driver
def test_a_large_repacked_operand_draws_one_warning_for_each_of_the_first_problems():
    warnings = []
    tilemint.set_log_callback(lambda _level, text: warnings.append(text))
    matmul = tilemint.Template.from_file(ROOT / "examples/kernels/matmul.cuh").instantiate("matmul<bf16>")
    b = tilemint.Buffer((2049, 8), "bfloat16")
    for rows in [8, 1024, 1024, *range(1025, 1065)]:
        matmul(tilemint.Buffer((rows, 2049), "bfloat16"), b, tilemint.Buffer((rows, 8), "bfloat16"))
    assert len(warnings) == 32 and "TILEMINT_LOG=debug" in warnings[-1] and "1025x2049" in warnings[1]
    assert "1024x2049" in warnings[0] and "argument 1 (4 MiB) is repacked on every call" in warnings[0]
    assert "last dimension (row-major) contiguous" in warnings[0]


@pytest.mark.mock_driver
@pytest.mark.parametrize("padding", [0, 2 << 20], ids=["held", "by path"])
def test_launches_are_recorded_and_replayed(tmp_path, padding):
    (tmp_path / "my lib/deep").mkdir(parents=True)
    (tmp_path / "my lib/deep/n.h").write_text('#include "../twice.h"\n//' + "." * padding)
    (tmp_path / "my lib/twice.h").write_text("float twice(float);")
    text = "#define H <deep/n.h>\n#include H\ntemplate <class T, int n> __global__ void k(T* x) { *x = twice(n * M); }"
    (tmp_path / "k.cu").write_text(text)
    link = [tilemint.LinkInput('#include "twice.h"\nfloat twice(float x) { return x + x; }')]

    tilemint.configure(record=tmp_path / "list.txt", cache_dir="off")
    source = tilemint.Template.from_file(tmp_path / "k.cu", include_folders=[tmp_path / "my lib"])
    kernel = source.instantiate("k<f32>", n="(1 > 0) + 1", link=link, compiler_options=["-DM=3", "--use_fast_math"])
    for _ in range(2):
        kernel(tilemint.Buffer(1, "float32"), grid=1, block=1)
    matmul = tilemint.Template.from_file(ROOT / "examples/kernels/matmul.cuh").instantiate("matmul<bf16>")
    matmul(*(tilemint.Buffer((33, 33), "bfloat16") for _ in range(3)))
    listed = (tmp_path / "list.txt").read_text()
    assert [line.split()[:2] for line in listed.splitlines()] == [["kernel", "name=k"], ["kernel", "name=matmul"]]
    assert ("my%20lib" in listed) == (padding > 0) and "repack=bf16:2" in listed

    if not padding:
        (tmp_path / "k.cu").unlink()
        (tmp_path / "my lib").rename(tmp_path / "moved")
    program("cache", "export", tmp_path / "b.bundle", "--list", tmp_path / "list.txt", "--target", "sm_90a")
    bundle = (tmp_path / "b.bundle").read_bytes()
    assert all(bytes.fromhex(one.compile().key[:32]) in bundle for one in (kernel, matmul))
    tilemint.prepare(tmp_path / "list.txt")


def test_a_line_for_a_kernel_can_be_typed(tmp_path):
    line = f"kernel file={ROOT}/tests/../examples/kernels/scale_add.cuh name=scale_add arguments=T:bf16"
    assert [binary.kernel for binary in tilemint.compile(line, "sm_80")] == ["scale_add<T=bf16>"]
    for cause, fields in {
        "either the field file or source": "name=k",
        "'nmae' is not a field": "nmae=k source=x",
        "headers is damaged": "name=k source=x headers=0:7:n.h",
        "a repack is": "name=k source=__global__%20void%20k(){} repack=f32:9",
    }.items():
        with refused(cause):
            tilemint.compile("kernel " + fields, "sm_80")


@pytest.mark.gpu
def test_a_grid_syncs_at_full_occupancy_in_a_graph_and_in_a_partition():
    rounds, count, wrong = plain(GROUPS, "rounds"), zeros(1, "uint32"), zeros(1)

    def check(launch):
        tilemint.fill(count, 0)
        grid = rounds.occupancy(block=128).resident_blocks
        launch(lambda: rounds(count, wrong, grid=grid, block=128))
        assert (read(count), read(wrong)) == ([20 * grid], [0])
        with refused(f"{grid} of these fit"):
            rounds(count, wrong, grid=grid + 1, block=128)
        return grid

    def in_graph(work):
        with tilemint.capture() as graph:
            work()
        graph.instantiate().launch()

    with tilemint.Stream():
        whole = check(lambda work: work())
        assert check(in_graph) == whole
    with tilemint.Stream(tilemint.Partition.split(0, 16)[0]):
        assert check(lambda work: work()) < whole / 4


@pytest.mark.gpu
def test_the_kernels_of_a_source_share_its_variables():
    source, x, seen = tilemint.Template(VARIABLES), zeros(4, "float32"), zeros(2)
    count, twice, thrice, report = map(source.instantiate, ("count", "weigh<2>", "weigh<3>", "report"))
    count(grid=2, block=5)
    thrice.set_variable("weights", np.arange(4, dtype="float32"))
    for kernel, n in ((twice, 2), (thrice, 3)):
        kernel(x, grid=1, block=4)
        assert read(x) == [0, n, 2 * n, 3 * n]
    report(seen, grid=1, block=1)
    assert read(seen) == [10 + 8 + 12, 6]
    assert [struct.unpack("i", twice.get_variable(name)) for name in ("calls", "managed", "fixed")] == [
        (30,),
        (6,),
        (9,),
    ]

    with tilemint.Stream():
        with tilemint.capture() as graph:
            twice(x, grid=1, block=4)
        tilemint.fill(ones := tilemint.Buffer(4, "float32"), 1)
        count.set_variable("weights", ones)
        graph.instantiate().launch()
        assert read(x) == [2] * 4 and read(count.get_variable("calls", zeros(1))) == [38]
    with tilemint.Stream(tilemint.Partition.split(0, 16)[0]):
        count.set_variable("weights", np.full(4, 5, "float32"))
        thrice(x, grid=1, block=4)
        assert read(x) == [15] * 4


@pytest.mark.gpu
def test_instances_lose_no_write_across_streams_and_keep_their_own_functions():
    source = tilemint.Template("""
        __device__ int total;
        __device__ __noinline__ int same(int x) { return x; }
        __device__ int (*table[])(int) = {same};
        template <int n> __global__ void add() { __nanosleep(100000); atomicAdd(&total, table[0](n)); }""")
    kernels, streams = [source.instantiate("add", n=n) for n in (1, 10, 100)], [tilemint.Stream() for _ in range(4)]
    for kernel in kernels:
        kernel.prepare()
    for turn in range(60):
        with streams[turn % 4]:
            kernels[turn % 3](grid=1, block=1)
    assert kernels[1].get_variable("total") == struct.pack("i", 20 * 111)


@pytest.mark.gpu
def test_attributes_and_limits_are_the_drivers():
    kernel = plain(
        "__constant__ int table[100];\n__global__ void __launch_bounds__(128) k(int* x) {"
        "__shared__ int s[1024]; s[threadIdx.x] = table[*x]; __syncthreads(); *x = s[*x]; }"
    )
    found, x = kernel.attributes(), zeros(1)
    assert (found.registers, found.static_shared_bytes) == (kernel.compile().registers, 4096)
    assert (found.constant_bytes, found.max_block_size, found.cluster, found.shared_carveout) == (400, 128, None, -1)
    assert kernel.occupancy().block_size <= 128
    kernel(x, grid=1, block=128, shared_bytes=found.max_shared_bytes)
    assert kernel.occupancy(block=128, shared_bytes=found.max_shared_bytes).blocks_per_multiprocessor == 1
    for cause, options in {
        "__launch_bounds__": {"block": 256},
        "leave": {"shared_bytes": found.max_shared_bytes + 1},
    }.items():
        with refused(cause):
            kernel(x, **{"grid": 1, "block": 1} | options)
    kernel.set_shared_carveout(25)
    assert kernel.attributes().shared_carveout == 25


@pytest.mark.gpu
def test_clusters_of_any_allowed_shape_run():
    if tilemint.device_info().capability != 90:
        pytest.skip("it needs Hopper's clusters of 16")
    body = "void k(int* x) { *x = __clusterSizeInBlocks(); }"
    free, fixed, x = plain("__global__ " + body), plain("__global__ __cluster_dims__(2, 2) " + body), zeros(1)
    for cluster in ((2, 2, 2), (16, 1, 1), (3, 1, 1)):
        free(x, grid=(48, 2, 2), block=32, cluster=cluster)
        assert read(x) == [np.prod(cluster)]
        assert 0 < free.occupancy(block=32, cluster=cluster).resident_blocks <= free.occupancy(block=32).resident_blocks
    assert fixed.attributes().cluster == (2, 2, 1) and fixed.occupancy(block=1024).resident_blocks % 4 == 0
    for cause, options in {"whole clusters": {"grid": 3}, "__cluster_dims__": {"grid": (4, 4), "cluster": 4}}.items():
        with refused(cause):
            fixed(x, block=32, **options)


@pytest.mark.gpu
def test_a_dependent_launch_starts_before_the_previous_kernel_ends():
    if tilemint.device_info().capability < 90:
        pytest.skip("it needs sm_90")
    source = tilemint.Template("""
        __global__ void first(volatile int* x) {
          asm volatile("griddepcontrol.launch_dependents;");
          for (int i = 0; i < 200 && x[0] == 0; ++i) __nanosleep(1000000);
          x[1] = x[0];
        }
        __global__ void second(volatile int* x) { x[0] = 1; asm volatile("griddepcontrol.wait;" ::: "memory"); }""")
    first, second = source.instantiate("first"), source.instantiate("second")
    second.prepare()
    with tilemint.Stream():
        for is_dependent in (False, True):
            first(x := zeros(2), grid=1, block=1)
            second(x, grid=1, block=1, dependent_launch=is_dependent)
            assert read(x) == [1, is_dependent]

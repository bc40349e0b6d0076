"""GPU kernels generated at run time from tile templates. See docs/python.md."""

from ._allocator import reset_allocator, set_allocator
from ._attention import Scoring, append_kv, attention, merge_attention, prepare_attention
from ._buffers import Buffer
from ._cache import (
    Contents,
    Counters,
    cache_contents,
    clear_cache,
    counters,
    export_bundle,
    import_bundle,
    prune_cache,
    verify_cache,
    wait_for_background,
)
from ._copies import copy, copy_batch, fill
from ._devices import DeviceInfo, Partition, Traits, device_info, device_traits
from ._errors import (
    CompileError,
    DeadlockError,
    DriverError,
    Error,
    FileError,
    InvalidArgumentError,
    NoCompilerError,
    NoDeviceError,
    NotCachedError,
    OutOfMemoryError,
)
from ._gemm import Epilogue, gemm, grouped_gemm, prepare_gemm, prepare_grouped_gemm
from ._graphs import Executable, Graph, Node, capture, run_if, run_while
from ._kernels import Binary, Kernel, LinkInput, Template
from ._map import Expression, map
from ._option_types import check_all as _check_all
from ._pinned import PinnedBuffer
from ._pools import MemoryPool, PoolProperties, PoolUsage
from ._problems import compile, prepare, tune
from ._quantize import quantize
from ._reduce import Operator, reduce, scan
from ._rows import layer_norm, rms_norm, softmax
from ._search import find_if, lower_bound, top_k, upper_bound
from ._settings import configure, device_count, set_log_callback, version
from ._streams import Event, Stream, current_stream
from ._tuning import Tuning

__all__ = [
    "Binary",
    "Buffer",
    "CompileError",
    "Contents",
    "Counters",
    "DeadlockError",
    "DeviceInfo",
    "DriverError",
    "Epilogue",
    "Error",
    "Event",
    "Executable",
    "Expression",
    "FileError",
    "Graph",
    "InvalidArgumentError",
    "Kernel",
    "LinkInput",
    "MemoryPool",
    "NoCompilerError",
    "NoDeviceError",
    "Node",
    "NotCachedError",
    "Operator",
    "OutOfMemoryError",
    "Partition",
    "PinnedBuffer",
    "PoolProperties",
    "PoolUsage",
    "Scoring",
    "Stream",
    "Template",
    "Traits",
    "Tuning",
    "append_kv",
    "attention",
    "cache_contents",
    "capture",
    "clear_cache",
    "compile",
    "configure",
    "copy",
    "copy_batch",
    "counters",
    "current_stream",
    "device_count",
    "device_info",
    "device_traits",
    "export_bundle",
    "fill",
    "find_if",
    "gemm",
    "grouped_gemm",
    "import_bundle",
    "layer_norm",
    "lower_bound",
    "map",
    "merge_attention",
    "prepare",
    "prepare_attention",
    "prepare_gemm",
    "prepare_grouped_gemm",
    "prune_cache",
    "quantize",
    "reduce",
    "reset_allocator",
    "rms_norm",
    "run_if",
    "run_while",
    "scan",
    "set_allocator",
    "set_log_callback",
    "softmax",
    "top_k",
    "tune",
    "upper_bound",
    "verify_cache",
    "version",
    "wait_for_background",
]

_check_all(globals())

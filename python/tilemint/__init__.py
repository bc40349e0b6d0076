"""GPU kernels generated at run time from tile templates. See docs/python.md."""

from . import _operations
from ._allocator import reset_allocator, set_allocator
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
from ._call import Address
from ._checkpoints import pack_weights
from ._code import Epilogue, Expression, Operator, Scoring
from ._copies import copy, copy_batch, fill
from ._devices import DeviceInfo, Partition, Traits, device_info, device_traits
from ._errors import (
    CompileError,
    DeadlockError,
    DriverError,
    Error,
    FileError,
    InvalidArgumentError,
    LinAlgError,
    NoCompilerError,
    NoDeviceError,
    NotCachedError,
    OutOfMemoryError,
)
from ._graphs import Executable, Graph, Node, capture, run_if, run_while
from ._kernels import Binary, Kernel, KernelAttributes, LinkInput, Occupancy
from ._operations import *  # noqa: F403
from ._option_types import check_all as _check_all
from ._pinned import PinnedBuffer
from ._pools import MemoryPool, PoolProperties, PoolUsage
from ._problems import compile, dry_run, prepare, tune
from ._settings import configure, device_count, set_log_callback, version
from ._streams import Event, Stream, current_stream
from ._templates import Template
from ._tuning import Tuning
from ._weights import PackedWeights, quantize_weights

__all__ = [
    "Address",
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
    "KernelAttributes",
    "LinAlgError",
    "LinkInput",
    "MemoryPool",
    "NoCompilerError",
    "NoDeviceError",
    "Node",
    "NotCachedError",
    "Occupancy",
    "Operator",
    "OutOfMemoryError",
    "PackedWeights",
    "Partition",
    "PinnedBuffer",
    "PoolProperties",
    "PoolUsage",
    "Scoring",
    "Stream",
    "Template",
    "Traits",
    "Tuning",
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
    "dry_run",
    "export_bundle",
    "fill",
    "import_bundle",
    "pack_weights",
    "prepare",
    "prune_cache",
    "quantize_weights",
    "reset_allocator",
    "run_if",
    "run_while",
    "set_allocator",
    "set_log_callback",
    "tune",
    "verify_cache",
    "version",
    "wait_for_background",
]

_check_all(globals())  # the operations check their own arguments
__all__ += _operations.__all__

# Written by scripts/generate from the headers in include/tilemint/c. Do not edit.
"""The constants, structs and functions of tilemint.h, for ctypes."""

import ctypes
from ctypes import POINTER, c_char_p, c_double, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any


class Sized(ctypes.Structure):
    """A struct that begins with its own size."""

    def __init__(self, **members: Any) -> None:
        super().__init__(ctypes.sizeof(self), **members)

    def members(self) -> list[Any]:
        """The values after the size."""
        return [getattr(self, field[0]) for field in self._fields_[1:]]


LOG_DEBUG = 0
LOG_INFO = 1
LOG_WARN = 2
LOG_ERROR = 3
LogCallback = ctypes.CFUNCTYPE(None, c_int32, c_char_p, c_void_p)
InterruptCheck = ctypes.CFUNCTYPE(c_int32, c_void_p)


class Counters(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("hits", c_uint64),
        ("misses", c_uint64),
        ("compiles", c_uint64),
        ("compile_seconds", c_double),
        ("wait_seconds", c_double),
        ("evictions", c_uint64),
        ("faults", c_uint64),
        ("stand_ins", c_uint64),
        ("pending", c_uint64),
        ("tunings", c_uint64),
    )


class Contents(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("kernels", c_uint64),
        ("bytes", c_uint64),
        ("tuning_records", c_uint64),
        ("problems", c_uint64),
        ("stale_kernels", c_uint64),
    )


class DeviceInfo(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("name", c_char_p),
        ("capability", c_int64),
        ("sm_count", c_int64),
        ("memory_bytes", c_size_t),
    )


class Traits(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("threads_per_sm", c_int64),
        ("blocks_per_sm", c_int64),
        ("registers_per_sm", c_int64),
        ("shared_bytes_per_sm", c_int64),
        ("shared_bytes_per_block", c_int64),
        ("cluster_blocks", c_int64),
        ("has_tma", c_int64),
        ("has_wgmma", c_int64),
        ("has_fp8_products", c_int64),
    )


DEVICE_HOST = 1
DEVICE_CUDA = 2
DEVICE_CUDA_MANAGED = 13
DTYPE_INT = 0
DTYPE_UINT = 1
DTYPE_FLOAT = 2
DTYPE_BFLOAT = 4
DTYPE_BOOL = 6
DTYPE_E4M3 = 10
DTYPE_E5M2 = 12
DTYPE_E8M0 = 14


class TemplateOptions(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("include_folders", POINTER(c_char_p)),
        ("include_folder_count", c_size_t),
        ("name", c_char_p),
    )


class TemplateArgument(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("value", c_char_p),
    )


LINK_SOURCE = 0
LINK_LTO_IR = 1
LINK_PTX = 2


class LinkInput(ctypes.Structure):
    _fields_ = (
        ("kind", c_int32),
        ("code", c_char_p),
        ("bytes", c_size_t),
        ("name", c_char_p),
    )


class KernelOptions(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("link", POINTER(LinkInput)),
        ("link_count", c_size_t),
        ("compiler_options", POINTER(c_char_p)),
        ("compiler_option_count", c_size_t),
        ("controls", c_char_p),
        ("controls_bytes", c_size_t),
        ("debug", c_int64),
    )


ARGUMENT_TENSOR = 0
ARGUMENT_INT = 1
ARGUMENT_UINT = 2
ARGUMENT_FLOAT = 3
ARGUMENT_BYTES = 4
ARGUMENT_ADDRESS = 5


class ArgumentValue(ctypes.Union):
    _fields_ = (
        ("tensor", c_void_p),
        ("integer", c_int64),
        ("unsigned_integer", c_uint64),
        ("real", c_double),
        ("bytes", c_char_p),
    )


class Argument(ctypes.Structure):
    _fields_ = (
        ("kind", c_int32),
        ("size", c_uint32),
        ("value", ArgumentValue),
    )


class LaunchOptions(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("grid", c_uint32 * 3),
        ("block", c_uint32 * 3),
        ("shared_bytes", c_size_t),
        ("split", c_int64),
        ("scratch", c_void_p),
        ("scratch_bytes", c_size_t),
        ("cooperative", c_int64),
        ("cluster", c_uint32 * 3),
        ("dependent_launch", c_int32),
    )


class Occupancy(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("block_size", c_int64),
        ("blocks_per_multiprocessor", c_int64),
        ("resident_blocks", c_int64),
    )


class KernelAttributes(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("registers", c_int64),
        ("local_bytes", c_int64),
        ("constant_bytes", c_int64),
        ("static_shared_bytes", c_int64),
        ("max_shared_bytes", c_int64),
        ("max_block_size", c_int64),
        ("shared_carveout", c_int64),
        ("cluster", c_uint32 * 3),
        ("synchronizes_grid", c_int32),
    )


PARAMETER_TENSOR = 0
PARAMETER_INTEGER = 1
PARAMETER_REAL = 2
PARAMETER_BYTES = 3


class Binary(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("kernel", c_char_p),
        ("target", c_char_p),
        ("key", c_char_p),
        ("log", c_char_p),
        ("cubin", c_void_p),
        ("cubin_bytes", c_size_t),
        ("milliseconds", c_double),
        ("from_cache", c_int64),
        ("registers", c_int64),
        ("spill_bytes", c_int64),
        ("shared_bytes", c_int64),
    )


class CodeOptions(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("extra_names", POINTER(c_char_p)),
        ("extra_count", c_size_t),
        ("definitions", c_char_p),
        ("link", POINTER(LinkInput)),
        ("link_count", c_size_t),
    )


ACCESS_IN_STREAM_ORDER = 0
ACCESS_DURING_CALL = 1
ACCESS_ANY_TIME = 2


class CopyOptions(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("access", c_int64),
        ("overlap_with_kernels", c_int64),
    )


class CopyItem(ctypes.Structure):
    _fields_ = (
        ("to", c_void_p),
        ("from_", c_void_p),
        ("bytes", c_size_t),
    )


NODE_OTHER = 0
NODE_KERNEL = 1
NODE_COPY = 2
NODE_FILL = 3
NODE_ALLOCATE = 4
NODE_FREE = 5
NODE_CONDITIONAL = 6


class Node(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("after", POINTER(c_size_t)),
        ("after_count", c_size_t),
        ("name", c_char_p),
        ("parameters", POINTER(c_void_p)),
        ("parameter_bytes", POINTER(c_size_t)),
        ("parameter_count", c_size_t),
        ("to", c_void_p),
        ("from_", c_void_p),
        ("bytes", c_size_t),
        ("kind", c_int64),
        ("value", c_uint64),
        ("grid", c_uint32 * 3),
        ("block", c_uint32 * 3),
        ("cluster", c_int64),
        ("shared_bytes", c_size_t),
    )


NodeCallback = ctypes.CFUNCTYPE(None, POINTER(Node), c_void_p)
CONDITIONAL_ONCE = 0
CONDITIONAL_LOOP = 1


class PoolProperties(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("release_threshold", POINTER(c_size_t)),
        ("max_bytes", c_size_t),
        ("no_reuse_after_events", c_int64),
        ("no_reuse_when_done", c_int64),
        ("no_reuse_by_waiting", c_int64),
    )


class PoolInfo(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("device", c_int64),
        ("reuse_after_events", c_int64),
        ("reuse_when_done", c_int64),
        ("reuse_by_waiting", c_int64),
        ("release_threshold", c_size_t),
        ("max_bytes", c_size_t),
        ("used_bytes", c_size_t),
        ("reserved_bytes", c_size_t),
        ("peak_used_bytes", c_size_t),
        ("peak_reserved_bytes", c_size_t),
    )


AllocateCallback = ctypes.CFUNCTYPE(c_void_p, c_int32, c_void_p, c_size_t, c_void_p)
ReleaseCallback = ctypes.CFUNCTYPE(None, c_int32, c_void_p, c_void_p, c_size_t, c_void_p)


class Allocator(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("allocate", AllocateCallback),
        ("release", ReleaseCallback),
        ("user", c_void_p),
    )


ReclaimCallback = ctypes.CFUNCTYPE(None, c_int32, c_void_p)
ProgressCallback = ctypes.CFUNCTYPE(None, c_size_t, c_size_t, c_void_p)
LineCallback = ctypes.CFUNCTYPE(None, c_char_p, c_void_p)
BinaryCallback = ctypes.CFUNCTYPE(None, POINTER(Binary), c_size_t, c_size_t, c_void_p)


class TuneOptions(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("seconds", POINTER(c_double)),
        ("tolerance", POINTER(c_double)),
        ("follow_setting", c_int64),
    )


class Tuning(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("problem", c_char_p),
        ("best_choice", c_char_p),
        ("default_choice", c_char_p),
        ("best_us", c_double),
        ("default_us", c_double),
        ("tried", c_int64),
        ("rejected", c_int64),
    )


TuningCallback = ctypes.CFUNCTYPE(None, POINTER(Tuning), c_void_p)


class Configuration(ctypes.Structure):
    _fields_ = (
        ("arguments", POINTER(TemplateArgument)),
        ("argument_count", c_size_t),
        ("launch", POINTER(LaunchOptions)),
        ("options", POINTER(KernelOptions)),
    )


WEIGHTS_INT4 = 0
WEIGHTS_INT8 = 1
WEIGHTS_FP8 = 2
WEIGHTS_MXFP4 = 3
WEIGHTS_NVFP4 = 4


class WeightLayout(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("format", c_int64),
        ("n", c_int64),
        ("k", c_int64),
        ("group", c_int64),
        ("has_zeros", c_int64),
        ("permuted", c_int64),
    )


# For each function without its prefix: the result, then the parameters.
PROTOTYPES: dict[str, list[Any]] = {
    "last_error": [c_char_p],
    "version": [c_char_p],
    "setting_set": [c_int32, c_char_p, c_char_p],
    "toolkit_add_folder": [c_int32, c_char_p],
    "log_set_callback": [c_int32, c_void_p, c_void_p],
    "interrupt_set_check": [c_int32, c_void_p, c_void_p],
    "counters_get": [c_int32, c_void_p],
    "background_wait": [c_int32],
    "cache_get_contents": [c_int32, c_void_p],
    "cache_verify": [c_int32, c_void_p],
    "cache_prune": [c_int32, c_char_p, c_void_p],
    "cache_clear": [c_int32, c_int32, c_void_p],
    "bundle_export": [c_int32, c_char_p, c_char_p, c_void_p, c_size_t, c_void_p],
    "bundle_import": [c_int32, c_char_p, c_void_p],
    "device_count": [c_int32],
    "device_get_info": [c_int32, c_int32, c_void_p],
    "traits_get": [c_int32, c_int32, c_void_p],
    "device_split": [c_int32, c_int32, c_int32, c_void_p, c_void_p],
    "partition_split": [c_int32, c_void_p, c_int32, c_void_p, c_void_p],
    "partition_destroy": [None, c_void_p],
    "partition_get_sm_count": [c_int32, c_void_p, c_void_p],
    "stream_create": [c_int32, c_int32, c_void_p],
    "stream_create_on": [c_int32, c_void_p, c_void_p],
    "stream_borrow": [c_int32, c_int32, c_void_p, c_void_p],
    "stream_rebind": [c_int32, c_void_p, c_int32, c_void_p],
    "stream_destroy": [None, c_void_p],
    "stream_get_cuda": [c_int32, c_void_p, c_void_p],
    "stream_get_sm_count": [c_int32, c_void_p, c_void_p],
    "stream_is_capturing": [c_int32, c_void_p, c_void_p],
    "stream_synchronize": [c_int32, c_void_p],
    "stream_wait": [c_int32, c_void_p, c_void_p],
    "stream_wait_stream": [c_int32, c_void_p, c_void_p],
    "event_create": [c_int32, c_int32, c_void_p],
    "event_destroy": [None, c_void_p],
    "event_record": [c_int32, c_void_p, c_void_p],
    "event_synchronize": [c_int32, c_void_p],
    "event_is_done": [c_int32, c_void_p, c_void_p],
    "event_milliseconds_since": [c_int32, c_void_p, c_void_p, c_void_p],
    "template_from_file": [c_int32, c_char_p, c_void_p, c_void_p],
    "template_from_source": [c_int32, c_char_p, c_void_p, c_void_p],
    "template_destroy": [None, c_void_p],
    "template_instantiate": [c_int32, c_void_p, c_char_p, c_void_p, c_size_t, c_void_p, c_void_p],
    "kernel_destroy": [None, c_void_p],
    "kernel_compile": [c_int32, c_void_p, c_char_p, c_void_p],
    "kernel_prepare": [c_int32, c_void_p, c_int32],
    "kernel_scratch_bytes": [c_int32, c_void_p, c_int32, c_void_p, c_size_t, c_void_p],
    "kernel_get_writable": [c_int32, c_void_p, c_int32, c_void_p],
    "kernel_get_parameters": [c_int32, c_void_p, c_int32, c_void_p, c_size_t, c_void_p],
    "kernel_get_occupancy": [c_int32, c_void_p, c_void_p, c_void_p, c_void_p],
    "kernel_get_attributes": [c_int32, c_void_p, c_int32, c_void_p],
    "kernel_set_shared_carveout": [c_int32, c_void_p, c_int32, c_int32],
    "kernel_find_variable": [c_int32, c_void_p, c_void_p, c_char_p, c_void_p, c_void_p],
    "kernel_set_variable": [c_int32, c_void_p, c_void_p, c_char_p, c_void_p, c_size_t],
    "kernel_get_variable": [c_int32, c_void_p, c_void_p, c_char_p, c_void_p, c_size_t],
    "kernel_launch": [c_int32, c_void_p, c_void_p, c_void_p, c_size_t, c_void_p],
    "epilogue_create": [c_int32, c_char_p, c_void_p, c_void_p],
    "epilogue_destroy": [None, c_void_p],
    "scoring_create": [c_int32, c_char_p, c_char_p, c_void_p, c_void_p],
    "scoring_destroy": [None, c_void_p],
    "operator_create": [c_int32, c_char_p, c_char_p, c_char_p, c_void_p, c_void_p],
    "operator_destroy": [None, c_void_p],
    "expression_create": [c_int32, c_char_p, c_void_p, c_void_p],
    "expression_destroy": [None, c_void_p],
    "copy_bytes": [c_int32, c_void_p, c_void_p, c_void_p, c_size_t, c_void_p],
    "copy_batch": [c_int32, c_void_p, c_void_p, c_size_t, c_void_p],
    "fill_bytes": [c_int32, c_void_p, c_void_p, c_size_t, c_void_p, c_size_t],
    "capture_begin": [c_int32, c_void_p, c_void_p],
    "capture_finish": [c_int32, c_void_p, c_void_p],
    "capture_destroy": [None, c_void_p],
    "graph_borrow": [c_int32, c_int32, c_void_p, c_void_p],
    "graph_destroy": [None, c_void_p],
    "graph_get_cuda": [c_int32, c_void_p, c_void_p],
    "graph_each_node": [c_int32, c_void_p, c_void_p, c_void_p],
    "graph_instantiate": [c_int32, c_void_p, c_void_p],
    "executable_destroy": [None, c_void_p],
    "executable_launch": [c_int32, c_void_p, c_void_p],
    "executable_update": [c_int32, c_void_p, c_void_p],
    "conditional_begin": [c_int32, c_void_p, c_int32, c_void_p, c_void_p, c_void_p],
    "conditional_finish": [c_int32, c_void_p],
    "conditional_destroy": [None, c_void_p],
    "pool_create": [c_int32, c_int32, c_void_p, c_void_p],
    "pool_create_like": [c_int32, c_void_p, c_void_p],
    "pool_borrow": [c_int32, c_int32, c_void_p, c_void_p],
    "pool_destroy": [None, c_void_p],
    "pool_get_cuda": [c_int32, c_void_p, c_void_p],
    "pool_get_info": [c_int32, c_void_p, c_void_p],
    "pool_set_release_threshold": [c_int32, c_void_p, c_size_t],
    "pool_trim": [c_int32, c_void_p, c_size_t],
    "buffer_create": [c_int32, c_void_p, c_size_t, c_void_p],
    "buffer_create_from": [c_int32, c_void_p, c_void_p, c_size_t, c_void_p],
    "buffer_record_stream": [c_int32, c_void_p, c_void_p],
    "buffer_destroy": [None, c_void_p],
    "buffer_data": [c_void_p, c_void_p],
    "buffer_to_dlpack": [c_int32, c_void_p, c_void_p, c_void_p],
    "buffer_to_legacy_dlpack": [c_int32, c_void_p, c_void_p, c_void_p],
    "pinned_create": [c_int32, c_int32, c_size_t, c_void_p],
    "pinned_destroy": [None, c_void_p],
    "pinned_data": [c_void_p, c_void_p],
    "allocator_set": [c_int32, c_void_p],
    "framework_allocator_set": [c_int32, c_void_p, c_void_p],
    "problems_read": [c_int32, c_char_p, c_void_p],
    "prepare": [c_int32, c_void_p, c_char_p, c_void_p],
    "prepare_with_progress": [c_int32, c_void_p, c_char_p, c_void_p, c_void_p, c_void_p],
    "problems_collect": [c_int32, c_void_p, c_void_p],
    "compile": [c_int32, c_char_p, c_char_p, c_void_p, c_void_p],
    "tune": [c_int32, c_void_p, c_char_p, c_void_p, c_void_p, c_void_p],
    "template_tune": [
        c_int32,
        c_void_p,
        c_char_p,
        c_void_p,
        c_void_p,
        c_size_t,
        c_void_p,
        c_size_t,
        c_void_p,
        c_void_p,
        c_void_p,
        c_void_p,
    ],
    "weight_layout_encode": [c_int32, c_void_p, c_void_p, c_void_p],
    "weight_layout_decode": [c_int32, c_int64, c_void_p],
}

"""The structs of tilemint.h."""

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


class TemplateOptions(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("include_folders", POINTER(c_char_p)),
        ("include_folder_count", c_size_t),
        ("name", c_char_p),
    )


class TemplateArgument(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("value", c_char_p))


class LinkInput(ctypes.Structure):
    _fields_ = (("kind", c_int32), ("code", c_char_p), ("bytes", c_size_t), ("name", c_char_p))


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


class Value(ctypes.Union):
    _fields_ = (("integer", c_int64), ("unsigned", c_uint64), ("real", c_double), ("bytes", c_char_p))


class Argument(ctypes.Structure):
    TENSOR, INT, UINT, FLOAT, BYTES = range(5)
    _fields_ = (("kind", c_int32), ("size", c_uint32), ("value", Value))


class LaunchOptions(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("grid", c_uint32 * 3),
        ("block", c_uint32 * 3),
        ("shared_bytes", c_size_t),
        ("split", c_int64),
        ("scratch", c_void_p),
        ("scratch_bytes", c_size_t),
    )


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


class Counters(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        *((name, c_uint64) for name in ("hits", "misses", "compiles")),
        *((name, c_double) for name in ("compile_seconds", "wait_seconds")),
        *((name, c_uint64) for name in ("evictions", "faults", "stand_ins", "pending", "tunings")),
    )


class Contents(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        *((name, c_uint64) for name in ("kernels", "bytes", "tuning_records", "problems", "stale_kernels")),
    )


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
        *((name, c_char_p) for name in ("problem", "best_choice", "default_choice")),
        *((name, c_double) for name in ("best_us", "default_us")),
        *((name, c_int64) for name in ("tried", "rejected")),
    )


class Configuration(ctypes.Structure):
    _fields_ = (
        ("arguments", POINTER(TemplateArgument)),
        ("argument_count", c_size_t),
        ("launch", POINTER(LaunchOptions)),
        ("options", POINTER(KernelOptions)),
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


class GemmOptions(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("alpha", POINTER(c_double)),
        ("beta", c_double),
        ("c", c_void_p),
        ("bias", c_void_p),
        ("activation", c_int64),
        ("gate", c_void_p),
        ("gate_bias", c_void_p),
        ("residual", c_void_p),
        ("epilogue", c_void_p),
        ("extras", POINTER(Argument)),
        ("extra_count", c_size_t),
        ("tf32", c_int64),
        ("batch_invariant", c_int64),
        ("scratch", c_void_p),
        ("scratch_bytes", c_size_t),
        *((name, c_void_p) for name in ("scale_a", "scale_b", "scale_gate")),
        ("fast_sums", c_int64),
        ("emulate", c_int64),
        ("scratch_limit", c_size_t),
        ("moduli", c_void_p),
        ("zero_outside", c_int32),
        ("reserved", c_int32),
    )


class AttentionOptions(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("scale", POINTER(c_double)),
        ("causal", c_int64),
        ("window", c_int64),
        ("soft_cap", c_double),
        ("scoring", c_void_p),
        ("extras", POINTER(Argument)),
        ("extra_count", c_size_t),
        ("lse", c_void_p),
        ("query_offsets", c_void_p),
        ("key_offsets", c_void_p),
        ("key_lengths", c_void_p),
        ("page_table", c_void_p),
        ("scratch", c_void_p),
        ("scratch_bytes", c_size_t),
        ("zero_outside", c_int32),
        ("clear_lse_outside", c_int32),
    )


class AppendOptions(Sized):
    _fields_ = (("struct_size", c_size_t), ("offsets", c_void_p), ("page_table", c_void_p))


class RmsNormOptions(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("weight", c_void_p),
        ("eps", POINTER(c_double)),
        ("residual", c_void_p),
        ("sum", c_void_p),
    )


class LayerNormOptions(Sized):
    _fields_ = (("struct_size", c_size_t), ("weight", c_void_p), ("bias", c_void_p), ("eps", POINTER(c_double)))


_SCRATCH = (("scratch", c_void_p), ("scratch_bytes", c_size_t))
_SEGMENTS = (("extras", POINTER(Argument)), ("extra_count", c_size_t), ("offsets", c_void_p), *_SCRATCH)


class ReduceOptions(Sized):
    _fields_ = (("struct_size", c_size_t), ("op", c_void_p), *_SEGMENTS, ("refuse_narrowing", c_int64))


class ScanOptions(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("op", c_void_p),
        ("exclusive", c_int64),
        *_SEGMENTS,
        ("refuse_narrowing", c_int64),
    )


class MapOptions(Sized):
    _fields_ = (("struct_size", c_size_t), ("refuse_narrowing", c_int64))


class TopKOptions(Sized):
    _fields_ = (("struct_size", c_size_t), ("smallest", c_int64), ("unsorted", c_int64), *_SCRATCH)


class BoundsOptions(Sized):
    _fields_ = (("struct_size", c_size_t), *_SCRATCH)


class FindOptions(Sized):
    _fields_ = (("struct_size", c_size_t), ("extras", POINTER(Argument)), ("extra_count", c_size_t))


class Tensor(ctypes.Structure):
    HOST, CUDA, PINNED, CUDA_MANAGED = 1, 2, 3, 13
    MAX_RANK = 8
    _fields_ = (
        ("data", c_void_p),
        *((name, c_int32) for name in ("device_type", "device", "ndim")),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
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
        *((name, c_int64) for name in ("threads_per_sm", "blocks_per_sm", "registers_per_sm", "shared_bytes_per_sm")),
        *((name, c_int64) for name in ("shared_bytes_per_block", "cluster_blocks", "has_tma", "has_wgmma")),
        ("has_fp8_products", c_int64),
    )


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
        *((name, c_int64) for name in ("device", "reuse_after_events", "reuse_when_done", "reuse_by_waiting")),
        *((name, c_size_t) for name in ("release_threshold", "max_bytes", "used_bytes", "reserved_bytes")),
        *((name, c_size_t) for name in ("peak_used_bytes", "peak_reserved_bytes")),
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


class CopyOptions(Sized):
    _fields_ = (("struct_size", c_size_t), ("access", c_int64), ("overlap_with_kernels", c_int64))


class CopyItem(ctypes.Structure):
    _fields_ = (("to", c_void_p), ("source", c_void_p), ("bytes", c_size_t))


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
        ("source", c_void_p),
        ("bytes", c_size_t),
        ("kind", c_int64),
        ("value", c_uint64),
        ("grid", c_uint32 * 3),
        ("block", c_uint32 * 3),
        ("cluster", c_int64),
        ("shared_bytes", c_size_t),
    )


NodeCallback = ctypes.CFUNCTYPE(None, POINTER(Node), c_void_p)
LogCallback = ctypes.CFUNCTYPE(None, c_int32, c_char_p, c_void_p)
BinaryCallback = ctypes.CFUNCTYPE(None, POINTER(Binary), c_size_t, c_size_t, c_void_p)
TuningCallback = ctypes.CFUNCTYPE(None, POINTER(Tuning), c_void_p)

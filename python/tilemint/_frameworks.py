"""What differs between the frameworks: describing a tensor, the current stream, and making a result.

No framework is imported here. One whose tensor was passed in is already in sys.modules.
"""

import contextlib
import functools
import importlib
import sys
import types
from typing import Annotated, Any

from . import _abi, _dlpack
from ._buffers import Buffer, exporting_streams
from ._call_state import CallState
from ._dtypes import CODES, MAX_RANK, name_of
from ._errors import InvalidArgumentError
from ._library import native
from ._streams import LEGACY

Tensor = Annotated[Any, "a tensor"]

_ON_GPU = (_abi.DEVICE_CUDA, _abi.DEVICE_CUDA_MANAGED)


def is_on_gpu(given: Any) -> bool:
    return framework_of(given).is_on_gpu(given)


def _not_on_gpu(name: str, where: object) -> InvalidArgumentError:
    return InvalidArgumentError(f"{name} is not on a CUDA device (it is on {where}); copy it to the GPU")


def _namespace_of(like: Tensor) -> Any:
    if not hasattr(like, "__array_namespace__"):
        raise InvalidArgumentError(f"tilemint cannot make a {type(like).__name__} for a result; pass one, as in out=")
    return like.__array_namespace__()


def _dtype_in(namespace: Any, name: str) -> Any:
    if not hasattr(namespace, name):
        raise InvalidArgumentError(f"this framework has no {name} for the result; pass one, or its type")
    return getattr(namespace, name)


def _not_taken(tensor: Tensor, name: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"{name} has {len(tensor.shape)} dimensions of {tensor.dtype}, which tilemint does not take"
    )


class Framework:
    """Any producer of DLPack tensors. Its own stream is unknown, so calls use tilemint's current one."""

    package = ""  # of a framework whose own current stream is used

    def is_on_gpu(self, given: Any) -> bool:
        return hasattr(given, "__dlpack_device__") and given.__dlpack_device__()[0] in _ON_GPU

    def device_of(self, tensor: Tensor, name: str) -> int:
        if not hasattr(tensor, "__dlpack_device__"):
            raise InvalidArgumentError(f"{name} is a {type(tensor).__name__}, but must be a tensor with __dlpack__")
        kind, index = tensor.__dlpack_device__()
        if kind not in _ON_GPU:
            raise _not_on_gpu(name, "the host" if kind in (1, 3) else f"device type {int(kind)}")
        return int(index)

    def first_device(self, tensor: Tensor, name: str) -> int:
        """That of a call's first tensor, which results may be modelled on before it is described."""
        return self.device_of(tensor, name)

    def stream(self, device: int) -> int:
        raise NotImplementedError

    def describe(self, tensor: Tensor, name: str, call: CallState, written: bool) -> native.View:
        self.device_of(tensor, name)
        # A capture cannot wait for the producer's stream, whose work is not in the graph.
        stream = _dlpack.NO_ORDER if call.is_capturing() else call.cuda_stream or LEGACY
        return _dlpack.borrow(tensor, name, stream, written)

    def on_host(self, given: Any, name: str, call: CallState, written: bool) -> Any:
        """What a copy takes in place of host memory of this framework's."""
        return given

    def visit(self, tensor: Tensor, call: CallState, written: bool) -> None:
        """Orders a call with the other uses of a tensor whose framework did not give the call its stream."""
        if self.package:
            device = self.device_of(tensor, "a tensor")
            if (handle := self.stream(device)) != call.cuda_stream or device != call.device:
                call.with_guests().add_stream(handle, device)
            return
        call.with_guests().must_hold = True
        if written and call.block is None and not call.is_capturing():  # nothing else could order its next use
            call.waits = True

    def rewritten(self, tensors: list[Tensor]) -> None:
        """Hears that a graph's launch has written to these."""

    def empty(self, like: Tensor, shape: tuple[int, ...], dtype: Any) -> Tensor:
        return _namespace_of(like).empty(shape, dtype=self._result_type(like, dtype), device=like.device)

    def _result_type(self, like: Tensor, dtype: Any) -> Any:
        if dtype is None:
            return like.dtype
        return _dtype_in(_namespace_of(like), name_of(dtype)) if name_of(dtype) in CODES else dtype


class Buffers(Framework):
    def device_of(self, tensor: Tensor, name: str) -> int:
        return int(tensor.device)

    def describe(self, tensor: Tensor, name: str, call: CallState, written: bool) -> native.View:
        return tensor._view  # type: ignore[no-any-return]

    def visit(self, tensor: Tensor, call: CallState, written: bool) -> None:
        uses = tensor._uses.by_stream
        if not uses and call.stream is tensor.stream._handle:
            return
        if call.block is not None and (use := uses.get((call.cuda_stream, call.device))):
            mark, wrote = use
            if mark is call.block.mark and (wrote or not written):  # an earlier call of this block has seen to it
                return
        call.with_guests().add_buffer(tensor, written)

    def empty(self, like: Tensor, shape: tuple[int, ...], dtype: Any) -> Tensor:
        return Buffer(shape, like.dtype if dtype is None else dtype, device=like.device)


class Jax(Framework):
    """Its capsules do not say that an array is immutable, and it takes DLPack's -1 for a stream's handle."""

    def __init__(self) -> None:
        self._jax = sys.modules["jax"]

    def device_of(self, tensor: Tensor, name: str) -> int:
        if isinstance(tensor, self._jax.core.Tracer):
            raise InvalidArgumentError(
                f"{name} is a JAX tracer, with no memory; call tilemint outside jit, grad and vmap"
            )
        return super().device_of(tensor, name)

    def describe(self, tensor: Tensor, name: str, call: CallState, written: bool) -> native.View:
        self.device_of(tensor, name)
        if id(tensor) not in call.made:
            self.on_host(tensor, name, call, written)
        stream = None if call.is_capturing() else call.cuda_stream or LEGACY  # with None, JAX waits on the host
        return _dlpack.borrow(tensor, name, stream, written)

    def on_host(self, given: Any, name: str, call: CallState, written: bool) -> Any:
        if written:
            raise InvalidArgumentError(
                f"{name} is written by this call, but a JAX array is immutable; write to a tilemint.Buffer, which "
                "jax.dlpack.from_dlpack takes"
            )
        return given

    def rewritten(self, tensors: list[Tensor]) -> None:
        for tensor in tensors:
            if tensor._npy_value is not None:  # A read leaves a copy on the host, which only a new array is without.
                fresh = self._jax.make_array_from_single_device_arrays(tensor.shape, tensor.sharding, [tensor])
                tensor._replace_with(fresh)

    def empty(self, like: Tensor, shape: tuple[int, ...], dtype: Any) -> Tensor:
        # Unless asked, JAX gives 32 bits for 64, in which an index or a sum would wrap.
        needs_x64 = name_of(like.dtype if dtype is None else dtype).endswith("64")
        with self._jax.enable_x64(True) if needs_x64 else contextlib.nullcontext():
            return super().empty(like, shape, dtype)


class CuPy(Framework):
    """Reads an array's fields directly, since its capsules give a negative stride as a huge positive one."""

    package = "cupy"

    def __init__(self) -> None:
        self._cupy = sys.modules["cupy"]
        self._code_of = functools.cache(lambda dtype: CODES.get(name_of(dtype)))

    def stream(self, device: int) -> int:
        return int(self._cupy.cuda.get_current_stream(device).ptr)

    def describe(self, tensor: Tensor, name: str, call: CallState, written: bool) -> native.View:
        shape, dtype, data = tensor.shape, self._code_of(tensor.dtype), tensor.data
        if dtype is None or len(shape) > MAX_RANK:
            raise _not_taken(tensor, name)
        size = dtype[1] // 8
        if any(stride % size and extent > 1 for stride, extent in zip(tensor.strides, shape, strict=True)):
            raise InvalidArgumentError(f"{name} has strides of {tensor.strides} bytes, not of whole elements")
        if _may_be_exported(call) and not isinstance(data.mem, self._cupy.cuda.memory.PooledMemory):
            call.with_guests().must_hold = True
        return native.describe(data.ptr, data.device_id, dtype, shape, [step // size for step in tensor.strides])

    def empty(self, like: Tensor, shape: tuple[int, ...], dtype: Any) -> Tensor:
        if isinstance(dtype, str) and dtype in CODES:
            dtype = _dtype_in(self._cupy, "bool_" if dtype == "bool" else dtype)
        with like.device:
            return self._cupy.empty(shape, like.dtype if dtype is None else dtype)


def _may_be_exported(call: CallState) -> bool:
    """Whether some framework's tensor may be a Buffer that is freed on another stream than the call's."""
    return len(exporting_streams) > (call.cuda_stream in exporting_streams)


def _allocator_of(torch: Any) -> tuple[object, object]:
    return torch._C._cuda_getDevice, torch._C._dynamo.guards._empty_strided_cuda


class Torch(Framework):
    """Reads a tensor's fields directly, since its __dlpack__ refuses one that requires gradients."""

    package = "torch"

    def __init__(self) -> None:
        self._torch = torch = sys.modules["torch"]
        self._dtypes = {getattr(torch, name): code for name, code in CODES.items() if hasattr(torch, name)}
        self._raw_stream = getattr(torch._C, "_cuda_getCurrentRawStream", None)
        self._autograd = importlib.import_module("._autograd", __package__)
        with contextlib.suppress(AttributeError):  # a build without CUDA, or from before the exchange table
            native.enable_torch(self.short_path(torch.Tensor.__dlpack_c_exchange_api__, *_allocator_of(torch)))

    def short_path(self, exchange: object, current_device: object, empty_strided: object) -> object:
        """What the compiled module needs; see src/python/short_path.cpp."""
        torch = self._torch
        return types.SimpleNamespace(
            exchange=exchange,
            types=(torch.nn.Parameter, torch.Tensor),
            dtypes={name: getattr(torch, name) for name in CODES if hasattr(torch, name)},
            dtype_class=torch.dtype,
            type_codes=sum({1 << code for code, _ in CODES.values()}),
            is_neg=torch.Tensor.is_neg,
            is_grad_enabled=torch.is_grad_enabled,
            must_be_false=(torch._C._is_tracing, torch._C._len_torch_dispatch_stack),
            forward_ad=torch.autograd.forward_ad,
            increment_version=torch._C._increment_version,
            current_device=current_device,
            empty_strided=empty_strided,
        )

    def is_on_gpu(self, given: Any) -> bool:
        return bool(given.is_cuda)

    def device_of(self, tensor: Tensor, name: str) -> int:
        if not tensor.is_cuda:
            raise _not_on_gpu(name, tensor.device)
        return int(tensor.get_device())

    def first_device(self, tensor: Tensor, name: str) -> int:
        if tensor.is_nested or tensor.layout is not self._torch.strided:
            raise self._without_memory(tensor, name)
        return self.device_of(tensor, name)

    def stream(self, device: int) -> int:
        return int(
            self._raw_stream(device) if self._raw_stream else self._torch.cuda.current_stream(device).cuda_stream
        )

    def describe(self, tensor: Tensor, name: str, call: CallState, written: bool) -> native.View:
        call.autograd = self._autograd
        call.torch_tensors.append(tensor)
        if written:
            call.torch_written.append((tensor, name))
        if tensor.is_neg():
            tensor = self._resolved(tensor, name, call, written)
        try:
            data, shape, strides = tensor.data_ptr(), tensor.shape, tensor.stride()
        except RuntimeError as error:
            raise self._without_memory(tensor, name) from error
        dtype = self._dtypes.get(tensor.dtype)
        if dtype is None or len(shape) > MAX_RANK:
            raise _not_taken(tensor, name)
        device = self.device_of(tensor, name)
        if not data and tensor.numel():
            raise self._without_memory(tensor, name)
        if exporting_streams and _may_be_exported(call) and not tensor.untyped_storage().resizable():
            call.with_guests().must_hold = True
        return native.describe(data, device, dtype, shape, strides)

    def _resolved(self, tensor: Tensor, name: str, call: CallState, written: bool) -> Tensor:
        """For a tensor with a lazy sign or conjugate: one whose memory holds its values."""
        if written:
            bit, way = ("negative", "resolve_neg") if tensor.is_neg() else ("conjugate", "resolve_conj")
            raise InvalidArgumentError(
                f"{name} is written by this call, but has PyTorch's {bit} bit; give one from {way}()"
            )
        call.kept.append(tensor := tensor.resolve_neg().resolve_conj())
        return tensor

    def on_host(self, given: Any, name: str, call: CallState, written: bool) -> Any:
        if given.is_nested or given.layout is not self._torch.strided:
            raise self._without_memory(given, name)
        call.autograd = self._autograd
        call.torch_tensors.append(given)
        if written:
            call.torch_written.append((given, name))
        return (self._resolved(given, name, call, written) if given.is_neg() or given.is_conj() else given).detach()

    def _without_memory(self, tensor: Tensor, name: str) -> InvalidArgumentError:
        if tensor.is_nested:
            what = "is a nested tensor; give its values() and offsets()"
        elif tensor.layout is not self._torch.strided:
            what = f"has the layout {tensor.layout}; give it to_dense()"
        elif self._torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            what = "is wrapped by a torch.func transform, such as vmap, grad or jvp, which cannot follow a direct call"
        else:
            what = "has no memory: its storage was freed, or it only stands for zeros"
        return InvalidArgumentError(f"{name} {what}")

    def rewritten(self, tensors: list[Tensor]) -> None:
        self._torch.autograd.graph.increment_version(tensors)

    def empty(self, like: Tensor, shape: tuple[int, ...], dtype: Any) -> Tensor:
        if dtype is None:
            return like.new_empty(shape)
        return like.new_empty(shape, dtype=dtype if type(dtype) is self._torch.dtype else self._named(dtype))

    def _named(self, dtype: object) -> Any:
        if name_of(dtype) not in CODES:
            raise InvalidArgumentError(f"out_dtype is {dtype!r:.60}, but must be one of {', '.join(CODES)}")
        return _dtype_in(self._torch, name_of(dtype))


class TorchSubclass(Torch):
    """One with its own __torch_dispatch__, whose memory, if it has any, need not hold its values."""

    def first_device(self, tensor: Tensor, name: str) -> int:
        raise self._refusal(tensor, name)

    def _refusal(self, tensor: Tensor, name: str) -> InvalidArgumentError:
        if tensor.is_nested:
            return self._without_memory(tensor, name)
        kind = type(tensor).__name__
        to_operators = "it to the operators of tilemint.torch"
        advice = {"DTensor": f"its to_local(), or {to_operators}", "FakeTensor": to_operators}
        return InvalidArgumentError(
            f"{name} is a {kind}, a subclass with its own __torch_dispatch__; give {advice.get(kind, 'a plain tensor')}"
        )

    def describe(self, tensor: Tensor, name: str, call: CallState, written: bool) -> native.View:
        raise self._refusal(tensor, name)

    def on_host(self, given: Any, name: str, call: CallState, written: bool) -> Any:
        raise self._refusal(given, name)


_BY_PACKAGE: dict[str, type[Framework]] = {"torch": Torch, "cupy": CuPy, "jax": Jax, "jaxlib": Jax}
by_type: dict[type, Framework] = {}
_instances: dict[type[Framework], Framework] = {}  # one for all the types of a framework


def _kind_of(kind: Any) -> type[Framework]:
    packages = (base.__module__.partition(".")[0] for base in kind.__mro__ if hasattr(base, "__dlpack__"))
    usual = Buffers if issubclass(kind, Buffer) else Framework
    found = next((_BY_PACKAGE[name] for name in packages if name in _BY_PACKAGE), usual)
    if found is Torch and kind.__torch_dispatch__ is not sys.modules["torch"].Tensor.__torch_dispatch__:
        return TorchSubclass
    return found


def framework_of(tensor: Tensor) -> Framework:
    kind = type(tensor)
    framework = by_type.get(kind)
    if framework is None:
        found = _kind_of(kind)
        framework = by_type[kind] = _instances.get(found) or _instances.setdefault(found, found())
    return framework

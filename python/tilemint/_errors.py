"""The exceptions that stand for the C API's status codes."""


class Error(RuntimeError):
    """Any failure of the library."""


class InvalidArgumentError(Error, ValueError):
    """A bad argument, setting, file or problem line."""


class NoDeviceError(Error):
    """There is no usable driver or GPU."""


class NoCompilerError(Error):
    """NVRTC, or another compiler that the kernel needs, is missing or too old."""


class CompileError(Error):
    """The message holds the compiler's or the linker's own."""


class OutOfMemoryError(Error, MemoryError):
    """The device or the host is out of memory."""


class DriverError(Error):
    """Any other failure of the driver."""


class DeadlockError(Error):
    """Reported by a kernel with the debug option."""


class NotCachedError(Error):
    """A kernel would have to be compiled, but the setting `jit` is off."""


class FileError(Error):
    """A bundle, or the cache in a call that is about it, cannot be read or written."""


class LinAlgError(Error):
    """A matrix is singular, not positive definite or not finite."""


BY_STATUS: dict[int, type[Error]] = {
    1: InvalidArgumentError,
    2: NoDeviceError,
    3: NoCompilerError,
    4: CompileError,
    5: OutOfMemoryError,
    6: DriverError,
    7: DeadlockError,
    9: NotCachedError,
    10: FileError,
    12: LinAlgError,
}

"""One exception for each status of the C library."""


class Error(Exception):
    """The base of tenlo's exceptions. On its own, it means a bug in tenlo."""


class ArgumentError(Error, ValueError):
    """An axis out of range, a name used twice, an unknown option."""


class ShapeError(Error, ValueError):
    """Sizes or strides that do not fit together."""


class DTypeError(Error, TypeError):
    """Element types that do not fit the op or each other."""


class FileError(Error, OSError):
    """A file that cannot be read or written, or is malformed."""


class UnsupportedError(Error, NotImplementedError):
    """Valid, but beyond this build or this version."""


class DeviceError(Error, RuntimeError):
    """There is no GPU, its driver refused, or a tensor is on another device."""


class OutOfMemoryError(Error, MemoryError):
    """The host or the GPU has too little memory."""


class OutOfRangeError(Error, IndexError):
    """A run met an index out of range, in a gather or a scatter."""


# In the order of tl_status, from 1.
_KINDS = (
    ArgumentError,
    ShapeError,
    DTypeError,
    FileError,
    UnsupportedError,
    DeviceError,
    OutOfMemoryError,
    Error,
    OutOfRangeError,
)


def error_for(status: int, message: str) -> Error:
    return dict(enumerate(_KINDS, 1)).get(status, Error)(message)

"""Finds an object's memory, through the buffer protocol or DLPack, and checks that it will do."""

import importlib
import math
import re
import sys
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

from tutti import _native
from tutti._errors import InvalidError


class SupportsBuffer(Protocol):
    def __buffer__(self, flags: int, /) -> memoryview: ...


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> object: ...


Array: TypeAlias = SupportsBuffer | SupportsDLPack
NumPyArray: TypeAlias = Any  # NumPy need not be installed

# In the order of tutti_type.
TYPES = (
    *("float16", "bfloat16", "float32", "float64"),
    *("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "bool"),
)
# The C API's type for an element, and how many of those make one.
LAYOUTS = {name: (number, 1) for number, name in enumerate(TYPES)} | {
    "complex64": (TYPES.index("float32"), 2),
    "complex128": (TYPES.index("float64"), 2),
}
BYTE = TYPES.index("uint8")
# TUTTI_F32_I32 and TUTTI_F64_I64, by the format of a record without its names, and by its size.
PAIR_TYPES = {("T{fi}", 8): 13, ("T{dl}", 16): 14, ("T{dq}", 16): 14}

NATIVE_ORDER = "@=<" if sys.byteorder == "little" else "@=>!"
FORMAT_FAMILIES = {
    **dict.fromkeys("bhilqn", "int"),
    **dict.fromkeys("BHILQNc", "uint"),
    **dict.fromkeys("efd", "float"),
    **dict.fromkeys(("Zf", "Zd"), "complex"),
    "?": "bool",
}
DLPACK_FAMILIES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
DLPACK_CPU = 1
DLPACK_DEVICES = {DLPACK_CPU, 2, 3, 13}  # and CUDA's device, pinned and managed memory
USE_OBJECT_METHODS = "for other objects, use the methods whose names end in _object"


def element_name(family: str, bits: int) -> str:
    return family if family == "bool" else f"{family}{bits}"


class Buffer:
    """Memory that its exporter can neither free nor resize while this lives.

    Elements count in row-major order, whatever their order in memory. The library gets a contiguous
    copy of a strided buffer.
    """

    __slots__ = (
        *("address", "array", "copy", "count", "element", "export", "item_size"),
        *("shape", "strides", "type", "what", "width", "written"),
    )

    def __init__(self, array: object, what: str, *, written: bool) -> None:
        self.array, self.what, self.written = array, what, written
        self.copy: bytearray | None = None
        self.shape: tuple[int, ...] = ()  # these two stay empty if it is contiguous
        self.strides: tuple[int, ...] = ()
        try:
            view = memoryview(array)  # type: ignore[arg-type]
        except (BufferError, TypeError, ValueError) as refusal:
            size, writable = self._open_dlpack(array, what, refusal)
        else:
            size, writable = self._open_view(view, what)
        # What Tutti has no type for is moved as bytes.
        self.type, self.width = LAYOUTS.get(self.element) or (BYTE, size)

        if written and not writable:
            raise InvalidError(f"{what} is read-only, and the result is written to it")
        if written and self.strides and self._may_repeat():
            raise InvalidError(f"{what} has strides that make its elements overlap")

    def _open_view(self, view: memoryview, what: str) -> tuple[int, bool]:
        code, size = view.format.lstrip(NATIVE_ORDER), view.itemsize
        if family := FORMAT_FAMILIES.get(code):
            self.element = element_name(family, 8 * size)
        elif "O" in "".join(code.split(":")[::2]):  # between colons are the names of fields
            raise InvalidError(f"{what} holds Python objects; {USE_OBJECT_METHODS}")
        else:
            self.element = f"format {view.format!r}"
        self.export: object = view
        self.address = _native.address(view)
        self.count, self.item_size = view.nbytes // size if size else 0, size
        if self.count and not view.c_contiguous:
            self.shape, self.strides = view.shape or (), view.strides or ()
        return size, not view.readonly

    def _open_dlpack(self, array: object, what: str, refusal: Exception) -> tuple[int, bool]:
        export = getattr(array, "__dlpack__", None)
        if export is None:
            raise TypeError(
                f"{what} must have the buffer protocol or DLPack, which "
                f"{type(array).__name__} does not; {USE_OBJECT_METHODS}"
            ) from refusal
        if getattr(array, "is_neg", bool)():  # PyTorch would export the values without their sign
            raise InvalidError(f"{what} is a negated view; pass {what}.resolve_neg()")
        try:
            # With CUDA, no stream means the default one, which the operation then waits for.
            try:
                self.export = export(stream=None, max_version=(1, 0))
            except TypeError:  # from before DLPack 1
                self.export = export(stream=None)
            self.address, count, lanes, code, bits, device, self.shape, self.strides, writable = (
                _native.dlpack(self.export)
            )
        except BufferError as error:
            raise InvalidError(f"{what} does not lend its memory: {error}") from None
        if device not in DLPACK_DEVICES:
            raise InvalidError(f"{what} is on DLPack device type {device}, not the CPU or CUDA")
        if self.strides and device != DLPACK_CPU:
            raise InvalidError(f"{what} is strided and in CUDA memory; pass a contiguous array")
        if bits % 8:
            raise InvalidError(f"{what} has elements of {bits} bits, which are not whole bytes")
        self.element = element_name(DLPACK_FAMILIES.get(code, f"DLPack type {code}/"), bits)
        self.count, self.item_size = count * lanes, bits // 8 * lanes
        return bits // 8, writable

    def _may_repeat(self) -> bool:
        """False if each dimension steps over all those with smaller strides, as in any slice."""
        extent = self.item_size
        for stride, length in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if length > 1 and stride < extent:
                return True
            extent += (length - 1) * stride
        return False

    def packed_address(self) -> int:
        """Where the elements are contiguous. The first call copies those of a strided buffer."""
        if not self.strides:
            return self.address
        if self.copy is None:
            self.copy = bytearray(math.prod(self.shape) * self.item_size)
            self._copy(packs=True)
        return _native.address(self.copy)

    def unpack(self) -> None:
        """Writes the contiguous copy back."""
        self._copy(packs=False)

    def _copy(self, *, packs: bool) -> None:
        packed = self.packed_address()
        _native.copy_strided(self.address, self.shape, self.strides, self.item_size, packed, packs)

    def to_numpy(self) -> NumPyArray:
        """The same memory as a NumPy array."""
        try:
            numpy = importlib.import_module("numpy")
            if isinstance(self.array, numpy.ndarray):
                return numpy.asarray(self.array)
            if isinstance(self.export, memoryview):
                return numpy.asarray(self.export)
            return numpy.from_dlpack(self.array)
        except (BufferError, ImportError, RuntimeError, TypeError, ValueError) as error:
            raise InvalidError(
                f"op is a function, so {self.what} must become a NumPy array, and cannot: {error}"
            ) from None

    def storing(self, shape: tuple[int, ...]) -> Callable[[Any], None]:
        """A function that checks the result of a Python reduction, and writes it to this buffer."""
        array, numpy = self.to_numpy(), sys.modules["numpy"]
        if not array.flags.writeable:
            raise InvalidError(f"op is a function, and NumPy cannot write to {self.what}")

        def store(result: NumPyArray) -> None:
            result = numpy.asarray(result)
            if result.shape != shape or not numpy.can_cast(result.dtype, array.dtype, "same_kind"):
                raise InvalidError(
                    f"op must return {array.dtype} of shape {shape}, and has returned "
                    f"{result.dtype} of shape {result.shape}"
                )
            array[...] = result.reshape(array.shape)

        return store

    def layout_for(self, op: str) -> tuple[int, int]:
        """The C API's type in a built-in reduction, and how many of those make an element."""
        if op in ("minloc", "maxloc"):
            fields = re.sub(f":[^:]*:|[{NATIVE_ORDER}]", "", getattr(self.export, "format", ""))
            if (pair := PAIR_TYPES.get((fields, self.item_size))) is None:
                raise InvalidError(
                    f"{op} needs records of a float32 and an int32, or of a float64 and an int64, "
                    f"not {self.element}"
                )
            return pair, 1
        if self.element not in LAYOUTS:
            raise InvalidError(f"elements of {self.element} can be moved, but not reduced")
        if self.width > 1 and op not in ("sum", "avg"):
            raise InvalidError(f"complex numbers have only sum and avg, not {op}")
        return self.type, self.width

    def check_count(self, what: str, count: int) -> None:
        if self.count != count:
            raise InvalidError(f"{what} has {self.count} elements, and needs {count}")

"""Finds an object's memory, through the buffer protocol or DLPack, and checks that it will do."""

import sys
from typing import Protocol, TypeAlias

from tutti import _native
from tutti._errors import InvalidError


class SupportsBuffer(Protocol):
    def __buffer__(self, flags: int, /) -> memoryview: ...


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> object: ...


Array: TypeAlias = SupportsBuffer | SupportsDLPack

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

NATIVE_ORDER = "@=<" if sys.byteorder == "little" else "@=>!"
FORMAT_FAMILIES = {
    **dict.fromkeys("bhilqn", "int"),
    **dict.fromkeys("BHILQNc", "uint"),
    **dict.fromkeys("efd", "float"),
    **dict.fromkeys(("Zf", "Zd"), "complex"),
    "?": "bool",
}
DLPACK_FAMILIES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
DLPACK_DEVICES = {1, 2, 3, 13}  # the CPU, and CUDA's device, pinned and managed memory


def element_name(family: str, bits: int) -> str:
    return family if family == "bool" else f"{family}{bits}"


class Buffer:
    """Contiguous memory, which its exporter can neither free nor resize while this lives."""

    __slots__ = ("address", "count", "element", "export", "type", "width")

    def __init__(self, array: object, what: str, *, written: bool) -> None:
        try:
            view = memoryview(array)  # type: ignore[arg-type]
        except (BufferError, TypeError, ValueError) as refusal:
            size, packed, writable = self._open_dlpack(array, what, refusal)
        else:
            size, packed, writable = self._open_view(view, what)
        # What Tutti has no type for is moved as bytes.
        self.type, self.width = LAYOUTS.get(self.element) or (BYTE, size)

        if written and not writable:
            raise InvalidError(f"{what} is read-only, and the result is written to it")
        if not packed:
            raise InvalidError(
                f"{what} is strided, not contiguous in row-major order; "
                "pass a contiguous array, such as numpy.ascontiguousarray makes"
            )

    def _open_view(self, view: memoryview, what: str) -> tuple[int, bool, bool]:
        code, size = view.format.lstrip(NATIVE_ORDER), view.itemsize
        if family := FORMAT_FAMILIES.get(code):
            self.element = element_name(family, 8 * size)
        elif "O" in "".join(code.split(":")[::2]):  # between colons are the names of fields
            raise InvalidError(f"{what} holds Python objects, which mean nothing to another rank")
        else:
            self.element = f"format {view.format!r}"
        self.export: object = view
        self.address = _native.address(view)
        self.count = view.nbytes // size if size else 0
        return size, view.c_contiguous or not self.count, not view.readonly

    def _open_dlpack(self, array: object, what: str, refusal: Exception) -> tuple[int, bool, bool]:
        export = getattr(array, "__dlpack__", None)
        if export is None:
            raise TypeError(
                f"{what} must have the buffer protocol or DLPack, which "
                f"{type(array).__name__} does not"
            ) from refusal
        if getattr(array, "is_neg", bool)():  # PyTorch would export the values without their sign
            raise InvalidError(f"{what} is a negated view; pass {what}.resolve_neg()")
        try:
            # With CUDA, no stream means the default one, which the operation then waits for.
            try:
                self.export = export(stream=None, max_version=(1, 0))
            except TypeError:  # from before DLPack 1
                self.export = export(stream=None)
            self.address, self.count, code, bits, device, packed, writable = _native.dlpack(
                self.export
            )
        except BufferError as error:
            raise InvalidError(f"{what} does not lend its memory: {error}") from None
        if device not in DLPACK_DEVICES:
            raise InvalidError(f"{what} is on DLPack device type {device}, not the CPU or CUDA")
        if bits % 8:
            raise InvalidError(f"{what} has elements of {bits} bits, which are not whole bytes")
        self.element = element_name(DLPACK_FAMILIES.get(code, f"DLPack type {code}/"), bits)
        return bits // 8, packed, writable

    def check_reducible(self, op: str) -> None:
        if self.element not in LAYOUTS:
            raise InvalidError(f"elements of {self.element} can be moved, but not reduced")
        if self.width > 1 and op not in ("sum", "avg"):
            raise InvalidError(f"complex numbers have only sum and avg, not {op}")

    def check_count(self, what: str, count: int) -> None:
        if self.count != count:
            raise InvalidError(f"{what} has {self.count} elements, and needs {count}")

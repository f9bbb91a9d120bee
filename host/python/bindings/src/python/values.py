"""Turns Python values and NumPy arrays into the bytes of Rust data, and back."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import DataError
from .native import Type, topic

# What packing a value of the wrong type or range raises.
BAD_VALUE = (struct.error, TypeError, ValueError, OverflowError)


def whole(name: str, value: object, bits: int = 32) -> int:
    """An argument that must be an unsigned integer."""
    if not isinstance(value, int | np.integer) or not 0 <= int(value) < 2**bits:
        raise DataError(f"`{name}` must be an integer from 0 to 2**{bits} - 1, not {value!r:.200}")
    return int(value)


def optional(name: str, value: object, bits: int = 32) -> int | None:
    return None if value is None else whole(name, value, bits)


@dataclass(frozen=True)
class Address:
    """An `Addr`, `KeyedAddr`, `Topic` or `Timer`, to put in a message or a state."""

    _bytes: bytes


@dataclass(frozen=True)
class Buffer:
    """Names an array in a kernel's memory, to put in a message or a state."""

    _handle: tuple[int, int, int]
    _element: Codec = field(repr=False)


@dataclass(eq=False)
class Codec:
    """How one Rust type looks in Python. `pack` may raise any of `BAD_VALUE`."""

    layout: Type
    hint: str
    dtype: np.dtype[Any]
    pack: Callable[[Any], bytes]
    unpack: Callable[[bytes], Any]
    # The letter for `struct`, if it is a number.
    letter: str = ""
    # The class, if it is a struct.
    kind: Any = None

    def encode(self, value: object) -> bytes:
        # An item of an array, such as a key from `items`.
        if isinstance(value, np.void) and value.dtype == self.dtype:
            return value.tobytes()
        try:
            return self.pack(value)
        except BAD_VALUE as error:
            raise self.refuse(value, error) from None

    def refuse(self, value: object, error: Exception) -> DataError:
        return DataError(f"{value!r:.200} is no `{self.layout.name}`: {error}")

    def array(self, data: bytes | NDArray[Any], count: int | None = None) -> NDArray[Any]:
        """The values in these bytes. A type with no size needs their count."""
        if not self.dtype.itemsize:
            return np.zeros(count or 0, self.dtype)
        return np.frombuffer(bytearray(data) if isinstance(data, bytes) else data, self.dtype)

    def encode_all(self, values: object) -> tuple[NDArray[np.uint8], int]:
        """The bytes of an array or a sequence, and its length. Arrays that fit are not copied."""
        if np.ma.isMaskedArray(values):
            raise DataError("a masked array cannot be sent: use its `filled` or `compressed`")
        if isinstance(values, range):
            values = np.arange(values.start, values.stop, values.step)
        elif not isinstance(values, np.ndarray) and hasattr(values, "__array__"):
            try:
                values = np.asarray(values)
            except (TypeError, RuntimeError) as error:
                raise DataError(f"the array cannot be read on the host: {error}") from None
        if isinstance(values, np.ndarray) and values.dtype.kind not in "OUT":
            array = self.fit(values, self.dtype)
            data = array.reshape(-1).view(np.uint8) if array.nbytes else np.zeros(0, np.uint8)
            return data, len(array)
        if isinstance(values, str) or not isinstance(values, Sequence | np.ndarray):
            raise DataError(f"expected an array or a list of `{self.layout.name}`: {values!r:.200}")
        return np.frombuffer(b"".join(map(self._encode_item, values)), np.uint8), len(values)

    def _encode_item(self, item: object) -> bytes:
        """In a list, a struct may be a tuple of its fields, or its only field."""
        if self.kind and not isinstance(item, self.kind):
            try:
                item = self.kind(*item) if isinstance(item, tuple) else self.kind(item)
            except TypeError as error:
                raise self.refuse(item, error) from None
        return self.encode(item)

    def fit(self, array: NDArray[Any], wanted: np.dtype[Any]) -> NDArray[Any]:
        """The array with the dtype of the values, or of one of their fields."""
        # An array of numbers will do for a struct that only wraps one.
        while not array.dtype.names and wanted.names and len(wanted.names) == 1:
            if wanted[0].itemsize != wanted.itemsize:
                break
            wanted = wanted[0]
        wanted, shape, name = wanted.base, wanted.shape, self.layout.name
        if not array.ndim or array.shape[1:] != shape:
            sides = ", ".join(map(str, ("n", *shape)))
            raise DataError(f"an array of `{name}` needs the shape ({sides}), not {array.shape}")
        if array.dtype == wanted:
            return np.ascontiguousarray(array)
        if wanted.names and array.dtype.names == wanted.names:
            # NumPy drops the padding in some operations.
            if np.can_cast(array.dtype, wanted, "equiv"):
                return array.astype(wanted, order="C")
        elif array.dtype.kind in "biu" and wanted.kind in "iu":
            limits = np.iinfo(wanted)
            if array.size and not (
                limits.min <= int(array.min()) <= int(array.max()) <= limits.max
            ):
                raise DataError(f"the array has values beyond the range of {wanted}")
            return array.astype(wanted, order="C")
        raise DataError(f"an array of `{name}` needs the dtype {wanted}, not {array.dtype}")


def number(layout: Type) -> Codec:
    kind, size = layout.name[0], layout.size
    if size == 16:
        signed = kind == "i"
        return Codec(
            layout,
            "int",
            np.dtype("V16"),
            lambda value: int.to_bytes(value, 16, "little", signed=signed),
            lambda data: int.from_bytes(data, "little", signed=signed),
        )
    letter = {"u": " BHIQ", "i": " bhiq", "f": "   fd"}[kind][size.bit_length()]
    form, hint = struct.Struct("<" + letter), "float" if kind == "f" else "int"
    dtype, unpack = np.dtype(f"<{kind}{size}"), form.unpack
    return Codec(layout, hint, dtype, form.pack, lambda data: unpack(data)[0], letter)


def expect(value: object, kind: Any, name: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"expected {name}, not {type(value).__name__}")


def unit(layout: Type) -> Codec:
    def pack(value: object) -> bytes:
        expect(value, type(None), "None")
        return b""

    return Codec(layout, "None", np.dtype([]), pack, lambda _: None)


def boolean(layout: Type) -> Codec:
    def pack(value: object) -> bytes:
        expect(value, bool | np.bool_, "a bool")
        return b"\1" if value else b"\0"

    return Codec(layout, "bool", np.dtype(bool), pack, lambda data: data != b"\0")


def address(layout: Type) -> Codec:
    def pack(value: Any) -> bytes:
        if layout.name == "Topic" and isinstance(value, str):
            return topic(value)
        expect(value, Address, "an Address")
        if len(value._bytes) != layout.size:
            raise TypeError("it is another kind of address")
        return bytes(value._bytes)

    hint = "Address | str" if layout.name == "Topic" else "Address"
    return Codec(layout, hint, np.dtype(f"V{layout.size}"), pack, Address)


def buffer(layout: Type, element: Codec) -> Codec:
    form = struct.Struct("<3I4x")

    def pack(value: Buffer) -> bytes:
        expect(value, Buffer, "a Buffer")
        if value._element is not element:
            raise TypeError(f"expected a buffer of `{element.layout.name}`")
        return form.pack(*value._handle)

    return Codec(
        layout, "Buffer", np.dtype("V16"), pack, lambda data: Buffer(form.unpack(data), element)
    )


def split(data: bytes, element: Codec) -> list[Any]:
    size = element.layout.size
    return [element.unpack(data[start : start + size]) for start in range(0, len(data), size or 1)]


def array(layout: Type, element: Codec) -> Codec:
    count = layout.size // (element.layout.size or 1)

    def pack(values: Sequence[Any]) -> bytes:
        if layout.size and len(values) != count:
            raise ValueError(f"expected {count} elements, not {len(values)}")
        return b"".join(map(element.pack, values))

    dtype = np.dtype((element.dtype.base, (count, *element.dtype.shape)))
    hint = f"Sequence[{element.hint}]"
    return Codec(layout, hint, dtype, pack, lambda data: split(data, element))


def record(size: int, fields: Sequence[tuple[str, int, np.dtype[Any]]]) -> np.dtype[Any]:
    names, offsets, formats = map(list, zip(*fields, strict=True)) if fields else ([], [], [])
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size})


def container(layout: Type, parts: Sequence[tuple[str, int, Codec]], element: Codec) -> Codec:
    """A `FixedVec`, a `FixedRing` or a `FixedString`."""
    capacity, offset, size = layout.number, parts[-1][1], element.layout.size
    is_text, is_ring, whole = layout.form == "string", len(parts) == 3, layout.size

    def pack(value: Any) -> bytes:
        items = str.encode(value) if is_text else b"".join(map(element.pack, value))
        count = len(items if is_text else value)
        if count > capacity:
            raise ValueError(f"its length is {count}, and there is room for {capacity}")
        return (count.to_bytes(offset, "little") + items).ljust(whole, b"\0")

    def unpack(data: bytes) -> Any:
        count = int.from_bytes(data[:4], "little")
        start = size * int.from_bytes(data[4:8], "little") if is_ring else 0
        items = data[offset : offset + capacity * size]
        items = (items[start:] + items[:start])[: count * size]
        return items.decode() if is_text else split(items, element)

    fields = [(name, at, part.dtype) for name, at, part in parts]
    if is_text:
        fields[-1] = ("items", offset, np.dtype(f"S{capacity}"))
    hint = "str" if is_text else f"Sequence[{element.hint}]"
    return Codec(layout, hint, record(whole, fields), pack, unpack)

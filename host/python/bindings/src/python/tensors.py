"""The arrays of PyTorch, CuPy and JAX, which have no structs: a struct is a dict of columns."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .buffers import capsule_of, tensor_form
from .errors import DataError
from .values import Codec

# DLPack's number for CUDA, and the stream that it has an array's producer make wait for its work.
CUDA, DEFAULT_STREAM = 2, 1

# An array's capsule, where its elements lie in a value, their kind and bits, and their shape.
Column = tuple[object, int, tuple[int, int], list[int]]


def library_of(array: Any) -> Any:
    """The module that makes arrays like this one, or `None` if results are to be NumPy's."""
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack_device__"):
        return None
    if hasattr(array, "__array_namespace__"):
        return array.__array_namespace__()
    names = {kind.__module__.partition(".")[0] for kind in type(array).__mro__}
    return next((sys.modules[name] for name in ("torch", "cupy") if name in names), None)


def is_on_gpu(array: Any) -> bool:
    return library_of(array) is not None and array.__dlpack_device__()[0] == CUDA


def leaves(dtype: np.dtype[Any], name: str = "", start: int = 0) -> Iterator[tuple[str, int, Any]]:
    """The name, offset and dtype of each column. Whatever is not numbers is a row of bytes."""
    if dtype.fields is not None:
        for field, (inner, offset, *_) in dtype.fields.items():
            yield from leaves(inner, f"{name}.{field}".removeprefix("."), start + offset)
    elif dtype.itemsize:
        is_numbers = dtype.base.kind in "biuf"
        yield name, start, dtype if is_numbers else np.dtype((np.uint8, (dtype.itemsize,)))


def column(array: Any, start: int, dtype: np.dtype[Any]) -> Column:
    if not is_on_gpu(array):
        raise DataError(f"the keys are on a GPU, and so must be this: {array!r:.200}")
    scalar = ({"i": 0, "u": 1, "f": 2, "b": 6}[dtype.base.kind], 8 * dtype.base.itemsize)
    return capsule_of(array, stream=DEFAULT_STREAM), start, scalar, list(dtype.shape)


def by_name(codec: Codec, columns: Mapping[str, Any]) -> Iterator[tuple[Any, int, Any]]:
    """Each of the arrays, with the offset and the dtype of its field."""
    parts = {name: (start, dtype) for name, start, dtype in leaves(codec.dtype)}
    if parts.keys() != columns.keys():
        raise DataError(f"`{codec.layout.name}` has the columns {[*parts]}, not {[*columns]}")
    return ((columns[name], start, dtype) for name, (start, dtype) in parts.items())


def columns_of(codec: Codec, values: Any) -> list[Column]:
    """Arrays on a GPU: one for each field, or one that has the whole values."""
    if isinstance(values, Mapping):
        return [column(*part) for part in by_name(codec, values)]
    parts = list(leaves(codec.dtype))
    if len(parts) > 1:
        (code, bits), shape = tensor_form(codec)
        parts = [("", 0, np.dtype((f"{'iuf'[code]}{bits // 8}", tuple(shape))))]
    return [column(values, start, dtype) for _, start, dtype in parts]


def results(codec: Codec, like: Any, count: int) -> tuple[Any, list[Column]]:
    """New arrays for this many values, of the library and on the GPU of `like`."""
    library = library_of(like)

    def zeros(dtype: np.dtype[Any]) -> Any:
        shape, kind = (count, *dtype.shape), getattr(library, dtype.base.name, dtype.base)
        if library.__name__ != "cupy":
            return library.zeros(shape, dtype=kind, device=like.device)
        with like.device:
            return library.zeros(shape, kind)

    arrays = {name: zeros(dtype) for name, _, dtype in leaves(codec.dtype)}
    return unless_struct(arrays), columns_of(codec, arrays)


def unless_struct(arrays: dict[str, Any]) -> Any:
    return arrays if len(arrays) > 1 else next(iter(arrays.values()), None)


def first(count: int, values: Any) -> Any:
    """The first of some values, as `results` gives them."""
    if isinstance(values, dict):
        return {name: array[:count] for name, array in values.items()}
    return None if values is None else values[:count]


def view(rows: NDArray[np.uint8], start: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """One field of the values that are these rows of bytes."""
    return rows[:, start : start + dtype.itemsize].view(dtype.base).reshape(-1, *dtype.shape)


def joined(codec: Codec, values: Any) -> Any:
    """Columns in the host's memory as one array. Anything else stays as it is."""
    if not isinstance(values, Mapping):
        return values
    parts = [(np.asarray(array), at, dtype) for array, at, dtype in by_name(codec, values)]
    count = len(parts[0][0]) if parts and parts[0][0].ndim else 0
    rows = np.zeros((count, codec.layout.size), np.uint8)
    for array, start, dtype in parts:
        fitted = codec.fit(array, dtype)
        if len(fitted) != count:
            raise DataError(f"one column has {count} elements, and another {len(fitted)}")
        view(rows, start, dtype)[...] = fitted
    return codec.array(rows.reshape(-1), count)


def check_width(like: object, codec: Codec) -> None:
    """Fails if the library of `like` would cut these values short, as JAX does by default."""
    if (library := library_of(like)) is not None:
        for _, _, dtype in leaves(codec.dtype):
            if library.asarray(np.zeros(0, dtype.base)).dtype.itemsize != dtype.base.itemsize:
                advice = "in JAX, set `jax_enable_x64`"
                raise DataError(f"{library.__name__} has no {dtype.base} for the results: {advice}")


def like_keys(like: object, array: NDArray[Any]) -> Any:
    """Values in the host's memory, as arrays of the library of `like`, if that is not NumPy."""
    if library_of(like) is None:
        return array
    dtype = np.dtype((array.dtype, array.shape[1:]))
    data = array.reshape(-1).view(np.uint8) if array.nbytes else np.zeros(0, np.uint8)
    rows, convert = data.reshape(len(array), dtype.itemsize), library_of(like).asarray
    parts = {name: view(rows, start, field) for name, start, field in leaves(dtype)}
    return unless_struct({name: convert(np.ascontiguousarray(it)) for name, it in parts.items()})

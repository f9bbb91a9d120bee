"""Buffers, and sharing their memory by DLPack."""

from __future__ import annotations

import sys
from contextlib import nullcontext
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from . import classes, native
from .errors import DataError
from .values import Buffer, Codec, optional, whole


def scalars(dtype: np.dtype[Any]) -> set[np.dtype[Any]]:
    names = dtype.base.names
    if names is None:
        return {dtype.base}
    return {scalar for name in names for scalar in scalars(dtype.base[name])}


def tensor_form(element: Codec) -> tuple[tuple[int, int], list[int]]:
    """DLPack's type code and bits for an element, and the dimensions that one element takes.

    DLPack has no structs. One whose fields are all of one kind is a row of those, and any other a
    row of bytes.
    """
    scalar, *others = scalars(element.dtype) or [np.dtype(np.uint8)]
    if others or scalar.kind not in "iuf":
        scalar = np.dtype(np.uint8)
    count = element.dtype.itemsize // scalar.itemsize
    shape = element.dtype.shape if element.dtype.base == scalar else [count] * (count != 1)
    return ("iuf".index(scalar.kind), 8 * scalar.itemsize), list(shape)


class Loan:
    """A kernel's memory, for `numpy.from_dlpack` or `torch.from_dlpack`.

    None of its handlers runs until the loan is given back. Use it in a `with` block, and `del` the
    arrays before the block ends.
    """

    def __init__(self, _loan: native.Loan, _element: Codec) -> None:
        self._loan, self._element = _loan, _element

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        # What the handlers wrote is visible on every stream already.
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a loan is neither copied nor moved: use `read_buffer`")
        scalar, shape = tensor_form(self._element)
        count = self._loan.size // (self._element.layout.size or 1)
        return self._loan.export(scalar, [count, *shape], (max_version or (0, 0)) >= (1, 0))

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, ordinal = self._loan.device
        return kind, ordinal

    def give_back(self) -> None:
        """Lets the handlers run again, after the work that is queued on the GPU."""
        self._loan.give_back().wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            self.give_back()
        except BufferError:
            # A traceback holds the block's arrays, and its exception matters more.
            if kind is None:
                raise


def element_of(kind: object, array: object) -> Codec:
    if kind is None:
        if (kind := getattr(array, "dtype", None)) is None:
            raise DataError(f"a {type(array).__name__} has no dtype: name the `element`")
        # PyTorch's dtypes print as `torch.float32`.
        kind = kind if isinstance(kind, np.dtype) else str(kind).removeprefix("torch.")
    among = [each for each in classes.CODECS.values() if each.layout.name == "Buffer"]
    return classes.named(kind, [classes.codec(each.layout.fields[0][2]) for each in among])


def capsule_of(array: Any, **options: int) -> object:
    # PyTorch exports a tensor only while its device is the current one.
    is_tensor = getattr(array, "is_cuda", False) and "torch" in sys.modules
    current = sys.modules["torch"].cuda.device(array.device) if is_tensor else nullcontext()
    try:
        with current:
            try:
                return array.__dlpack__(max_version=(1, 0), **options)
            except TypeError:
                # The protocol's way to find that a library is older than DLPack 1.0.
                return array.__dlpack__(**options)
    except (AttributeError, BufferError) as error:
        raise DataError(f"DLPack cannot share this array: {error}") from None


def name_of(buffer: Buffer) -> tuple[tuple[int, int, int], native.Type]:
    if not isinstance(buffer, Buffer):
        raise DataError(f"{buffer!r:.200} is no Buffer")
    return buffer._handle, buffer._element.layout


class Buffers:
    """A kernel's calls for buffers.

    `element` is a class or a dtype, and by default the array's dtype. With `owner`, the actor at
    that index may write the buffer. With none, every actor may read it.
    """

    _kernel: native.Kernel

    def buffer(self, values: object, element: object = None, *, owner: int | None = None) -> Buffer:
        """Copies an array into a new buffer."""
        return self._add_buffer(element_of(element, values), values, optional("owner", owner))

    def _add_buffer(self, element: Codec, values: object, owner: int | None) -> Buffer:
        data, _ = element.encode_all(values)
        return Buffer(self._kernel.add_buffer(owner, element.layout, data).wait(), element)

    def adopt(self, array: Any, element: object = None, *, owner: int | None = None) -> Buffer:
        """Makes a buffer of an array on the runtime's device, with no copy.

        From now on, touch its memory only while the buffer is lent. A read-only array can be read
        at any time, and its buffer can have no owner.
        """
        codec = element_of(element, array)
        capsule = capsule_of(array)
        handle = self._kernel.adopt(
            optional("owner", owner), codec.layout, capsule, tensor_form(codec)
        ).wait()
        return Buffer(handle, codec)

    def read_buffer(self, buffer: Buffer) -> NDArray[Any]:
        """A copy of its elements."""
        data = self._kernel.read_buffer(name_of(buffer)).wait()
        return buffer._element.array(data)

    def write_buffer(self, buffer: Buffer, values: object, start: int = 0) -> None:
        """Replaces its elements from `start` on."""
        name, start = name_of(buffer), whole("start", start)
        self._kernel.write_buffer(name, start, buffer._element.encode_all(values)[0]).wait()

    def free_buffer(self, buffer: Buffer) -> None:
        self._kernel.free_buffer(name_of(buffer)).wait()

    def lend(self, buffer: Buffer) -> Loan:
        """Lends its memory, with no copy."""
        return Loan(self._kernel.lend(name_of(buffer)).wait(), buffer._element)

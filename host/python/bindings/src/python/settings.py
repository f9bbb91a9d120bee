"""A kernel's settings, and the arrays that they hold."""

from __future__ import annotations

import contextlib
import functools
import struct
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import classes, native
from .buffers import Buffers
from .errors import DataError, NotFoundError, WarpringError
from .values import Buffer, Codec

# The names of the fields that lead to a buffer.
Path = tuple[str, ...]

# Two swaps at once would free one old buffer twice, and another never.
SWAPPING = threading.Lock()


def map_buffers(
    codec: Codec, value: Any, change: Callable[[Codec, Any, Path], Any], path: Path = ()
) -> Any:
    """A copy of a value, with what `change` makes of each `Buffer` field of its structs."""
    if codec.hint == "Buffer":
        return change(classes.codec(codec.layout.fields[0][2]), value, path)
    if not codec.kind or not isinstance(value, codec.kind):
        return value
    fields = classes.parts(codec.layout)
    return codec.kind(
        *(map_buffers(part, getattr(value, at), change, (*path, at)) for at, _, part in fields)
    )


def as_floats(number: int, values: object, dimensions: int) -> NDArray[np.float32]:
    # A PyTorch parameter gives its numbers only once it is detached.
    if hasattr(values, "detach"):
        values = values.detach().cpu()
    try:
        array = np.ascontiguousarray(values, np.float32)
    except (TypeError, ValueError) as error:
        raise DataError(f"layer {number} has no array of numbers: {error}") from None
    if array.ndim != dimensions:
        raise DataError(f"layer {number} has a shape of {array.shape} in {dimensions} dimensions")
    return array


def checked_layers(layers: Sequence[Any]) -> Iterator[tuple[Any, Any, str]]:
    for number, layer in enumerate(layers):
        if not isinstance(layer, Sequence) or len(layer) != 3:
            raise DataError(f"layer {number} is not its weights, its biases and its activation")
        weights, biases = as_floats(number, layer[0], 2), as_floats(number, layer[1], 1)
        if len(weights) != len(biases):
            raise DataError(f"layer {number} has {len(weights)} outputs and {len(biases)} biases")
        yield weights, biases, str(layer[2])


def network(layers: Sequence[Any]) -> Any:
    arrays = list(checked_layers(layers))
    if not arrays:
        raise DataError("a network needs at least one layer")
    layout, value, rows = native.pack_network(arrays[0][0].shape[1], arrays)
    if (codec := classes.CODECS.get(layout.fingerprint)) is None:
        raise DataError("no actor of this module has a `Network`")
    return map_buffers(codec, codec.unpack(value), lambda row, *_: row.array(rows))


class KernelSettings(Buffers):
    """A kernel's calls for its settings."""

    _actor: native._Actor

    def _settings_type(self) -> Codec:
        rounds = self._actor.rounds if self._kernel.is_in_rounds() else None
        if (layout := rounds[4] if rounds else self._actor.settings) is None:
            raise DataError(f"`{self._actor.state.name}` has no settings")
        return classes.codec(layout)

    def settings(self) -> Any:
        """What the handlers share now."""
        return self._settings_type().unpack(self._kernel.settings().wait())

    def set_settings(self, settings: object) -> None:
        """Replaces them all at once, so that no handler sees half of a change.

        A `Buffer` field may be given an array. That becomes a new buffer, and the one that the
        field had is freed, unless another field now has it.
        """
        codec = self._settings_type()
        made: dict[Path, Buffer] = {}

        def place(element: Codec, value: Any, path: Path) -> Buffer:
            if isinstance(value, Buffer):
                return value
            made[path] = self._add_buffer(element, value, None)
            return made[path]

        with SWAPPING:
            has_begun = False
            try:
                data = codec.encode(map_buffers(codec, settings, place))
                old: Any = self.settings() if made else None
                has_begun = True
                self._kernel.set_settings(data).wait()
            except BaseException as error:
                # A swap goes on after Ctrl-C, and the new buffers are then in use.
                if not has_begun or isinstance(error, WarpringError):
                    for buffer in made.values():
                        with contextlib.suppress(WarpringError):
                            self.free_buffer(buffer)
                raise
            replaced: set[Buffer] = {functools.reduce(getattr, path, old) for path in made}
            # The new settings may hold a handle anywhere, also in a list or an enum.
            for buffer in (it for it in replaced if struct.pack("<3I", *it._handle) not in data):
                # Settings that start as zeros name no buffer.
                with contextlib.suppress(NotFoundError):
                    self.free_buffer(buffer)

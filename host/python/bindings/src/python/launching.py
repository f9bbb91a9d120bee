"""Turns the arguments of a launch into what `launch.rs` reads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import classes, native
from .errors import DataError
from .settings import map_buffers
from .values import Buffer, Codec, optional, whole


@dataclass(frozen=True, kw_only=True)
class Supervision:
    """What becomes of an actor whose handler fails.

    `limit` allows so many restarts in so many seconds, and then stops the actor.
    """

    on_fault: Literal["resume", "restart", "stop", "poison"] = "resume"
    on_panic: Literal["restart", "stop", "poison"] = "poison"
    one_for_all: bool = False
    limit: tuple[int, float] | None = None
    cancel_timers: bool = False


@dataclass
class Launch:
    buffers: native.FirstBuffers = field(default_factory=native.FirstBuffers)
    count: int = 0
    states: bytes | None = None
    key: native.Type | None = None
    keys: bytes = b""
    workers: int | None = None
    mailbox: int | None = None
    supervision: Supervision | None = None
    initial: bytes | None = None
    settings: bytes | None = None
    is_in_rounds: bool = False
    seed: int = 0
    lookahead: int = 1
    max_delay: int = 1
    resources: int = 0
    room_for_births: int | None = None
    grid: Sequence[int] | None = None
    graph: tuple[bytes, bytes] | None = None
    nearby: tuple[float, list[list[float]], bool] | None = None

    def check_numbers(self) -> None:
        for option in ("workers", "mailbox", "room_for_births"):
            optional(option, getattr(self, option))
        for option, bits in {"seed": 64, "lookahead": 64, "max_delay": 32, "resources": 32}.items():
            whole(option, getattr(self, option), bits)

    def encode(self, layout: native.Type, value: object) -> bytes:
        """An array in the place of a `Buffer` becomes one that the kernel has from its launch."""

        def place(element: Codec, given: object, _: object) -> Buffer:
            if isinstance(given, Buffer):
                return given
            return Buffer(self.buffers.add(element.layout, element.encode_all(given)[0]), element)

        codec = classes.codec(layout)
        return codec.encode(map_buffers(codec, value, place))

    def set_settings(self, actor: native._Actor, settings: object) -> None:
        """For a kernel that is not in rounds."""
        if settings is not None:
            if actor.settings is None:
                raise DataError(f"`{actor.state.name}` has no settings")
            self.settings = self.encode(actor.settings, settings)


def key_type(key: object) -> native.Type:
    return classes.named(key, [classes.codec(each) for each in native.PROGRAM.others]).layout


def actor_type(kind: type) -> native._Actor:
    actors = {classes.codec(actor.state): actor for actor in native.PROGRAM.actors}
    return actors[classes.named(kind, list(actors))]


def encode_all(layout: native.Type, values: object) -> tuple[bytes, int]:
    data, count = classes.codec(layout).encode_all(values)
    return data.tobytes(), count


def as_array(name: str, values: object, dtype: type | None = None) -> NDArray[Any]:
    try:
        return np.asarray(values, dtype)
    except (TypeError, ValueError) as error:
        raise DataError(f"`{name}` is no array of numbers: {error}") from None


def encode_box(corners: object, dimensions: int) -> list[list[float]]:
    box = as_array("corners", corners, float)
    if box.shape != (2, dimensions):
        raise DataError(f"`corners` needs the shape (2, {dimensions}), not {box.shape}")
    return [[*corner, 0.0, 0.0][:3] for corner in box.tolist()]


def encode_graph(edge: native.Type, edges: Any, values: object) -> tuple[bytes, bytes]:
    ends = as_array("edges", edges) if len(edges) else np.zeros((0, 2), np.uint32)
    if ends.shape[1:] != (2,):
        raise DataError(f"edges have the shape (n, 2), not {ends.shape}")
    if values is None and edge.size:
        raise DataError(f"each edge needs a `{edge.name}`: give `edge_values`")
    data = b"" if values is None else encode_all(edge, values)[0]
    return encode_all(classes.INDEX, ends.reshape(-1))[0], data

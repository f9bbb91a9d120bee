"""The runtime, which launches kernels."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from . import classes, native
from .errors import DataError
from .kernels import Kernel
from .values import optional, whole
from .waiting import duration, finish


@dataclass
class Launch:
    """What `runtime.rs` reads."""

    count: int = 0
    states: bytes | None = None
    key: native.Type | None = None
    keys: bytes = b""
    workers: int | None = None
    mailbox: int | None = None
    initial: bytes | None = None
    settings: bytes | None = None
    seed: int = 0
    room_for_births: int | None = None
    grid: Sequence[int] | None = None
    graph: tuple[bytes, bytes] | None = None
    nearby: tuple[float, list[list[float]]] | None = None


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


class Runtime:
    """Runs the module's actors on a GPU, or else on CPU threads.

    `fallback_reason` says why "auto" took no GPU. `memory_budget` bounds queues and keys, in bytes.
    """

    backend: str
    device_name: str
    fallback_reason: str | None

    def __init__(
        self,
        backend: Literal["auto", "cpu", "cuda"] = "auto",
        *,
        threads: int | None = None,
        device: int | None = None,
        memory_budget: int | None = None,
    ) -> None:
        budget = optional("memory_budget", memory_budget, 64)
        limits = optional("threads", threads), optional("device", device), budget
        self._runtime = native.Runtime(native.PROGRAM, str(backend), limits)
        self.backend, self.device_name, self.fallback_reason = self._runtime.describe()

    def _launch(self, name: str | None, actor: native._Actor, given: Launch) -> Kernel:
        for option in ("workers", "mailbox", "room_for_births"):
            optional(option, getattr(given, option))
        whole("seed", given.seed, 64)
        try:
            return Kernel(self._runtime.launch(name or self._free_name(actor), actor, given))
        except TypeError as error:
            raise DataError(f"an argument has the wrong type or range: {error}") from error

    def _free_name(self, actor: native._Actor) -> str:
        for number in itertools.count(1):
            name = actor.state.name if number == 1 else f"{actor.state.name}-{number}"
            try:
                self._runtime.find(name, native.PROGRAM)
            except LookupError:
                break
        return name

    def launch(
        self,
        actor: type,
        actors: object = 1,
        *,
        name: str | None = None,
        workers: int | None = None,
        mailbox: int | None = None,
    ) -> Kernel:
        """Launches actors with indices. `actors` is their number, or their first states.

        With a number they start as zeros. The kernel's name is by default that of its actor.
        """
        kind, given = actor_type(actor), Launch(workers=workers, mailbox=mailbox)
        if isinstance(actors, int | np.integer):
            given.count = whole("actors", actors)
        else:
            given.states, given.count = encode_all(kind.state, actors)
        return self._launch(name, kind, given)

    def launch_keyed(
        self,
        actor: type,
        key: object = np.uint64,
        *,
        items: tuple[object, object] = ((), ()),
        initial: object = None,
        name: str | None = None,
        workers: int | None = None,
    ) -> Kernel:
        """Launches a kernel in which the first message to a key creates its actor.

        `key` is an integer dtype, `str`, or a class that `module!` lists. `items` are the keys and
        states of the first actors. Later ones start as `initial`, or as zeros.
        """
        kind, choice = actor_type(actor), [classes.codec(each) for each in native.PROGRAM.others]
        if isinstance(items, dict):
            items = list(items), list(items.values())
        layout = classes.named(key, choice).layout
        given = Launch(workers=workers, key=layout)
        given.keys, count = encode_all(layout, items[0])
        given.states, given.count = encode_all(kind.state, items[1])
        if count != given.count:
            raise DataError(f"there are {count} keys and {given.count} states")
        if initial is not None:
            given.initial = classes.codec(kind.state).encode(initial)
        return self._launch(name, kind, given)

    def launch_rounds(
        self,
        actor: type,
        states: object,
        *,
        grid: tuple[int, int] | None = None,
        edges: object = None,
        edge_values: object = None,
        radius: float | None = None,
        corners: Sequence[Sequence[float]] | None = None,
        settings: object = None,
        seed: int = 0,
        room_for_births: int | None = None,
        name: str | None = None,
        workers: int | None = None,
    ) -> Kernel:
        """Launches actors that move in rounds, in the space that their type names.

        A `Grid` takes an array with a row for each line, or `grid=(width, height)`. A `Graph` takes
        `edges`, as pairs of source and target. `Nearby` takes a `radius`, and the least and the
        greatest of its box's `corners`.
        """
        kind = actor_type(actor)
        if not kind.rounds:
            raise DataError(f"`{kind.state.name}` does not run in rounds")
        space, edge, _, _, shared = kind.rounds
        given = Launch(workers=workers, seed=seed, room_for_births=room_for_births, grid=grid)
        if space == "grid" and isinstance(states, np.ndarray):
            sides = states.shape[1::-1]
            if states.ndim > 1 and (grid is None or tuple(grid) == sides):
                given.grid, states = sides, states.reshape(-1, *states.shape[2:])
        if edges is not None:
            given.graph = encode_graph(edge, edges, edge_values)
        if radius is not None and corners is not None:
            given.nearby = radius, encode_box(corners, kind.dimensions or 3)
        spaces = {"grid": given.grid, "graph": given.graph, "nearby": given.nearby}
        if any((value is None) == (each == space) for each, value in spaces.items()):
            grids = "a NumPy array of two dimensions, or `grid`"
            needs = {"grid": grids, "graph": "`edges`", "nearby": "`radius` and `corners`"}
            wanted = needs.get(space, "nothing")
            raise DataError(f"the space of `{kind.state.name}` takes {wanted}, and nothing else")
        if settings is None and shared.size:
            raise DataError(f"`{kind.state.name}` needs `settings`: a `{shared.name}`")
        given.settings = classes.codec(shared).encode(settings)
        given.states, given.count = encode_all(kind.state, states)
        return self._launch(name, kind, given)

    def kernel(self, name: str) -> Kernel:
        """The running kernel of this name, as after `restore`."""
        return Kernel(self._runtime.find(name, native.PROGRAM))

    def set_memory_budget(self, size: int) -> None:
        """Changes the budget, in bytes. What waits for memory then goes on."""
        self._runtime.set_memory_budget(whole("size", size, 64))

    def wait_until_quiet(self, timeout: float = 60.0) -> None:
        """Waits until no message is left. It raises `DeadLetterError` if any was not handled."""
        self._runtime.wait_until_quiet(duration(timeout)).wait()

    async def wait_until_quiet_async(self, timeout: float = 60.0) -> None:
        await finish(self._runtime.wait_until_quiet(duration(timeout)))

    def checkpoint(self, path: str | PathLike[str], extra: bytes = b"") -> None:
        """Saves every kernel with its waiting messages, and `extra`, in one file."""
        self._runtime.checkpoint(path, extra).wait()

    def restore(self, path: str | PathLike[str]) -> bytes:
        """Brings a checkpoint's kernels back in a new runtime, and returns its `extra`."""
        return self._runtime.restore(path).wait()

    def shutdown(self) -> None:
        """Ends every kernel. The end of a `with` block does this too."""
        self._runtime.shutdown().wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()

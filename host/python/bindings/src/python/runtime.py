"""The runtime, which launches kernels."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, Literal, Self

import numpy as np

from . import classes, native
from .errors import DataError, NotFoundError
from .kernels import Kernel
from .launching import (
    Launch,
    Supervision,
    actor_type,
    encode_all,
    encode_box,
    encode_graph,
    key_type,
)
from .rounds import Ensemble
from .settings import network
from .values import Address, Codec, optional, whole
from .waiting import Events, Feed, duration, finish


@dataclass(frozen=True)
class DeadLetter:
    """A message that was accepted and not handled. `code` is that of its handler's fault."""

    kernel: str
    index: int
    key: Any
    message: Any
    reason: Literal[
        "faulted", "panicked", "stopped", "terminated", "undeliverable", "no_room", "poisoned"
    ]
    code: int | None
    text: str


def dead_letter(fields: dict[str, Any]) -> DeadLetter:
    if key := fields["key"]:
        fields["key"] = classes.CODECS[key[0]].unpack(key[1])
    if message := fields["message"]:
        fields["message"] = classes.codec(message[0]).unpack(message[1])
    return DeadLetter(**fields)


def topic_type(kind: object) -> Codec:
    return classes.named(kind, list(classes.CODECS.values()))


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
        given.check_numbers()
        try:
            return Kernel(self._runtime.launch(name or self._free_name(actor), actor, given))
        except (TypeError, OverflowError) as error:
            raise DataError(f"an argument has the wrong type or range: {error}") from error

    def _free_name(self, actor: native._Actor, suffix: str = "") -> str:
        for number in itertools.count(1):
            name = actor.state.name if number == 1 else f"{actor.state.name}-{number}"
            try:
                self._runtime.find(name + suffix, native.PROGRAM)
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
        settings: object = None,
        supervision: Supervision | None = None,
    ) -> Kernel:
        """Launches actors with indices. `actors` is their number, or their first states.

        With a number they start as zeros. The kernel's name is by default that of its actor.
        In `settings`, a `Buffer` field may be given an array.
        """
        kind = actor_type(actor)
        given = Launch(workers=workers, mailbox=mailbox, supervision=supervision)
        given.set_settings(kind, settings)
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
        settings: object = None,
        supervision: Supervision | None = None,
    ) -> Kernel:
        """Launches a kernel in which the first message to a key creates its actor.

        `key` is an integer dtype, `str`, or a class that `module!` lists. `items` are the keys and
        states of the first actors. Later ones start as `initial`, or as zeros.
        """
        kind, layout = actor_type(actor), key_type(key)
        if isinstance(items, dict):
            items = list(items), list(items.values())
        given = Launch(workers=workers, key=layout, supervision=supervision)
        given.set_settings(kind, settings)
        given.keys, count = encode_all(layout, items[0])
        given.states, given.count = encode_all(kind.state, items[1])
        if count != given.count:
            raise DataError(f"there are {count} keys and {given.count} states")
        if initial is not None:
            given.initial = given.encode(kind.state, initial)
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
        wraps: bool = False,
        settings: object = None,
        seed: int = 0,
        lookahead: int = 1,
        max_delay: int = 1,
        resources: int = 0,
        room_for_births: int | None = None,
        name: str | None = None,
        workers: int | None = None,
    ) -> Kernel:
        """Launches actors that move in rounds, in the space that their type names.

        A `Grid` takes an array with a row for each line, or `grid=(width, height)`. A `Graph` takes
        `edges`, as pairs of source and target. `Nearby` takes a `radius`, and the least and the
        greatest of its box's `corners`, and with `wraps` its opposite sides are joined.

        `lookahead` is the least delay of a letter, `max_delay` the greatest of a push, and
        `resources` how many there are to claim.
        """
        kind = actor_type(actor)
        if not kind.rounds:
            raise DataError(f"`{kind.state.name}` does not run in rounds")
        space, edge, _, _, shared = kind.rounds
        given = Launch(workers=workers, seed=seed, room_for_births=room_for_births, grid=grid)
        given.lookahead, given.max_delay, given.resources = lookahead, max_delay, resources
        if space == "grid" and isinstance(states, np.ndarray):
            sides = states.shape[1::-1]
            if states.ndim > 1 and (grid is None or tuple(grid) == sides):
                given.grid, states = sides, states.reshape(-1, *states.shape[2:])
        if edges is not None:
            given.graph = encode_graph(edge, edges, edge_values)
        if radius is not None and corners is not None:
            given.nearby = radius, encode_box(corners, kind.dimensions or 3), bool(wraps)
        elif wraps:
            raise DataError("`wraps` is for `radius` and `corners`")
        spaces = {"grid": given.grid, "graph": given.graph, "nearby": given.nearby}
        if any((value is None) == (each == space) for each, value in spaces.items()):
            grids = "a NumPy array of two dimensions, or `grid`"
            needs = {"grid": grids, "graph": "`edges`", "nearby": "`radius` and `corners`"}
            wanted = needs.get(space, "nothing")
            raise DataError(f"the space of `{kind.state.name}` takes {wanted}, and nothing else")
        if settings is None and shared.size:
            raise DataError(f"`{kind.state.name}` needs `settings`: a `{shared.name}`")
        given.is_in_rounds, given.settings = True, given.encode(shared, settings)
        given.states, given.count = encode_all(kind.state, states)
        return self._launch(name, kind, given)

    def launch_ensemble(
        self,
        actor: type,
        members: Iterable[Mapping[str, Any]],
        *,
        name: str | None = None,
        **common: Any,
    ) -> Ensemble[Kernel]:
        """Launches kernels that run together. Member `n` is the kernel `f"{name}/{n}"`.

        Each member is a `dict` of arguments of `launch_rounds`, such as `settings` and `seed`, over
        the `common` ones. If one fails, none is left.
        """
        name = name or self._free_name(actor_type(actor), "/0")
        kernels: list[Kernel] = []
        try:
            for number, member in enumerate(members):
                arguments = {**common, **member, "name": f"{name}/{number}"}
                kernels.append(self.launch_rounds(actor, **arguments))
        except BaseException:
            for kernel in kernels:
                kernel.terminate()
            raise
        return Ensemble(kernels)

    def ensemble(self, name: str) -> Ensemble[Kernel]:
        """The running ensemble of this name, as after `restore`."""
        kernels = [self.kernel(f"{name}/0")]
        while True:
            try:
                kernels.append(self.kernel(f"{name}/{len(kernels)}"))
            except NotFoundError:
                return Ensemble(kernels)

    def network(self, layers: Sequence[tuple[Any, Any, str]]) -> Any:
        """A `Network`, for settings. Each layer is its weights, its biases and its activation.

        The weights have a row for each output, as those of PyTorch's `Linear` do. An activation is
        "identity", "relu", "sigmoid", "tanh", "silu" or "gelu".
        """
        return network(layers)

    def publish(self, topic: str, message: object, kind: object = None) -> None:
        """Sends a message to each subscriber. A bare number needs its dtype as `kind`."""
        codec = topic_type(type(message) if kind is None else kind)
        self._runtime.publish(topic, codec.layout, codec.encode(message)).wait()

    def subscribe(self, topic: str, kind: object, capacity: int = 4096) -> Events:
        """The messages of this class that are published from now on, or the latest of them."""
        codec = topic_type(kind)
        feed = self._runtime.subscribe(topic, codec.layout, whole("capacity", capacity))
        return Events(feed, codec)

    def cancel(self, timer: Address) -> None:
        """Cancels a timer, whoever set it. A message that it has already sent still arrives."""
        if not isinstance(timer, Address) or len(timer._bytes) != 16:
            raise DataError(f"{timer!r:.200} is no timer")
        self._runtime.cancel(timer._bytes)

    def dead_letters(self, capacity: int = 4096) -> Feed[DeadLetter]:
        """The dead letters from now on, or the latest of them."""
        return Feed(self._runtime.dead_letters(whole("capacity", capacity)), dead_letter)

    def faults(self, capacity: int = 4096) -> Feed[str]:
        """A sentence on each handler that fails or hangs from now on, and on what followed."""
        return Feed(self._runtime.faults(whole("capacity", capacity)), str)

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
        return self._runtime.restore(path, native.PROGRAM).wait()

    def shutdown(self) -> None:
        """Ends every kernel. The end of a `with` block does this too."""
        self._runtime.shutdown().wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()

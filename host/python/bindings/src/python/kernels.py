"""The kernels of a runtime."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from . import classes, native
from .messages import KernelMessages
from .rounds import KernelRounds
from .settings import KernelSettings


@dataclass(frozen=True)
class Stats:
    """A kernel's messages so far."""

    accepted: int
    handled: int
    queued: int
    dead: int


class Kernel(KernelMessages, KernelSettings, KernelRounds):
    """Actors of one type. `kernel[key]` or `kernel[index]` is one of them."""

    def __init__(self, _kernel: native.Kernel) -> None:
        super().__init__(_kernel.sender())
        self._kernel = _kernel

    def _actors(self, only_living: bool) -> tuple[NDArray[Any], NDArray[Any]]:
        receivers, states = self._kernel.actors(only_living).wait()
        keys = self._receiver.array(receivers)
        return keys, classes.codec(self._actor.state).array(states, len(keys))

    def states(self) -> NDArray[Any]:
        """The state at each index of the launch. With keys or rounds, each living actor's."""
        return self._actors(self._key is not None)[1]

    def items(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """The keys or indices of the living actors, and their states."""
        return self._actors(True)

    def poisoned(self) -> NDArray[Any]:
        """The keys that a panic has poisoned."""
        return self._receiver.array(self._kernel.poisoned().wait())

    def stats(self) -> Stats:
        return Stats(*self._kernel.stats())

    def drain(self) -> None:
        """Ends the kernel after the messages that it has."""
        self._kernel.end(True).wait()

    def terminate(self) -> None:
        """Ends the kernel now. The messages that it has become dead letters."""
        self._kernel.end(False).wait()

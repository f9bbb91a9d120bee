"""The kernels of a runtime."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from . import classes, native, tensors
from .errors import DataError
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

    def _actors(self, only_living: bool, like: object) -> tuple[Any, Any]:
        tensors.check_width(like, classes.codec(self._actor.state))
        receivers, states = self._kernel.actors(only_living).wait()
        keys = self._receiver.array(receivers)
        arrays = classes.codec(self._actor.state).array(states, len(keys))
        return tensors.like_keys(like, keys), tensors.like_keys(like, arrays)

    def _actors_on_gpu(self, like: object, has_keys: bool) -> tuple[Any, Any]:
        # The number of actors is only known afterwards, and may grow from one try to the next.
        count, room = (0 if self._key else self._count), -1
        while count > room:
            room = count if room < 0 else count + count // 8
            keys, names = tensors.results(self._receiver, like, room) if has_keys else (None, [])
            states, columns = tensors.results(classes.codec(self._actor.state), like, room)
            count = self._kernel.states_into(room, names, columns).wait()
        return tensors.first(count, keys), tensors.first(count, states)

    def states(self, like: object = None) -> Any:
        """The state at each index of the launch. With keys or rounds, each living actor's.

        They are a NumPy array, or else of the library and on the device of the array `like`.
        """
        if tensors.is_on_gpu(like):
            return self._actors_on_gpu(like, False)[1]
        return self._actors(self._key is not None, like)[1]

    def items(self, like: object = None) -> tuple[Any, Any]:
        """The keys or indices of the living actors, and their states."""
        if not tensors.is_on_gpu(like):
            tensors.check_width(like, self._receiver)
            return self._actors(True, like)
        if not self._key:
            raise DataError("only keys are listed on a GPU: use `states`")
        return self._actors_on_gpu(like, True)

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

"""Kernels and their actors."""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from . import classes, native
from .buffers import Buffers, Loan
from .errors import DataError, LentError, NotFoundError, WarpringError
from .values import BAD_VALUE, Address, Codec, whole
from .waiting import Events, Feed, duration, finish

# A message's tag, its codec and its reply's.
Handler = tuple[int, Codec, Codec]


@dataclass(frozen=True)
class Stats:
    """A kernel's messages so far."""

    accepted: int
    handled: int
    queued: int
    dead: int


@dataclass(frozen=True)
class Report:
    """The last round: how many are complete, its total, and how many actors ran and lived."""

    rounds: int
    total: Any
    ran: int
    alive: int
    is_asleep: bool
    is_finished: bool


class Handlers(dict[type, Handler]):
    """An actor type's handlers, by the class of the message."""

    def __init__(self, actor: native._Actor) -> None:
        pairs = enumerate(actor.handlers)
        self.all = [(tag, classes.codec(got), classes.codec(sent)) for tag, (got, sent) in pairs]
        self.actor = actor.state.name

    def __missing__(self, kind: type) -> Handler:
        # A message that is no struct or enum goes to the one handler that takes its sort.
        sorts = {int: "int", float: "float", bool: "bool", str: "str", type(None): "None"}
        found = [each for each in self.all if each[1] is classes.OF_CLASS.get(kind)]
        found = found or [each for each in self.all if each[1].hint == sorts.get(kind)]
        if len(found) != 1:
            names = ", ".join(message.layout.name for _, message, _ in self.all) or "no message"
            raise DataError(f"`{self.actor}` takes {names}, and this is a {kind.__name__}")
        return self.setdefault(kind, found[0])

    def named(self, kind: object) -> Handler:
        message = classes.named(kind, [each[1] for each in self.all])
        return next(each for each in self.all if each[1] is message)


class Actor:
    """One actor of a kernel. Messages from one thread or task arrive in order."""

    __slots__ = ("_handlers", "_kernel", "_receiver")

    def __init__(self, _kernel: Kernel, _receiver: bytes) -> None:
        self._kernel, self._handlers, self._receiver = _kernel._kernel, _kernel._handlers, _receiver

    def _send(self, message: object, is_ask: bool) -> Any:
        tag, codec, reply = self._handlers[message.__class__]
        try:
            data = codec.pack(message)
        except BAD_VALUE as error:
            raise codec.refuse(message, error) from None
        answer = self._kernel.send(tag, self._receiver, data, is_ask)
        return reply.unpack(answer) if is_ask else None

    async def _send_async(self, message: object, is_ask: bool) -> Any:
        tag, codec, reply = self._handlers[message.__class__]
        task = self._kernel.send_later(tag, self._receiver, codec.encode(message), is_ask)
        answer = await finish(task)
        return reply.unpack(answer) if is_ask else None

    def ask(self, message: object) -> Any:
        """Sends a message, and returns the handler's reply."""
        return self._send(message, True)

    def tell(self, message: object) -> None:
        """Sends a message. It waits only while there is no room."""
        self._send(message, False)

    async def ask_async(self, message: object) -> Any:
        return await self._send_async(message, True)

    async def tell_async(self, message: object) -> None:
        await self._send_async(message, False)

    def stop(self) -> None:
        """Stops a key's actor, after the earlier messages. The next one creates a new actor."""
        self._kernel.stop_key(self._receiver).wait()

    def clear_poison(self) -> None:
        """Lets a key that a panic has poisoned go on with its state."""
        self._kernel.clear_poison(self._receiver).wait()


class Kernel(Buffers):
    """Actors of one type. `kernel[key]` or `kernel[index]` is one of them."""

    def __init__(self, _kernel: native.Kernel) -> None:
        self._kernel = _kernel
        self._actor, self._key, self._number, self._count = _kernel.describe()
        self._receiver = classes.codec(self._key or classes.INDEX)
        self._handlers = Handlers(self._actor)

    def _encode_receiver(self, key: object) -> bytes:
        if not self._key and isinstance(key, int | np.integer) and not 0 <= key < self._count:
            raise NotFoundError(f"there is no actor {key} among {self._count}, counted from 0")
        return self._receiver.encode(key)

    def __getitem__(self, key: object) -> Actor:
        return Actor(self, self._encode_receiver(key))

    # Python would otherwise count through the keys for ever.
    __iter__ = None

    def address(self, index: int = 0) -> Address:
        """The `Addr` of the actor at an index, or a keyed kernel's `KeyedAddr`."""
        place = bytes(4) if self._key else self._encode_receiver(index)
        return Address(struct.pack("<I4s8x", self._number, place))

    def with_timeout(self, seconds: float) -> Self:
        """The same kernel, with another limit on the wait for a reply."""
        return type(self)(self._kernel.with_timeout(duration(seconds)))

    def _bulk(self, kind: object, keys: object, messages: object) -> tuple[Handler, Any, Any, int]:
        handler = self._handlers.named(kind)
        receivers, count = self._receiver.encode_all(keys)
        if not self._key and count and receivers.view(np.uint32).max() >= self._count:
            position = int((receivers.view(np.uint32) >= self._count).argmax())
            raise NotFoundError(f"receiver {position} is not below {self._count}: nothing was sent")
        if messages is None and not handler[1].layout.size:
            return handler, receivers, np.zeros(0, np.uint8), count
        data, given = handler[1].encode_all(messages)
        if given != count:
            raise DataError(f"there are {count} receivers and {given} messages")
        return handler, receivers, data, count

    def _tell_all(self, kind: object, keys: object, messages: object) -> native.Task[None]:
        (tag, _, _), receivers, data, _ = self._bulk(kind, keys, messages)
        return self._kernel.tell_all(tag, receivers, data)

    @contextlib.contextmanager
    def _ask_all(self, kind: object, keys: object, messages: object) -> Iterator[Any]:
        (tag, _, reply), receivers, data, count = self._bulk(kind, keys, messages)
        task = self._kernel.ask_all(tag, receivers, data, count * reply.layout.size)
        try:
            yield task, lambda replies: reply.array(replies, count)
        except WarpringError as error:
            if error.replies is not None:
                error.replies = reply.array(error.replies, count)
            raise

    def tell_all(self, kind: object, keys: object, messages: object = None) -> None:
        """Sends `messages[i]` to `keys[i]`, in order. `kind` is the messages' class.

        They are an array of `kind.dtype`, or of its only field, or a list. Do not change the arrays
        during the call.
        """
        self._tell_all(kind, keys, messages).wait()

    def ask_all(self, kind: object, keys: object, messages: object = None) -> NDArray[Any]:
        """Like `tell_all`, and returns the replies as an array."""
        with self._ask_all(kind, keys, messages) as (task, decode):
            return np.asarray(decode(task.wait()))

    async def tell_all_async(self, kind: object, keys: object, messages: object = None) -> None:
        await finish(self._tell_all(kind, keys, messages))

    async def ask_all_async(
        self, kind: object, keys: object, messages: object = None
    ) -> NDArray[Any]:
        with self._ask_all(kind, keys, messages) as (task, decode):
            return np.asarray(decode(await finish(task)))

    def _actors(self, only_living: bool) -> tuple[NDArray[Any], NDArray[Any]]:
        receivers, states = self._kernel.actors(only_living).wait()
        keys = self._receiver.array(receivers)
        return keys, classes.codec(self._actor.state).array(states, len(keys))

    def states(self) -> NDArray[Any]:
        """The state at each index of the launch, or in a keyed kernel that of each actor."""
        return self._actors(self._key is not None)[1]

    def items(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """The keys or indices of the living actors, and their states."""
        return self._actors(True)

    def poisoned(self) -> NDArray[Any]:
        """The keys that a panic has poisoned."""
        return self._receiver.array(self._kernel.poisoned().wait())

    def events(self) -> Events:
        """What the actors emit."""
        return Events(self._kernel.events(), classes.codec(self._actor.event))

    def stats(self) -> Stats:
        return Stats(*self._kernel.stats())

    def drain(self) -> None:
        """Ends the kernel after the messages that it has."""
        self._kernel.end(True).wait()

    def terminate(self) -> None:
        """Ends the kernel now. The messages that it has become dead letters."""
        self._kernel.end(False).wait()

    def _round_type(self, which: int) -> Codec:
        if not self._actor.rounds:
            raise DataError(f"`{self._actor.state.name}` does not run in rounds")
        return classes.codec(self._actor.rounds[1:][which])

    def _report(self, fields: native._Report) -> Report:
        total = self._round_type(2)
        return Report(fields[0], total.unpack(fields[1][: total.layout.size]), *fields[2:])

    def run(self, rounds: int) -> Report:
        """Runs up to this many rounds. Ctrl-C stops it between two of them."""
        if self._kernel.is_lent():
            raise LentError("no round can run while the kernel's memory is lent: `del` the arrays")
        return self._report(self._kernel.run(whole("rounds", rounds, 64)).wait())

    async def run_async(self, rounds: int) -> Report:
        """Like `run`. If the task is cancelled, so is the run."""
        return self._report(await finish(self._kernel.run(whole("rounds", rounds, 64))))

    def start(self, rounds: int) -> Feed[Report]:
        """Starts a run, and returns the report of each round. Dropping those stops it."""
        return Feed(self._kernel.start(whole("rounds", rounds, 64)).wait(), self._report)

    def pause(self) -> Report:
        """Holds the run between two rounds."""
        return self._report(self._kernel.pause().wait())

    def resume(self) -> None:
        self._kernel.resume()

    def cancel(self) -> Report:
        """Ends the run between two rounds."""
        return self._report(self._kernel.cancel().wait())

    def lend_views(self) -> Loan:
        """Lends the views that the last round has left, with no copy. Only read them."""
        view = self._round_type(1)
        return Loan(self._kernel.lend(None).wait(), view)

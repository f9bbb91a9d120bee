"""Messages to the actors of a runtime or of a cluster."""

from __future__ import annotations

import contextlib
import copy
import struct
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from . import classes, native, tensors
from .errors import DataError, NotFoundError, WarpringError
from .values import BAD_VALUE, Address, Codec
from .waiting import Events, duration, finish

# A message's tag, its codec and its reply's.
Handler = tuple[int, Codec, Codec]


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

    __slots__ = ("_handlers", "_home", "_receiver", "_sender")

    def __init__(self, _home: KernelMessages, _receiver: bytes) -> None:
        self._home, self._receiver = _home, _receiver
        self._sender, self._handlers = _home._sender, _home._handlers

    def _send(self, message: object, is_ask: bool) -> Any:
        tag, codec, reply = self._handlers[message.__class__]
        try:
            data = codec.pack(message)
        except BAD_VALUE as error:
            raise codec.refuse(message, error) from None
        answer = self._sender.send(tag, self._receiver, data, is_ask)
        return reply.unpack(answer) if is_ask else None

    async def _send_async(self, message: object, is_ask: bool) -> Any:
        tag, codec, reply = self._handlers[message.__class__]
        task = self._sender.send_later(tag, self._receiver, codec.encode(message), is_ask)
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
        self._sender.stop_key(self._receiver).wait()

    def clear_poison(self) -> None:
        """Lets a key that a panic has poisoned go on with its state."""
        self._sender.clear_poison(self._receiver).wait()

    def _place(self, tag: int) -> tuple[native.Kernel, tuple[int, int]]:
        if self._home._key:
            raise DataError("a key has no timers or topics from Python: its handlers can have them")
        return self._home._kernel, (int.from_bytes(self._receiver, "little"), tag)

    def _set_timer(self, seconds: float, message: object, repeats: bool) -> Address:
        tag, codec, _ = self._handlers[message.__class__]
        kernel, to = self._place(tag)
        return Address(kernel.set_timer(to, codec.encode(message), duration(seconds), repeats))

    def tell_after(self, seconds: float, message: object) -> Address:
        """Sends a message later. Returns the timer, for `Runtime.cancel`."""
        return self._set_timer(seconds, message, False)

    def tell_every(self, seconds: float, message: object) -> Address:
        """Sends a message again and again, until the timer is cancelled or the actor stops."""
        return self._set_timer(seconds, message, True)

    def subscribe(self, topic: str, kind: object) -> None:
        """Has the actor get the messages of this class that are published to the topic."""
        kernel, who = self._place(self._handlers.named(kind)[0])
        kernel.subscribe(who, topic)

    def unsubscribe(self, topic: str, kind: object) -> None:
        kernel, who = self._place(self._handlers.named(kind)[0])
        kernel.unsubscribe(who, topic)


class KernelMessages:
    """A kernel's calls for messages. `kernel[key]` or `kernel[index]` is one of its actors."""

    # A cluster's kernel has none, and is keyed.
    _kernel: native.Kernel
    # What its feeds of events keep alive.
    _lifeline: object = None

    def __init__(self, _sender: native.Sender) -> None:
        self._sender = _sender
        self._actor, self._key, self._number, self._count = _sender.describe()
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
        other = copy.copy(self)
        other._sender = self._sender.with_timeout(duration(seconds))
        return other

    def _bulk(self, kind: object, keys: object, messages: object) -> tuple[Handler, Any, Any, int]:
        handler = self._handlers.named(kind)
        receivers, count = self._receiver.encode_all(tensors.joined(self._receiver, keys))
        if not self._key and count and receivers.view(np.uint32).max() >= self._count:
            position = int((receivers.view(np.uint32) >= self._count).argmax())
            raise NotFoundError(f"receiver {position} is not below {self._count}: nothing was sent")
        if messages is None and not handler[1].layout.size:
            return handler, receivers, np.zeros(0, np.uint8), count
        data, given = handler[1].encode_all(tensors.joined(handler[1], messages))
        if given != count:
            raise DataError(f"there are {count} receivers and {given} messages")
        return handler, receivers, data, count

    def _send_on_gpu(self, kind: object, keys: Any, messages: object, is_ask: bool) -> Any:
        """The task of a call whose arrays are on a GPU, and the arrays for its replies."""
        if not hasattr(self, "_kernel"):
            raise DataError("a cluster takes only arrays in the host's memory")
        if not keys.shape:
            raise DataError("the keys must be an array, not one number")
        (tag, message, reply), count = self._handlers.named(kind), keys.shape[0]
        if self._key:
            receivers = tensors.columns_of(self._receiver, keys)
        else:
            receivers = [tensors.column(keys, 0, np.dtype(f"i{max(keys.dtype.itemsize, 4)}"))]
        replies, outputs = tensors.results(reply, keys, count) if is_ask else (None, None)
        inputs = tensors.columns_of(message, messages)
        return self._kernel.send_array(tag, count, receivers, inputs, outputs), replies

    def _tell_all(self, kind: object, keys: object, messages: object) -> Any:
        if tensors.is_on_gpu(keys):
            return self._send_on_gpu(kind, keys, messages, False)[0]
        (tag, _, _), receivers, data, _ = self._bulk(kind, keys, messages)
        return self._sender.tell_all(tag, receivers, data)

    @contextlib.contextmanager
    def _ask_all(self, kind: object, keys: object, messages: object) -> Iterator[Any]:
        """Gives a task, and the function from its result to the replies."""
        if is_on_gpu := tensors.is_on_gpu(keys):
            task, replies = self._send_on_gpu(kind, keys, messages, True)
        else:
            (tag, _, reply), receivers, data, count = self._bulk(kind, keys, messages)
            tensors.check_width(keys, reply)
            task = self._sender.ask_all(tag, receivers, data, count * reply.layout.size)

        def decode(result: Any) -> Any:
            return replies if is_on_gpu else tensors.like_keys(keys, reply.array(result, count))

        try:
            yield task, decode
        except WarpringError as error:
            if error.position is not None:
                error.replies = decode(error.replies)
            raise

    def tell_all(self, kind: object, keys: object, messages: object = None) -> None:
        """Sends `messages[i]` to `keys[i]`, in order. `kind` is the messages' class.

        They are an array of `kind.dtype` or of its only field, a dict with an array for each field,
        or a list. The arrays may be on the runtime's GPU. Do not change them during the call.
        """
        self._tell_all(kind, keys, messages).wait()

    def ask_all(self, kind: object, keys: object, messages: object = None) -> Any:
        """Like `tell_all`, and returns the replies as an array.

        If the keys are an array of PyTorch, CuPy or JAX, so are the replies, on the same device. A
        struct is then a dict with an array for each field.
        """
        with self._ask_all(kind, keys, messages) as (task, decode):
            return decode(task.wait())

    async def tell_all_async(self, kind: object, keys: object, messages: object = None) -> None:
        await finish(self._tell_all(kind, keys, messages))

    async def ask_all_async(self, kind: object, keys: object, messages: object = None) -> Any:
        with self._ask_all(kind, keys, messages) as (task, decode):
            return decode(await finish(task))

    def events(self) -> Events:
        """What the actors emit."""
        return Events(self._sender.events(), classes.codec(self._actor.event), self._lifeline)

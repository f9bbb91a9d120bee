"""Waiting for the runtime in `asyncio`, and reading its feeds."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Callable
from datetime import timedelta
from numbers import Real
from typing import Any, Generic, Self, TypeVar
from weakref import WeakKeyDictionary

from numpy.typing import NDArray

from . import native
from .errors import DataError
from .values import Codec

T = TypeVar("T")


class Waiters:
    """The tasks of one event loop that wait for the runtime."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.bell = native.Bell()
        self.futures: dict[int, asyncio.Future[None]] = {}
        loop.add_reader(self.bell.fileno(), self.wake)

    def wake(self) -> None:
        for number in self.bell.take():
            future = self.futures.pop(number, None)
            if future and not future.done():
                future.set_result(None)


WAITERS: WeakKeyDictionary[asyncio.AbstractEventLoop, Waiters] = WeakKeyDictionary()
NUMBERS = itertools.count()


async def finish(task: native.Task[T]) -> T:
    loop, number = asyncio.get_running_loop(), next(NUMBERS)
    waiters = WAITERS.get(loop) or WAITERS.setdefault(loop, Waiters(loop))
    try:
        while (result := task.poll(waiters.bell, number)) is None:
            waiters.futures[number] = loop.create_future()
            await waiters.futures[number]
        return result[0]
    finally:
        waiters.futures.pop(number, None)
        task.cancel()


def duration(seconds: Any) -> timedelta:
    if not isinstance(seconds, Real) or not float(seconds) >= 0:
        raise DataError(f"a time is a number of seconds, not {seconds!r}")
    return timedelta(seconds=min(float(seconds), 1e9))


class Feed(Generic[T]):
    """Items in order, for `for` or `async for`. It ends with its source.

    If it has missed items, it raises `ExhaustedError` in their place, and can then go on.
    """

    def __init__(self, _feed: native.Feed, _decode: Callable[[Any], T]) -> None:
        self._feed, self._decode = _feed, _decode

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        if (item := self._feed.next().wait()) is None:
            raise StopIteration
        return self._decode(item)

    def ready(self) -> list[T]:
        """The items that have arrived. It does not wait for more."""
        return [self._decode(item) for item in self._feed.ready()]

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        if (item := await finish(self._feed.next())) is None:
            raise StopAsyncIteration
        return self._decode(item)


class Events(Feed[Any]):
    """What a kernel's actors emit. They wait for a slow reader, so read it or drop it."""

    def __init__(self, _feed: native.Feed, _codec: Codec, _lifeline: object = None) -> None:
        super().__init__(_feed, _codec.unpack)
        self._codec, self._lifeline = _codec, _lifeline

    def take(self) -> NDArray[Any]:
        """The events that have arrived, as an array. It does not wait for more."""
        return self._codec.array(self._feed.take())

"""The exceptions."""

from __future__ import annotations

from typing import Any


class WarpringError(Exception):
    """The base of them all.

    When a message of `ask_all` fails, the rest are still sent. `position` is then that of the first
    failure, and `replies` has every reply, with zeros for those that failed.
    """

    position: int | None = None
    replies: Any = None


class DataError(WarpringError, ValueError):
    """An argument has the wrong type, dtype, shape, range or enum tag. Nothing was sent."""


class FaultError(WarpringError):
    """The handler returned a fault. For an enum, `code` is the value of its member."""

    code: int


class PanicError(WarpringError):
    """The handler panicked."""


class PoisonedError(WarpringError):
    """An earlier panic has poisoned the key. It keeps its state: see `Actor.clear_poison`."""


class RoundError(WarpringError):
    """A round failed."""


class DeadLetterError(WarpringError):
    """Some messages were not handled."""


class NotFoundError(WarpringError, LookupError):
    """There is no such kernel, actor or buffer."""


class StoppedError(WarpringError):
    """The actor, its kernel or the runtime has stopped."""


class TimedOutError(WarpringError, TimeoutError):
    """A wait took too long."""


class ExhaustedError(WarpringError):
    """Memory, or another resource, is used up."""


class DeviceError(WarpringError):
    """There is no usable GPU, or it was lost."""


class CheckpointError(WarpringError):
    """A checkpoint cannot be written, read or restored."""


class ClusterError(WarpringError):
    """A cluster cannot be reached or read, or has lost something."""


class LentError(WarpringError, BufferError):
    """A loan is used after its end, ends while an array uses it, or stands in a run's way."""


def make(kind: str, text: str, code: int | None, position: int | None) -> WarpringError:
    """The exception for an error of the runtime."""
    error: WarpringError = globals()[kind](
        text if position is None else f"message {position}: {text}"
    )
    error.position = position
    if isinstance(error, FaultError) and code is not None:
        error.code = code
    return error

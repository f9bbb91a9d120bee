"""Runs of rounds, of one kernel or of an ensemble."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import classes, native
from .buffers import Loan
from .errors import DataError, LentError
from .values import Codec, record, whole
from .waiting import Feed, finish

NEVER = 2**64 - 1


@dataclass(frozen=True)
class Report:
    """The last round: how many are complete, its total, and how many actors ran and lived.

    All before the simulated `time` is over.
    """

    rounds: int
    total: Any
    ran: int
    alive: int
    is_asleep: bool
    is_finished: bool
    time: int


def goal(rounds: int | None, until: int | None) -> tuple[int, int]:
    if rounds is None and until is None:
        raise DataError("a run needs a number of `rounds`, or a time to run `until`")
    return (
        NEVER if rounds is None else whole("rounds", rounds, 64),
        NEVER if until is None else whole("until", until, 64),
    )


class KernelRounds:
    """A kernel's calls for rounds.

    A run ends after its `rounds`, or once all before the time `until` is over, or when the actors
    are asleep or finished.
    """

    _kernel: native.Kernel
    _actor: native._Actor

    def _round_type(self, which: int) -> Codec:
        if not self._actor.rounds:
            raise DataError(f"`{self._actor.state.name}` does not run in rounds")
        return classes.codec(self._actor.rounds[1:][which])

    def _report(self, fields: native._Report) -> Report:
        total = self._round_type(2)
        return Report(fields[0], total.unpack(fields[1][: total.layout.size]), *fields[2:])

    def _check_not_lent(self) -> None:
        if self._kernel.is_lent():
            raise LentError("no round can run while the kernel's memory is lent: `del` the arrays")

    def run(self, rounds: int | None = None, *, until: int | None = None) -> Report:
        """Runs rounds. Ctrl-C stops it between two of them."""
        self._check_not_lent()
        return self._report(self._kernel.run(*goal(rounds, until)).wait())

    async def run_async(self, rounds: int | None = None, *, until: int | None = None) -> Report:
        """Like `run`. If the task is cancelled, so is the run."""
        return self._report(await finish(self._kernel.run(*goal(rounds, until))))

    def start(self, rounds: int | None = None, *, until: int | None = None) -> Feed[Report]:
        """Starts a run, and returns the report of each round. Dropping those stops it."""
        return Feed(self._kernel.start(*goal(rounds, until)).wait(), self._report)

    def table(self, rounds: int | None = None, *, until: int | None = None) -> NDArray[Any]:
        """Runs rounds, and returns a row for each, as `Ensemble.run` does."""
        return Ensemble([self]).run(rounds, until=until)

    def wake_all(self) -> None:
        """Wakes every actor for the next round."""
        self._kernel.wake_all().wait()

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


def table_dtype(total: Codec) -> np.dtype[Any]:
    """That of the rows that `reports.rs` writes."""
    narrow, wide = np.dtype("<u4"), np.dtype("<u8")
    size = total.layout.size
    names = ["member", "rounds", "time", "total", "ran", "alive"]
    formats: list[np.dtype[Any]] = [narrow, wide, wide, total.dtype, wide, narrow]
    return record(32 + size, list(zip(names, [0, 8, 16, 32, 24, 4], formats, strict=True)))


Member_ = TypeVar("Member_", bound=KernelRounds)


class Ensemble(Generic[Member_]):
    """Kernels of one actor type that run together. Each gives the same bits as it does alone."""

    members: list[Member_]

    def __init__(self, members: Sequence[Member_]) -> None:
        self.members = list(members)
        if len({member._actor.state.fingerprint for member in self.members}) != 1:
            raise DataError("an ensemble needs at least one member, and all of one actor type")
        self._total = self.members[0]._round_type(2)

    def _run(self, rounds: int | None, until: int | None) -> native.Task[bytes]:
        kernels = [member._kernel for member in self.members]
        return native.Kernel.run_together(kernels, *goal(rounds, until), self._total.layout.size)

    def _table(self, rows: bytes) -> NDArray[Any]:
        return np.frombuffer(bytearray(rows), table_dtype(self._total))

    def run(self, rounds: int | None = None, *, until: int | None = None) -> NDArray[Any]:
        """Runs each member, and returns a row for each round of each, member by member.

        The columns are `member`, `rounds`, `time`, `total`, `ran` and `alive`. A member that stops
        sooner has fewer rows.
        """
        for member in self.members:
            member._check_not_lent()
        return self._table(self._run(rounds, until).wait())

    async def run_async(
        self, rounds: int | None = None, *, until: int | None = None
    ) -> NDArray[Any]:
        return self._table(await finish(self._run(rounds, until)))

"""Fills the extension module with what its users see."""

from __future__ import annotations

from typing import Any

from . import classes, errors, stubs
from .buffers import Buffers, Loan
from .cluster import Cluster
from .kernels import Kernel, Stats
from .launching import Supervision
from .messages import Actor, KernelMessages
from .rounds import Ensemble, KernelRounds, Report
from .runtime import DeadLetter, Runtime
from .settings import KernelSettings
from .values import Address, Buffer
from .waiting import Events, Feed

OWN: list[type] = [Actor, Address, Buffer, Cluster, DeadLetter, Ensemble, Events, Feed, Kernel]
OWN += [Loan, Report, Runtime, Stats, Supervision]
# The bases of `Kernel`.
OWN += [Buffers, KernelMessages, KernelRounds, KernelSettings]
# The stubs import or define these.
IMPORTED = (
    "Any ClassVar Generic IntEnum Iterable Literal Mapping NDArray PathLike Sequence T TypeVar"
)


def fill(module: Any, sources: list[tuple[str, str]]) -> None:
    exceptions = [kind for name, kind in vars(errors).items() if name.endswith("Error")]
    own = {kind.__name__: kind for kind in [*OWN, *exceptions]}
    for kind in own.values():
        kind.__module__ = module.__name__
    classes.RESERVED.update(own, IMPORTED.split())
    classes.load()

    def write_stubs() -> str:
        """The text of this module's `.pyi` file."""
        return stubs.write([source for _, source in sources], list(own))

    names = {**own, **classes.CLASSES, "stubs": write_stubs}
    vars(module).update(names, __all__=sorted(names))

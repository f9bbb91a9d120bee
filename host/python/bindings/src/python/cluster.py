"""The client of a cluster."""

from __future__ import annotations

import numpy as np

from . import native
from .errors import ClusterError
from .launching import actor_type, key_type
from .messages import KernelMessages
from .waiting import duration, finish


class Cluster:
    """A connection to the cluster of this name. `urls` are those of NATS, with commas between.

    The module must be built with its feature `cluster`.
    """

    def __init__(self, urls: str, name: str = "warpring") -> None:
        if not hasattr(native, "Client"):
            raise ClusterError('build the module with `-C build-args="--features cluster"`')
        self._client = native.Client(native.PROGRAM, urls, name)

    def kernel(self, name: str, actor: type, key: object = np.uint64) -> KernelMessages:
        """The cluster's keyed kernel of this name. A `tell` returns once its message is stored."""
        kernel = KernelMessages(self._client.kernel(name, actor_type(actor), key_type(key)))
        kernel._lifeline = self
        return kernel

    def wait_until_quiet(self, timeout: float = 60.0) -> None:
        """Waits until all that was acknowledged has been handled, with all that followed."""
        self._client.wait_until_quiet(duration(timeout)).wait()

    async def wait_until_quiet_async(self, timeout: float = 60.0) -> None:
        await finish(self._client.wait_until_quiet(duration(timeout)))

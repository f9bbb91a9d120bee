# Made by `stubs()` of this module. Make it again when the actors change.
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from os import PathLike
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
Member_ = TypeVar("Member_", bound=KernelRounds)

def stubs() -> str: ...

@dataclass
class Series:
    count: int
    mean: float
    squares: float
    dtype: ClassVar[np.dtype[Any]]

@dataclass
class Mixer:
    state: int
    dtype: ClassVar[np.dtype[Any]]

@dataclass
class Cell:
    value: int
    dtype: ClassVar[np.dtype[Any]]

@dataclass
class Hops:
    value: int
    dtype: ClassVar[np.dtype[Any]]

@dataclass
class Page:
    rank: float
    links_out: int
    dtype: ClassVar[np.dtype[Any]]

@dataclass
class Agent:
    position: Sequence[float]
    dtype: ClassVar[np.dtype[Any]]

@dataclass
class Neuron:
    potential: float
    ready_at: int
    dtype: ClassVar[np.dtype[Any]]

@dataclass
class Process:
    letters: int
    checksum: int
    dtype: ClassVar[np.dtype[Any]]

@dataclass
class Home:
    value: int
    dtype: ClassVar[np.dtype[Any]]

@dataclass
class Bird:
    position: Sequence[float]
    heading: Sequence[float]
    dtype: ClassVar[np.dtype[Any]]

@dataclass
class Server:
    mean_service: float
    place: int
    free_at: int
    jobs: int
    stays: float
    dtype: ClassVar[np.dtype[Any]]

@dataclass
class Scorer:
    values: Sequence[float]
    dtype: ClassVar[np.dtype[Any]]

@dataclass
class WideScorer:
    values: Sequence[float]
    dtype: ClassVar[np.dtype[Any]]

@dataclass
class Adder:
    dtype: ClassVar[np.dtype[Any]]

@dataclass
class Observe:
    value: float
    sigma: float
    min_history: int
    dtype: ClassVar[np.dtype[Any]]

@dataclass
class Verdict:
    mean: float
    stddev: float
    score: float
    dtype: ClassVar[np.dtype[Any]]

@dataclass
class Export:
    dtype: ClassVar[np.dtype[Any]]

@dataclass
class Mix:
    value: int
    dtype: ClassVar[np.dtype[Any]]

@dataclass
class Sum:
    value: float
    dtype: ClassVar[np.dtype[Any]]

@dataclass
class Fixed:
    value: int
    dtype: ClassVar[np.dtype[Any]]

@dataclass
class Synapse:
    weight: Fixed
    delay: int
    dtype: ClassVar[np.dtype[Any]]

@dataclass
class Sum_:
    value: int
    dtype: ClassVar[np.dtype[Any]]

@dataclass
class Raster:
    bits: Buffer
    steps: int
    dtype: ClassVar[np.dtype[Any]]

@dataclass
class Sum__:
    value: int
    dtype: ClassVar[np.dtype[Any]]

@dataclass
class Mood:
    unhappy: Sum__
    alike: Sum_
    claims: Sum__
    dtype: ClassVar[np.dtype[Any]]

@dataclass
class Line:
    mean_gap: float
    servers: int
    closes_at: int
    dtype: ClassVar[np.dtype[Any]]

@dataclass
class Score:
    value: float
    dtype: ClassVar[np.dtype[Any]]

@dataclass
class Add:
    left: Buffer
    right: Buffer
    sum: Buffer
    offset: int
    start: int
    dtype: ClassVar[np.dtype[Any]]

@dataclass
class Row:
    value: Sequence[float]
    dtype: ClassVar[np.dtype[Any]]

class Activation(IntEnum):
    Identity = 0
    Relu = 1
    Sigmoid = 2
    Tanh = 3
    Silu = 4
    Gelu = 5
    dtype: ClassVar[np.dtype[Any]]

@dataclass
class Dense:
    outputs: int
    activation: Activation
    dtype: ClassVar[np.dtype[Any]]

@dataclass
class Network:
    weights: Buffer
    inputs: int
    layers: Sequence[Dense]
    dtype: ClassVar[np.dtype[Any]]

class WarpringError(Exception):
    position: int | None = None
    replies: Any = None

class DataError(WarpringError, ValueError): ...

class FaultError(WarpringError):
    code: int

class PanicError(WarpringError): ...

class PoisonedError(WarpringError): ...

class RoundError(WarpringError): ...

class DeadLetterError(WarpringError): ...

class NotFoundError(WarpringError, LookupError): ...

class StoppedError(WarpringError): ...

class TimedOutError(WarpringError, TimeoutError): ...

class ExhaustedError(WarpringError): ...

class DeviceError(WarpringError): ...

class CheckpointError(WarpringError): ...

class ClusterError(WarpringError): ...

class LentError(WarpringError, BufferError): ...

@dataclass(frozen=True)
class Address: ...

@dataclass(frozen=True)
class Buffer: ...

class Feed(Generic[T]):
    def __iter__(self) -> Self: ...
    def __next__(self) -> T: ...
    def ready(self) -> list[T]: ...
    def __aiter__(self) -> Self: ...
    async def __anext__(self) -> T: ...

class Events(Feed[Any]):
    def take(self) -> NDArray[Any]: ...

class Loan:
    def __dlpack__(self, *, stream: object=None, max_version: tuple[int, int] | None=None, dl_device: tuple[int, int] | None=None, copy: bool | None=None) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def give_back(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None: ...

class Buffers:
    def buffer(self, values: object, element: object=None, *, owner: int | None=None) -> Buffer: ...
    def adopt(self, array: Any, element: object=None, *, owner: int | None=None) -> Buffer: ...
    def read_buffer(self, buffer: Buffer) -> NDArray[Any]: ...
    def write_buffer(self, buffer: Buffer, values: object, start: int=0) -> None: ...
    def free_buffer(self, buffer: Buffer) -> None: ...
    def lend(self, buffer: Buffer) -> Loan: ...

class Actor:
    @overload
    def ask(self, message: Observe) -> Verdict: ...
    @overload
    def ask(self, message: Export) -> Series: ...
    @overload
    def ask(self, message: Series) -> None: ...
    @overload
    def ask(self, message: Mix) -> int: ...
    @overload
    def ask(self, message: Score) -> float: ...
    @overload
    def ask(self, message: Add) -> None: ...
    def tell(self, message: object) -> None: ...
    @overload
    async def ask_async(self, message: Observe) -> Verdict: ...
    @overload
    async def ask_async(self, message: Export) -> Series: ...
    @overload
    async def ask_async(self, message: Series) -> None: ...
    @overload
    async def ask_async(self, message: Mix) -> int: ...
    @overload
    async def ask_async(self, message: Score) -> float: ...
    @overload
    async def ask_async(self, message: Add) -> None: ...
    async def tell_async(self, message: object) -> None: ...
    def stop(self) -> None: ...
    def clear_poison(self) -> None: ...
    def tell_after(self, seconds: float, message: object) -> Address: ...
    def tell_every(self, seconds: float, message: object) -> Address: ...
    def subscribe(self, topic: str, kind: object) -> None: ...
    def unsubscribe(self, topic: str, kind: object) -> None: ...

class KernelMessages:
    def __getitem__(self, key: object) -> Actor: ...
    def address(self, index: int=0) -> Address: ...
    def with_timeout(self, seconds: float) -> Self: ...
    def tell_all(self, kind: object, keys: object, messages: object=None) -> None: ...
    @overload
    def ask_all(self, kind: object, keys: NDArray[Any] | Sequence[Any], messages: object=None) -> NDArray[Any]: ...
    @overload
    def ask_all(self, kind: object, keys: object, messages: object=None) -> Any: ...
    async def tell_all_async(self, kind: object, keys: object, messages: object=None) -> None: ...
    @overload
    async def ask_all_async(self, kind: object, keys: NDArray[Any] | Sequence[Any], messages: object=None) -> NDArray[Any]: ...
    @overload
    async def ask_all_async(self, kind: object, keys: object, messages: object=None) -> Any: ...
    def events(self) -> Events: ...

class KernelSettings(Buffers):
    def settings(self) -> Any: ...
    def set_settings(self, settings: object) -> None: ...

@dataclass(frozen=True)
class Report:
    rounds: int
    total: Any
    ran: int
    alive: int
    is_asleep: bool
    is_finished: bool
    time: int

class KernelRounds:
    def run(self, rounds: int | None=None, *, until: int | None=None) -> Report: ...
    async def run_async(self, rounds: int | None=None, *, until: int | None=None) -> Report: ...
    def start(self, rounds: int | None=None, *, until: int | None=None) -> Feed[Report]: ...
    def table(self, rounds: int | None=None, *, until: int | None=None) -> NDArray[Any]: ...
    def wake_all(self) -> None: ...
    def pause(self) -> Report: ...
    def resume(self) -> None: ...
    def cancel(self) -> Report: ...
    def lend_views(self) -> Loan: ...

class Ensemble(Generic[Member_]):
    members: list[Member_]
    def __init__(self, members: Sequence[Member_]) -> None: ...
    def run(self, rounds: int | None=None, *, until: int | None=None) -> NDArray[Any]: ...
    async def run_async(self, rounds: int | None=None, *, until: int | None=None) -> NDArray[Any]: ...

@dataclass(frozen=True)
class Stats:
    accepted: int
    handled: int
    queued: int
    dead: int

class Kernel(KernelMessages, KernelSettings, KernelRounds):
    @overload
    def states(self, like: None=None) -> NDArray[Any]: ...
    @overload
    def states(self, like: object=None) -> Any: ...
    @overload
    def items(self, like: None=None) -> tuple[NDArray[Any], NDArray[Any]]: ...
    @overload
    def items(self, like: object=None) -> tuple[Any, Any]: ...
    def poisoned(self) -> NDArray[Any]: ...
    def stats(self) -> Stats: ...
    def drain(self) -> None: ...
    def terminate(self) -> None: ...

@dataclass(frozen=True, kw_only=True)
class Supervision:
    on_fault: Literal['resume', 'restart', 'stop', 'poison'] = 'resume'
    on_panic: Literal['restart', 'stop', 'poison'] = 'poison'
    one_for_all: bool = False
    limit: tuple[int, float] | None = None
    cancel_timers: bool = False

@dataclass(frozen=True)
class DeadLetter:
    kernel: str
    index: int
    key: Any
    message: Any
    reason: Literal['faulted', 'panicked', 'stopped', 'terminated', 'undeliverable', 'no_room', 'poisoned']
    code: int | None
    text: str

class Runtime:
    backend: str
    device_name: str
    fallback_reason: str | None
    def __init__(self, backend: Literal['auto', 'cpu', 'cuda']='auto', *, threads: int | None=None, device: int | None=None, memory_budget: int | None=None) -> None: ...
    def launch(self, actor: type, actors: object=1, *, name: str | None=None, workers: int | None=None, mailbox: int | None=None, settings: object=None, supervision: Supervision | None=None) -> Kernel: ...
    def launch_keyed(self, actor: type, key: object=np.uint64, *, items: tuple[object, object]=((), ()), initial: object=None, name: str | None=None, workers: int | None=None, settings: object=None, supervision: Supervision | None=None) -> Kernel: ...
    def launch_rounds(self, actor: type, states: object, *, grid: tuple[int, int] | None=None, edges: object=None, edge_values: object=None, radius: float | None=None, corners: Sequence[Sequence[float]] | None=None, wraps: bool=False, settings: object=None, seed: int=0, lookahead: int=1, max_delay: int=1, resources: int=0, room_for_births: int | None=None, name: str | None=None, workers: int | None=None) -> Kernel: ...
    def launch_ensemble(self, actor: type, members: Iterable[Mapping[str, Any]], *, name: str | None=None, **common: Any) -> Ensemble[Kernel]: ...
    def ensemble(self, name: str) -> Ensemble[Kernel]: ...
    def network(self, layers: Sequence[tuple[Any, Any, str]]) -> Any: ...
    def publish(self, topic: str, message: object, kind: object=None) -> None: ...
    def subscribe(self, topic: str, kind: object, capacity: int=4096) -> Events: ...
    def cancel(self, timer: Address) -> None: ...
    def dead_letters(self, capacity: int=4096) -> Feed[DeadLetter]: ...
    def faults(self, capacity: int=4096) -> Feed[str]: ...
    def kernel(self, name: str) -> Kernel: ...
    def set_memory_budget(self, size: int) -> None: ...
    def wait_until_quiet(self, timeout: float=60.0) -> None: ...
    async def wait_until_quiet_async(self, timeout: float=60.0) -> None: ...
    def checkpoint(self, path: str | PathLike[str], extra: bytes=b'') -> None: ...
    def restore(self, path: str | PathLike[str]) -> bytes: ...
    def shutdown(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *_: object) -> None: ...

class Cluster:
    def __init__(self, urls: str, name: str='warpring') -> None: ...
    def kernel(self, name: str, actor: type, key: object=np.uint64) -> KernelMessages: ...
    def wait_until_quiet(self, timeout: float=60.0) -> None: ...
    async def wait_until_quiet_async(self, timeout: float=60.0) -> None: ...

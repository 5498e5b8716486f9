"""One queue of units, heaviest first."""

import heapq
import itertools
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from relay_ray.compute.worker import Worker
from relay_ray.context import Context
from relay_ray.errors import Problem, problem_of
from relay_ray.storage import Store

Spec = TypeVar("Spec")
Value = TypeVar("Value")


@dataclass(frozen=True)
class Unit(Generic[Spec, Value]):
    """A plain function and its small frozen spec. It may run twice."""

    name: str
    function: Callable[[Spec, Worker], Value]
    spec: Spec
    weight: float = 0

    def run(self, worker: Worker) -> tuple[Value | Problem, float]:
        start = time.perf_counter()
        value: Value | Problem
        try:
            value = self.function(self.spec, worker)
        except Exception as error:
            value = problem_of(error, self.name)
        return value, time.perf_counter() - start


@dataclass(frozen=True)
class Outcome(Generic[Spec, Value]):
    unit: Unit[Spec, Value]
    value: Value | Problem
    seconds: float


class Pool:
    """Runs units one at a time in this process."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._queue: list[tuple[float, int, Unit[Any, Any]]] = []
        self._order = itertools.count()

    def submit(self, unit: Unit[Any, Any]) -> None:
        """May be called while `run` is being iterated, which then yields this outcome too."""
        heapq.heappush(self._queue, (-unit.weight, next(self._order), unit))

    def run(self, units: Iterable[Unit[Spec, Value]]) -> Iterator[Outcome[Spec, Value]]:
        """Yields each unit's outcome as it finishes, until none is left."""
        for unit in units:
            self.submit(unit)
        while self._queue:
            unit = heapq.heappop(self._queue)[2]
            yield Outcome(unit, *unit.run(self._worker))


@contextmanager
def open_pool(context: Context, *, small: bool, stores: Sequence[Store]) -> Iterator[Pool]:
    """A `small` plan would not repay Ray's start. `stores` are what the workers must reach."""
    settings = context.settings
    with tempfile.TemporaryDirectory(prefix="relay-", dir=settings.scratch) as scratch:
        yield Pool(Worker(1, settings.worker_memory, Path(scratch)))

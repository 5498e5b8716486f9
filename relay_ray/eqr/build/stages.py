"""Runs many quarters' builds side by side, so that each stage's units share one queue."""

from collections import defaultdict
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from relay_ray.compute import Late, Pool, Unit, open_pool
from relay_ray.context import Context, Progress
from relay_ray.eqr.state import Receipt
from relay_ray.storage import Store
from relay_ray.storage.parallel import REQUESTS

# Below this weight, one process finishes before Ray's workers would have caught up with it.
SMALL_WEIGHT = 2**25
EXTRACT = Late("relay_ray.eqr.read.extract:extract")
DBT, DBT_WEIGHT = "dbt", 2**24
"""Importing dbt takes about as long as reading this many zipped bytes."""
SizedUnit = tuple[Unit[Any, Any], int]
"""A unit, and the bytes that it adds to its stage's progress."""


def warm_dbt() -> SizedUnit:
    """Makes the unit with which one worker starts dbt while the others read. It later validates."""
    return Unit(DBT, Late("relay_ray.eqr.build.validate:preload"), None, DBT_WEIGHT, DBT), 0


@dataclass(frozen=True)
class Stage:
    """The units that one quarter needs next."""

    name: str
    units: Sequence[SizedUnit]


type Staged[Built] = Generator[Stage, list[Any], Built]
"""A build: it yields a stage, and is sent each unit's value or problem, in order."""


@dataclass
class StagesRun[Built]:
    built: dict[str, Built] = field(default_factory=dict)
    seconds: dict[str, dict[str, float]] = field(default_factory=dict)
    """Time on the workers, by quarter and kind of unit."""
    peak_worker_bytes: int = 0


def run_stages[Built](
    context: Context, builds: Mapping[str, Staged[Built]], weight: int, stores: Sequence[Store]
) -> StagesRun[Built]:
    """Takes every quarter through its first stage, then through its second, until all are done."""
    run = StagesRun[Built](seconds={quarter: defaultdict(float) for quarter in builds})

    def advance(quarter: str, values: Any) -> Stage | None:
        try:
            return builds[quarter].send(values)
        except StopIteration as done:
            run.built[quarter] = done.value
            return None

    reached = list({store.root: store for store in (context.home, *stores)}.values())
    with (
        open_pool(context, small=weight < SMALL_WEIGHT, stores=reached) as pool,
        ThreadPoolExecutor(REQUESTS) as threads,
    ):

        def go_on(quarter: str, values: list[Any] | None) -> Future[Stage | None]:
            return threads.submit(advance, quarter, values)

        coming = {quarter: go_on(quarter, None) for quarter in builds}
        while stages := {
            q: stage for q, next_one in coming.items() if (stage := next_one.result())
        }:
            coming = _run_stage(context, pool, stages, run, go_on)
    return run


def _run_stage[Built](
    context: Context,
    pool: Pool,
    stages: dict[str, Stage],
    run: StagesRun[Built],
    go_on: Callable[[str, list[Any]], Future[Stage | None]],
) -> dict[str, Future[Stage | None]]:
    """Returns each quarter's next stage, which the driver works out while others' units run."""
    name = next(iter(stages.values())).name
    units = [(quarter, *unit) for quarter, stage in stages.items() for unit in stage.units]
    owed = {id(unit): (quarter, size) for quarter, unit, size in units}
    size = sum(size for _, size in owed.values())
    total, measure = (size, "bytes") if size else (len(units), "units")
    values: dict[str, dict[int, Any]] = {quarter: {} for quarter in stages}
    coming = {quarter: go_on(quarter, []) for quarter, stage in stages.items() if not stage.units}
    done = rows = 0
    with context.stage(name):
        if units:
            context.report(Progress(name, done, total, measure))
        for outcome in pool.run(unit for _, unit, _ in units):
            quarter, weight = owed[id(outcome.unit)]
            values[quarter][id(outcome.unit)] = value = outcome.value
            run.seconds[quarter][outcome.unit.function.__name__] += outcome.seconds
            run.peak_worker_bytes = max(run.peak_worker_bytes, outcome.peak_rss)
            done += weight if size else 1
            if isinstance(value, Receipt):
                rows += sum(c.rows for filing in value.filings for c in filing.files.values())
            context.report(Progress(name, done, total, measure, rows))
            if len(values[quarter]) == len(own := stages[quarter].units):
                coming[quarter] = go_on(quarter, [values[quarter][id(unit)] for unit, _ in own])
    return {quarter: coming[quarter] for quarter in stages}

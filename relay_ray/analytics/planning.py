"""Finds the pieces of the marts whose inputs have changed, and the work that renews them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from relay_ray.analytics.prices import SERIES, HubHours, prices_digest
from relay_ray.analytics.results import QuarterWork
from relay_ray.analytics.rules import digest, mart_rules, scan_rules
from relay_ray.analytics.state import SCANS, Inputs, State
from relay_ray.analytics.tables import BY_HOUR, CONTRACT_PRICES, HUB_PREMIUM, MARTS
from relay_ray.eqr.flow import stored_quarters
from relay_ray.eqr.quarters import start_of, step
from relay_ray.eqr.state import DataFile, Quarter
from relay_ray.eqr.tables import CONTRACTS, TRANSACTIONS
from relay_ray.grid.ledger import read_state
from relay_ray.grid.spans import HOUR, seconds
from relay_ray.storage import Store

PRICES, MODELS = "CAISO prices", "models"
UNBUILT = "It has not been built."


@dataclass(frozen=True)
class Scan:
    """One file of transactions, and its sums. Their paths follow from all that decides them."""

    quarter: str
    folder: str
    transactions: DataFile
    contracts: DataFile
    """Those of the same filings. If they have none, any of the quarter's stand in."""

    @property
    def sales(self) -> str:
        return f"{self.folder}/sales.parquet"

    @property
    def hours(self) -> str:
        return f"{self.folder}/hours.parquet"


@dataclass
class Job:
    """One dbt run. It also builds the next quarter's hours, until that has filings of its own."""

    quarter: str
    own_scans: list[Scan]
    earlier_scans: list[Scan] = field(default_factory=list)
    """Of the quarter before, when hours are being built."""
    pieces: dict[tuple[str, str], Inputs] = field(default_factory=dict)
    """By mart and quarter."""
    reasons: set[str] = field(default_factory=set)

    @property
    def scans(self) -> list[Scan]:
        return self.earlier_scans + self.own_scans


def scans_of(quarters: dict[str, Quarter]) -> dict[str, list[Scan]]:
    rules = scan_rules()
    return {name: list(_scans(name, quarter, rules)) for name, quarter in quarters.items()}


def _scans(name: str, quarter: Quarter, rules: str) -> Iterator[Scan]:
    for files in quarter.parts.values():
        if transactions := files.get(TRANSACTIONS.name):
            contracts = files.get(CONTRACTS.name) or quarter.files_of(CONTRACTS.name)[0]
            key = digest([rules, name, transactions.sha256, contracts.sha256])
            yield Scan(name, f"{SCANS}/{name}/{key}", transactions, contracts)


class Agenda:
    def __init__(self, home: Store, state: State) -> None:
        self.state = state
        self.grid = read_state(home)
        self.quarters = stored_quarters(home)
        self.scans = scans_of(self.quarters)
        self.jobs = self._jobs()
        held = {entry.path for entry in home.files(SCANS)} if self.jobs else set()
        needed = {scan for job in self.jobs for scan in job.scans}
        self.unscanned = {scan for scan in needed if not held >= {scan.sales, scan.hours}}

    def up_to_date(self) -> list[str]:
        return sorted(set(self.quarters) - {job.quarter for job in self.jobs})

    def describe(self, job: Job) -> QuarterWork:
        unread = self.unscanned.intersection(job.own_scans)
        return QuarterWork(
            quarter=job.quarter,
            marts=[mart for mart in MARTS if any(mart == name for name, _ in job.pieces)],
            reasons=[UNBUILT] if UNBUILT in job.reasons else sorted(job.reasons),
            rows_to_scan=sum(scan.transactions.rows for scan in unread),
        )

    def hub_hours(self) -> Iterator[HubHours]:
        """Until a quarter's sales have been read, any hour of it may need a price."""
        pieces = self.state.pieces.get(HUB_PREMIUM.name, {})
        yield from (piece.hub_hours for piece in pieces.values())
        for name in set(self.quarters) - set(self.state.pieces.get(CONTRACT_PRICES.name, {})):
            start, end = (seconds(start_of(step(name, by))) for by in (0, 1))
            yield dict.fromkeys(SERIES, ((start + 7 * HOUR, end + 8 * HOUR),))

    def contracts(self, names: Iterable[str]) -> list[DataFile]:
        held = (self.quarters[name] for name in names if name in self.quarters)
        return [file for quarter in held for file in quarter.files_of(CONTRACTS.name)]

    def _jobs(self) -> list[Job]:
        jobs = {name: Job(name, self.scans[name]) for name in sorted(self.quarters)}
        delivered = sorted({step(name, by) for name in jobs for by in (0, 1)})
        for mart, rules in mart_rules().items():
            for name in delivered if mart in BY_HOUR else jobs:
                inputs = {MODELS: rules} | self._filed(mart, name)
                if reasons := self._reasons(mart, name, inputs):
                    job = jobs[name if name in jobs else step(name, -1)]
                    job.pieces[mart, name] = inputs
                    job.reasons |= reasons
                    if mart in BY_HOUR and name in jobs:
                        job.earlier_scans = self.scans.get(step(name, -1), [])
        return [job for job in jobs.values() if job.pieces]

    def _filed(self, mart: str, name: str) -> Inputs:
        """A quarter's last sales run into the next, and contracts are compared with the last's."""
        both = [quarter for quarter in (step(name, -1), name) if quarter in self.quarters]
        inputs = {
            f"sales of {quarter}": digest(sorted(scan.folder for scan in self.scans[quarter]))
            for quarter in (both if mart in BY_HOUR else [name])
        }
        for quarter in both if mart == CONTRACT_PRICES.name else ():
            hashes = (file.sha256 for file in self.contracts([quarter]))
            inputs[f"contracts of {quarter}"] = digest(sorted(hashes))
        return inputs

    def _reasons(self, mart: str, name: str, inputs: Inputs) -> set[str]:
        piece = self.state.pieces.get(mart, {}).get(name)
        if piece is None:
            return {UNBUILT}
        if mart == HUB_PREMIUM.name:
            inputs = inputs | {PRICES: prices_digest(self.grid, piece.hub_hours)}
        changed = [key for key in inputs | piece.inputs if inputs.get(key) != piece.inputs.get(key)]
        return {f"The {key} changed." for key in ([MODELS] if MODELS in changed else changed)}

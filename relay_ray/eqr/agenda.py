"""The work owed across quarters, and whether a run may start on it."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from relay_ray.context import Context
from relay_ray.eqr.archives import Archive
from relay_ray.eqr.planning import Work, plan_quarter
from relay_ray.eqr.results import QuarterlyOptions
from relay_ray.eqr.state import Quarter, State
from relay_ray.eqr.survey import Survey, survey
from relay_ray.eqr.units import filing_id
from relay_ray.errors import Code, Problem, RelayError
from relay_ray.storage import Snapshot, Store


@dataclass
class Agenda:
    context: Context
    options: QuarterlyOptions
    stored: dict[str, Quarter]
    survey: Survey
    reprocess: bool
    works: list[Work] = field(default_factory=list)
    failed: dict[str, Problem] = field(default_factory=dict)
    """Quarters that cannot be planned. The others go on."""

    def add(self, archives: Sequence[Archive]) -> None:
        with ThreadPoolExecutor(16) as threads:
            planned = [threads.submit(self._plan, archive) for archive in archives]
        for archive, future in zip(archives, planned, strict=True):
            try:
                self.works.append(future.result())
            except RelayError as error:
                self.failed[archive.quarter] = error.problem

    def _plan(self, archive: Archive) -> Work:
        previous = self.stored.get(archive.quarter)
        keep_raw = self.options.keep_raw
        if keep_raw is None:
            keep_raw = previous is not None and previous.keep_raw
        work = Work(archive, previous, keep_raw)
        if archive.link or (archive.is_remote and not self.context.settings.allow_downloads):
            work.action, work.reason = "download", "Its filings are unknown until it is downloaded."
            return work
        return plan_quarter(work, self.context.home, self.options, reprocess=self.reprocess)

    def remarks(self) -> list[str]:
        remarks = [f"{w.quarter}: {remark}" for w in self.works for remark in w.directory.remarks]
        found = {name for quarter in self.stored.values() for name in quarter.summary.excluded}
        found |= {f.id for work in self.works for f in work.kept if f.condition == "excluded"}
        known = any(work.action != "download" for work in self.works)
        unknown = [n for n in self.options.exclude_filings if known and filing_id(n) not in found]
        remarks += [f"--exclude-filing {name} matches no filing." for name in unknown]
        return self.survey.remarks + remarks

    def obstacles(self, destination: Store) -> list[RelayError]:
        """What would stop a run before it starts."""
        plans, home, obstacles = [w.describe() for w in self.works], self.context.home, []
        at_stake = sum(plan.download_bytes for plan in plans)
        if at_stake and not self.context.settings.allow_downloads:
            message = f"This would download {at_stake} bytes ({at_stake / 1e9:.2f} GB)."
            hint = "Pass --allow-downloads, or set RELAY_ALLOW_DOWNLOADS=true."
            where = next(plan.archive for plan in plans if plan.download_bytes)
            obstacles.append(RelayError(Code.DOWNLOADS_DISABLED, message, where, hint))
        needed = sum(plan.disk_bytes for plan in plans)
        for store in (home, destination):
            if (free := store.free_bytes()) is not None and needed > free:
                message = f"This needs about {needed:,} bytes of disk, and {free:,} are free."
                hint = "Free some space, run `relay gc`, or build fewer quarters with --quarter."
                return [*obstacles, RelayError(Code.LIMIT_EXCEEDED, message, store.root, hint)]
        return obstacles


def draw_up(
    context: Context,
    options: QuarterlyOptions,
    snapshot: Snapshot[State] | None,
    *,
    reprocess: bool,
) -> Agenda:
    stored = snapshot.state.quarters if snapshot else {}
    agenda = Agenda(context, options, stored, survey(context, options, stored), reprocess)
    agenda.failed |= agenda.survey.failed
    agenda.add(agenda.survey.archives)
    return agenda

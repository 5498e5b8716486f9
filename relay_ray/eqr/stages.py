"""The stages of a build. Each fans the units of every quarter out to one queue."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from relay_ray.compute import Pool, Unit
from relay_ray.context import Context, Progress
from relay_ray.eqr import limits, units
from relay_ray.eqr.checksums import mismatch
from relay_ray.eqr.draft import Draft, with_rows
from relay_ray.eqr.planning import weight_of
from relay_ray.eqr.results import Validation
from relay_ray.eqr.revisions import check_edition, name_sellers
from relay_ray.eqr.state import FILES, Files, Manifest, Receipt
from relay_ray.errors import Code, Problem, RelayError
from relay_ray.storage import in_parallel

PAIRS_A_UNIT = 8
FIRST = float("inf")
DBT, DBT_WEIGHT = "dbt", 2**24
"""Importing dbt takes about as long as reading this many zipped bytes."""


@dataclass(frozen=True)
class Step:
    """A unit, and what its quarter's draft does with the value."""

    draft: Draft
    unit: Unit[Any, Any]
    accept: Callable[[Any], object]
    bytes: int = 0


@dataclass
class Build:
    context: Context
    pool: Pool
    drafts: Sequence[Draft]
    warnings: list[str]
    peak_worker_bytes: int = 0

    @property
    def changing(self) -> list[Draft]:
        """The quarters whose rows change, and that have not failed."""
        return [d for d in self.drafts if not d.problems and d.work.action != "verify"]

    def verify_and_extract(self) -> None:
        self._run("extract", (step for d in self.drafts for step in self._reading_steps(d)))

    def settle(self, *, accept_edition: bool) -> None:
        for draft in self.changing:
            draft.settle()
            work = draft.work
            try:
                dropped = check_edition(
                    work.before, draft.filings, work.archive.origin, accepted=accept_edition
                )
            except RelayError as refusal:
                draft.problems.append(refusal.problem)
                continue
            if dropped:
                self.warnings.append(f"{work.quarter} no longer has {name_sellers(dropped)}.")
        self._run("replace", (step for d in self.changing for step in self._replacing_steps(d)))

    def validate(self) -> None:
        self._run("validate", in_parallel(self._validating_step, self.changing))

    def _reading_steps(self, draft: Draft) -> Iterable[Step]:
        work, archive = draft.work, draft.work.archive
        hashing = units.HashSpec(archive.store, archive.path, archive.bytes)
        unit = Unit(archive.origin, units.verify, hashing, FIRST)
        yield Step(draft, unit, partial(_accept_md5, draft))
        for members in work.units:
            spec = units.ExtractSpec(
                self.context.home, work.quarter, archive.store, archive.path, members, work.keep_raw
            )
            name = f"{work.quarter}: {members[0].name} and {len(members) - 1} more"
            extracting = Unit(name, units.extract, spec, weight_of(members))
            yield Step(draft, extracting, draft.receipts.append, sum(m.size for m in members))
        # With nothing to read, the guards can speak first, and a refused edition costs no rewrite.
        if work.units:
            yield from self._rewriting_steps(draft)
        if work.action != "verify":
            # One worker starts dbt while the others read, and is the one that later validates.
            yield Step(draft, Unit("dbt", units.preload, None, DBT_WEIGHT, DBT), lambda _: None)

    def _rewriting_steps(self, draft: Draft) -> Iterable[Step]:
        quarter = draft.work.quarter
        while draft.unwanted:
            part, ids = draft.unwanted.popitem()
            spec = units.DropSpec(self.context.home, quarter, draft.parts[part], frozenset(ids))
            size = sum(file.bytes for file in spec.files.values())
            unit = Unit(f"{quarter}: part {part}", units.rewrite, spec, size)
            yield Step(draft, unit, partial(_accept_part, draft, part), size)

    def _replacing_steps(self, draft: Draft) -> Iterable[Step]:
        home, quarter = self.context.home, draft.work.quarter
        yield from self._rewriting_steps(draft)
        for start in range(0, len(draft.pairs), PAIRS_A_UNIT):
            pairs = tuple(draft.pairs[start : start + PAIRS_A_UNIT])
            size = sum(side.filing.bytes for pair in pairs for side in pair if side)
            spec = units.CompareSpec(home, quarter, pairs)
            yield Step(draft, Unit(quarter, units.compare, spec, size), draft.changes.extend, size)

    def _validating_step(self, draft: Draft) -> Step:
        home, work = self.context.home, draft.work
        draft.manifest = Manifest(filings=draft.filings).write(home, f"{FILES}/{work.quarter}")
        parts = tuple(draft.parts.values())
        spec = units.ValidateSpec(home, work.quarter, draft.manifest, parts, work.keep_raw)
        unit = Unit(work.quarter, units.validate, spec, work.archive.bytes, DBT)
        return Step(draft, unit, partial(_accept_validation, draft))

    def _run(self, stage: str, steps: Iterable[Step]) -> None:
        with self.context.stage(stage):
            by_unit = {id(step.unit): step for step in steps}
            size = sum(step.bytes for step in by_unit.values())
            total, measure = (size, "bytes") if size else (len(by_unit), "units")
            done = rows = 0
            if by_unit:
                self.context.report(Progress(stage, done, total, measure))
            for outcome in self.pool.run(step.unit for step in by_unit.values()):
                step, value = by_unit[id(outcome.unit)], outcome.value
                (step.draft.problems.append if isinstance(value, Problem) else step.accept)(value)
                step.draft.seconds[step.unit.function.__name__] += outcome.seconds
                self.peak_worker_bytes = max(self.peak_worker_bytes, outcome.peak_rss)
                done += step.bytes if size else 1
                if isinstance(value, Receipt):
                    rows += sum(c.rows for filing in value.filings for c in filing.files.values())
                self.context.report(Progress(stage, done, total, measure, rows))


def _accept_md5(draft: Draft, md5: str) -> None:
    draft.md5 = md5
    if (listed := draft.work.archive.md5) and md5 != listed:
        draft.problems.insert(0, mismatch(draft.work.archive, "md5", md5, listed).problem)


def _accept_part(draft: Draft, part: int, files: Files) -> None:
    """A published file that loses its last row stays, empty, for readers that have listed it."""
    previous = draft.work.previous
    draft.parts[part] = files if previous and part in previous.parts else with_rows(files)


def _accept_validation(draft: Draft, value: tuple[Files, Validation]) -> None:
    draft.parts[0], draft.validation = value
    if failed := [test for test in draft.validation.tests if test.status == "fail"]:
        broken = [
            f"{rule.name} ({rule.failures:,}): {rule.message} "
            f"Most at fault: {', '.join(rule.filings) or 'no one filing'}."
            for rule in draft.validation.rules
            if rule.status == "fail"
        ]
        message = " ".join(broken or (f"{test.name}: {test.message}" for test in failed))
        hint = f"The quarter was not published, and its finished work is kept. {limits.SKIP_HINT}"
        draft.problems.append(
            Problem(
                code=Code.VALIDATION_FAILED, message=message, input=draft.work.quarter, hint=hint
            )
        )

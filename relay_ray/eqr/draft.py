"""A quarter on its way to a commit: the stored one, plus and minus today's filings."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import pairwise

from relay_ray.eqr.planning import Work
from relay_ray.eqr.results import QuarterRun, QuarterSummary, SellerChange, Validation
from relay_ray.eqr.revisions import by_seller, mark_superseded, rank
from relay_ray.eqr.state import Edition, Files, Filing, Quarter, Receipt, Superseded
from relay_ray.eqr.tables import CORE, RULES
from relay_ray.eqr.units import Side
from relay_ray.errors import Problem


@dataclass
class Draft:
    work: Work
    problems: list[Problem] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    md5: str = ""
    receipts: list[Receipt] = field(default_factory=list)
    filings: list[Filing] = field(default_factory=list)
    parts: dict[int, Files] = field(default_factory=dict)
    last_part: int = 0
    unwanted: dict[int, set[str]] = field(default_factory=lambda: defaultdict(set))
    """The filings that each part holds and must lose."""
    superseded: list[Superseded] = field(default_factory=list)
    pairs: list[tuple[Side | None, Side | None]] = field(default_factory=list)
    changes: list[SellerChange] = field(default_factory=list)
    manifest: str = ""
    validation: Validation | None = None

    def __post_init__(self) -> None:
        work = self.work
        self.last_part = work.previous.last_part if work.previous else 0
        if work.previous and work.action == "refresh":
            self.parts = {n: with_rows(files) for n, files in work.previous.parts.items() if n}
            for filing in work.removed:
                if filing.part:
                    self.unwanted[filing.part].add(filing.id)
            self._carry_superseded(work.previous)

    def settle(self) -> None:
        """Decides, once every seller is known, which filings stand and where their rows are."""
        self.filings = list(self.work.kept)
        self._number_new_parts()
        self.filings.sort(key=lambda filing: filing.id)
        mark_superseded(self.filings)
        self.pairs = self._pair_versions()
        self._set_aside_superseded()

    def _carry_superseded(self, previous: Quarter) -> None:
        still = {filing.id for filing in self.work.kept if filing.superseded_by}
        for old in previous.superseded:
            if ids := [name for name in old.filing_ids if name in still]:
                self.superseded.append(Superseded(filing_ids=ids, files=old.files))

    def _number_new_parts(self) -> None:
        """A rebuilt part that holds no filing of another keeps its number, and so its names."""
        owed, was_in = set(self.work.owed), {f.key: f.part for f in self.work.before}
        for receipt in sorted(self.receipts + self.work.receipts, key=lambda r: r.filings[0].id):
            number, *others = {was_in.get(filing.key) for filing in receipt.filings}
            if others or not number or number in self.parts:
                number = self.last_part = self.last_part + 1
            self.parts[number] = receipt.files
            for filing in receipt.filings:
                if filing.id in owed:
                    self.filings.append(replace(filing, part=number))
                else:
                    self.unwanted[number].add(filing.id)

    def _set_aside_superseded(self) -> None:
        by_part = defaultdict(list)
        for filing in self.filings:
            if filing.superseded_by and filing.part:
                by_part[filing.part].append(filing.id)
                filing.part = None
        for part, ids in by_part.items():
            self.superseded.append(Superseded(filing_ids=ids, files=self.parts[part]))
            self.unwanted[part].update(ids)

    def _pair_versions(self) -> list[tuple[Side | None, Side | None]]:
        """Each step from what a seller had filed to what it has now."""
        previous = self.work.previous
        stored = previous.parts if previous else {}
        old = {f.seller or f.id: Side(f, stored[f.part]) for f in self.work.before if f.part}
        held = [filing for filing in self.filings if filing.part]
        new = by_seller(held) | {filing.id: [filing] for filing in held if not filing.seller}
        pairs: list[tuple[Side | None, Side | None]] = []
        for seller in sorted(old.keys() | new.keys()):
            was, versions = old.get(seller), new.get(seller, [])
            if was and versions and was.filing.key == versions[-1].key:
                continue
            whole = [f for f in versions[:-1] if f.condition != "corrupt"]
            between = [f for f in whole if not was or rank(f) > rank(was.filing)]
            steps: list[Side | None] = [
                Side(f, self.parts[f.part or 0]) for f in between + versions[-1:]
            ]
            pairs += pairwise([*([was] if previous else []), *(steps or [None])])
        return pairs

    def summary(self) -> QuarterSummary | None:
        if self.validation is None:
            return self.work.previous.summary if self.work.previous and not self.problems else None
        live = [filing for filing in self.filings if filing.is_live]
        files = Counter(kind for filing in live for kind in filing.files)

        def having(status: str) -> list[str]:
            return [filing.id for filing in self.filings if filing.status == status]

        return QuarterSummary(
            filings=len(self.filings),
            corrupt=[filing.id for filing in self.filings if filing.condition == "corrupt"],
            salvaged=having("salvaged"),
            superseded=having("superseded"),
            excluded=having("excluded"),
            files={table.file: files[table.file] for table in CORE},
            missing_files={table.file: len(live) - files[table.file] for table in CORE},
            rows={
                table.name: sum(f.files[table.file].rows for f in live if table.file in f.files)
                for table in CORE
            },
            clock_change_rows=sum(filing.clock_change_rows for filing in live),
            unknown_codes=sum(filing.unknown_codes for filing in live),
            verified_by=self.work.verified_by,
            validation=self.validation,
        )

    def to_quarter(self, new_changes: dict[str, datetime]) -> Quarter:
        work, archive = self.work, self.work.archive
        summary = self.summary()
        assert summary, "only a validated draft is committed"
        edition = Edition(
            folder=None if archive.in_home else archive.store.root,
            path=archive.path,
            origin=archive.origin,
            bytes=archive.bytes,
            md5=self.md5,
            directory_start=work.directory.start,
            directory_sha256=work.directory.digest,
        )
        if work.previous and work.action == "verify":
            summary = summary.model_copy(update={"verified_by": work.verified_by})
            return work.previous.model_copy(update={"edition": edition, "summary": summary})
        return Quarter(
            edition=edition,
            rules=RULES,
            keep_raw=work.keep_raw,
            manifest=self.manifest,
            parts=self.parts,
            last_part=self.last_part,
            superseded=self.superseded,
            changes=(work.previous.changes if work.previous else {}) | new_changes,
            summary=summary,
        )

    def to_result(self) -> QuarterRun:
        work = self.work
        done = "unchanged" if work.action == "none" else "committed"
        return QuarterRun(
            quarter=work.quarter,
            action=work.action,
            outcome="failed" if self.problems else done,
            filings_parsed=sum(len(receipt.filings) for receipt in self.receipts),
            filings_resumed=work.resumed,
            filings_removed=len(work.removed),
            worker_seconds={stage: round(seconds, 3) for stage, seconds in self.seconds.items()},
            summary=self.summary(),
        )


def with_rows(files: Files) -> Files:
    return {name: file for name, file in files.items() if file.rows}

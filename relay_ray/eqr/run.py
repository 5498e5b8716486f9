"""The quarterly flow: plan, download, build, commit and publish."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import TypeAdapter

from relay_ray.compute import open_pool
from relay_ray.context import Context
from relay_ray.eqr.agenda import Agenda, draw_up
from relay_ray.eqr.download import download
from relay_ray.eqr.draft import Draft
from relay_ray.eqr.publish import Destination
from relay_ray.eqr.results import QuarterlyOptions, QuarterlyRun, QuarterRun, SellerChange
from relay_ray.eqr.stages import Build
from relay_ray.eqr.state import AREA, FILES, RECEIPTS, State, history
from relay_ray.errors import RelayError
from relay_ray.storage import Lock, Snapshot, fresh_name, hold_lock

# Below this weight, one process finishes before Ray's workers would have caught up with it.
SMALL_WEIGHT = 2**25
WARNED_FILINGS = 20


def run_quarterly(context: Context, options: QuarterlyOptions, *, reprocess: bool) -> QuarterlyRun:
    result = QuarterlyRun()
    with hold_lock(context.home, AREA, context.notice) as lock:
        with context.stage("plan"):
            snapshot = history(context.home).latest()
            destination = Destination.of(context, options.publish_to)
            destination.present(snapshot)
            agenda = draw_up(context, options, snapshot, reprocess=reprocess)
            if obstacles := agenda.obstacles(destination.store):
                raise obstacles[0]
        result.downloaded_bytes = _download(context, agenda)
        drafts = [Draft(work) for work in agenda.works]
        _build(context, [d for d in drafts if d.work.action != "none"], options, result)
        with context.stage("commit"):
            snapshot = _commit(context, drafts, snapshot, lock)
        _summarise(agenda, drafts, result)
        if snapshot:
            result.snapshot = snapshot.number
            try:
                with context.stage("publish"):
                    result.published = destination.publish(snapshot, lock)
            except RelayError as error:
                result.errors.append(error.problem)
    return result


def _download(context: Context, agenda: Agenda) -> int:
    """Fetches the archives that are on the web, and then plans their quarters."""
    works = [work for work in agenda.works if work.archive.link]
    if not works:
        return 0
    sizes = {work.quarter: work.describe().download_bytes for work in works}
    small = sum(sizes.values()) < SMALL_WEIGHT
    with context.stage("download"), open_pool(context, small=small, stores=[context.home]) as pool:
        failed = download(context, pool, [work.archive for work in works])
    agenda.works = [work for work in agenda.works if not work.archive.link]
    agenda.failed |= failed
    agenda.add([replace(w.archive, link=None) for w in works if w.quarter not in failed])
    return sum(size for quarter, size in sizes.items() if quarter not in failed)


def _build(
    context: Context, drafts: Sequence[Draft], options: QuarterlyOptions, result: QuarterlyRun
) -> None:
    for work in (draft.work for draft in drafts if draft.work.resumed):
        context.notice(f"Resuming {work.quarter}: {work.resumed:,} filings were already read")
    stores = [context.home, *(draft.work.archive.store for draft in drafts[:1])]
    small = sum(draft.work.weight for draft in drafts) < SMALL_WEIGHT
    with open_pool(context, small=small, stores=stores) as pool:
        build = Build(context, pool, drafts, result.warnings)
        build.verify_and_extract()
        build.settle(accept_edition=options.accept_edition)
        build.validate()
    result.peak_worker_bytes = build.peak_worker_bytes


def _commit(
    context: Context, drafts: Sequence[Draft], parent: Snapshot[State] | None, lock: Lock
) -> Snapshot[State] | None:
    home = context.home
    ready = [draft for draft in drafts if draft.work.action != "none" and not draft.problems]
    if not ready:
        return parent
    now = context.settings.clock()
    now = max(now, parent.committed_at) if parent else now
    quarters = dict(parent.state.quarters) if parent else {}
    for draft in ready:
        changes = {}
        if draft.changes:
            path = f"{FILES}/{draft.work.quarter}/{fresh_name()}.json"
            home.write(path, TypeAdapter(list[SellerChange]).dump_json(draft.changes))
            changes[path] = now
        quarters[draft.work.quarter] = draft.to_quarter(changes)
    home_id = parent.state.home_id if parent else fresh_name()
    lock.check()
    snapshot = history(home).commit(
        State(home_id=home_id, quarters=dict(sorted(quarters.items()))), parent, now
    )
    done = {draft.work.quarter for draft in ready}
    home.remove(e.path for e in home.files(RECEIPTS) if e.path.split("/")[2] in done)
    return snapshot


def _summarise(agenda: Agenda, drafts: Sequence[Draft], result: QuarterlyRun) -> None:
    result.warnings[:0] = agenda.remarks()
    result.errors += agenda.failed.values()
    result.quarters = [
        QuarterRun(quarter=q, action="none", outcome="failed") for q in agenda.failed
    ]
    for draft in drafts:
        result.quarters.append(draft.to_result())
        result.errors += draft.problems
        result.warnings += [f"{draft.work.quarter}: {remark}" for remark in _remarks(draft)]
    result.quarters.sort(key=lambda quarter: quarter.quarter)


def _remarks(draft: Draft) -> list[str]:
    work, owed = draft.work, set(draft.work.owed)
    remarks = []
    if work.resumed:
        remarks.append(f"Resumed: an earlier run had already read {work.resumed:,} filings.")
    if work.action != "none" and not work.md5:
        remarks.append("No checksum metadata was found, so the zips' own CRCs were the check.")
    odd = [filing for filing in draft.filings if filing.warnings and filing.id in owed]
    remarks += [f"{f.id}: {warning}" for f in odd[:WARNED_FILINGS] for warning in f.warnings[:5]]
    if more := odd[WARNED_FILINGS:]:
        remarks.append(f"{len(more):,} more filings have warnings; see ferceqr__filings.")
    return remarks + [
        f"{rule.name}: {rule.failures:,} of {rule.total:,}. {rule.message}"
        for rule in (draft.validation.rules if draft.validation else ())
        if rule.status == "warn"
    ]

"""Frees space. It spares tagged work, unfinished work, and weights that another job scores."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, Select, delete, exists, func, or_, select

from .database import Database
from .results import replaced_setups
from .schema import State, artifacts, datasets, jobs, models, parts, recordings, setups, signals, submissions
from .selection import DESCRIBED, submitted

IMPORT_SECONDS = 24 * 3600
"""Samples in no dataset are left this long, as their import may still be running."""


@dataclass(frozen=True, kw_only=True)
class Pruned:
    jobs: int
    weights: int
    """Of jobs that stay."""
    recordings: int
    size: int


def prune(database: Database, *, weights: bool = False, approved: Pruned | None = None) -> Pruned:
    """Say what would go. Given that answer back as `approved`, remove it, unless it has changed since."""
    with database.restructure() if approved else database.read() as connection:
        gone_jobs, gone_weights = _outdated_jobs(connection), _spare_weights(weights)
        kept_setups = select(jobs.c.setup_id).where(~gone_jobs).correlate(None)
        users = [
            select(setups.c[name]).where(setups.c.id.in_(kept_setups)) for name in ("dataset_id", "test_dataset_id")
        ]
        gone_datasets = ~datasets.c.current & ~or_(
            *(exists(u.where(u.selected_columns[0] == datasets.c.id)) for u in users)
        )
        holders = select(recordings.c.digest).join(datasets)
        gone_signals = signals.c.digest.not_in(holders.where(~gone_datasets)) & (
            signals.c.digest.in_(holders) | (signals.c.stored_at < database.now - IMPORT_SECONDS)
        )
        files = select(func.count(), func.sum(func.length(artifacts.c.data))).join_from(artifacts, jobs)
        with_jobs = connection.execute(files.where(gone_jobs)).one()
        alone = connection.execute(files.where(gone_weights, ~gone_jobs)).one()
        samples = connection.execute(select(signals.c.digest, func.length(signals.c.samples)).where(gone_signals)).all()
        found = Pruned(
            jobs=connection.scalars(select(func.count()).select_from(jobs).where(gone_jobs)).one(),
            weights=alone[0],
            recordings=len(samples),
            size=(with_jobs[1] or 0) + (alone[1] or 0) + sum(size for _, size in samples),
        )
        if found != approved:
            return found
        connection.execute(delete(artifacts).where(exists().where(jobs.c.id == artifacts.c.job_id, gone_weights)))
        connection.execute(delete(jobs).where(gone_jobs))
        connection.execute(delete(setups).where(setups.c.id.not_in(select(jobs.c.setup_id))))
        connection.execute(delete(submissions).where(submissions.c.id.not_in(select(parts.c.submission_id))))
        connection.execute(delete(models).where(models.c.id.not_in(select(setups.c.model_id))))
        connection.execute(delete(datasets).where(gone_datasets))
        for digest, _ in samples:
            connection.execute(delete(signals).where(signals.c.digest == digest))
    database.maintain("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)" if database.is_sqlite else "VACUUM")
    return found


def _is_spared() -> ColumnElement[bool]:
    tagged = select(submissions.c.id).where(submissions.c.tag.is_not(None))
    scorers = jobs.alias()
    scored: Select[int] = select(scorers.c.weights_job_id).where(scorers.c.weights_job_id.is_not(None))
    return or_(
        jobs.c.state.in_([State.QUEUED, State.RUNNING]),
        submitted(parts.c.submission_id.in_(tagged)),
        jobs.c.id.in_(scored),
    )


def _spare_weights(wanted: bool) -> ColumnElement[bool]:
    return (artifacts.c.kind == "weights") & ~_is_spared() & wanted


def _outdated_jobs(connection: Connection) -> ColumnElement[bool]:
    """Those that were cancelled, those of a removed dataset, and those that `bdx report` no longer shows."""
    removed = select(setups.c.id).select_from(DESCRIBED).where(datasets.c.name.not_in(_current_names())).correlate(None)
    replaced = jobs.c.setup_id.in_(replaced_setups(connection))
    return ~_is_spared() & or_(jobs.c.state == State.CANCELLED, replaced, jobs.c.setup_id.in_(removed))


def _current_names() -> Select[str]:
    named = datasets.alias()
    return select(named.c.name).where(named.c.current)

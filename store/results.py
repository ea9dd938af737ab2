"""Reads stored results."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Connection, func, select

from ..core.jobs import Epoch
from ..core.settings import Value
from .database import Database
from .schema import artifacts, datasets, epochs, jobs, models, parts, results, setups
from .selection import DESCRIBED, Selection


class JobScores(NamedTuple):
    """The scores are None until the job is done."""

    id: int
    fold: int
    seed: int
    state: str
    accuracy: float | None
    macro_f1: float | None
    fault_auroc: float | None
    validation_accuracy: float | None
    validation_loss: float | None
    seconds: float | None
    confusion: list[list[int]] | None


class Share(NamedTuple):
    """What one submission asked of a setup."""

    sweep: str | None
    folds: int
    seeds: int


@dataclass(frozen=True, kw_only=True)
class StoredSetup:
    id: int
    dataset: str
    dataset_digest: str
    test_on: str | None
    test_digest: str | None
    classes: Sequence[str]
    recordings: int
    recordings_expected: int
    """Both count the test dataset too, if there is one."""
    model: str
    model_digest: str
    protocol: str
    settings: Mapping[str, Value]
    replaced: bool
    """Whether a later submission had another version of its data, or of its model on that dataset."""
    shares: Sequence[Share]
    cost: Mapping[str, Any] | None
    device: str | None
    """Where the cost was measured."""
    jobs: Sequence[JobScores]


def stored_setups(database: Database, selection: Selection) -> list[StoredSetup]:
    """Each setup that has a selected job, with those jobs."""
    scores = select(jobs.c.setup_id, *jobs.c[JobScores._fields[:4]], *results.c[JobScores._fields[4:]])
    scores = scores.outerjoin_from(jobs, results).where(selection.where()).order_by(jobs.c.seed, jobs.c.fold)
    tested = datasets.alias()
    described = select(
        *setups.c["id", "protocol", "settings"],
        datasets.c.name.label("dataset"),
        datasets.c.digest.label("dataset_digest"),
        tested.c.name.label("test_on"),
        tested.c.digest.label("test_digest"),
        datasets.c.classes,
        (datasets.c.present + func.coalesce(tested.c.present, 0)).label("recordings"),
        (datasets.c.expected + func.coalesce(tested.c.expected, 0)).label("recordings_expected"),
        models.c.name.label("model"),
        models.c.digest.label("model_digest"),
        results.c.cost,
        results.c.provenance["device"].as_string().label("device"),
    ).select_from(
        DESCRIBED.outerjoin(tested, tested.c.id == setups.c.test_dataset_id)
        .outerjoin(jobs, (jobs.c.setup_id == setups.c.id) & (jobs.c.seed == 0) & (jobs.c.fold == 0))
        .outerjoin(results)
    )
    members: dict[int, list[JobScores]] = defaultdict(list)
    shares: dict[int, list[Share]] = defaultdict(list)
    with database.read() as connection:
        selection.check(connection)
        for setup_id, *values in connection.execute(scores):
            members[setup_id].append(JobScores(*values))
        for setup_id, *values in connection.execute(
            select(parts.c.setup_id, *parts.c[Share._fields]).where(selection.parts()).distinct()
        ):
            shares[setup_id].append(Share(*values))
        replaced = replaced_setups(connection)
        return [
            StoredSetup(**row, jobs=members[row["id"]], shares=shares[row["id"]], replaced=row["id"] in replaced)
            for row in connection.execute(described.order_by(setups.c.id)).mappings()
            if row["id"] in members
        ]


def replaced_setups(connection: Connection) -> set[int]:
    """Those whose data, or whose model on their dataset, was last submitted in another version."""
    names = {row.id: row.name for row in connection.execute(select(datasets.c.id, datasets.c.name))}
    query = select(*setups.c["id", "dataset_id", "test_dataset_id", "model_id"], models.c.name)
    rows = connection.execute(query.select_from(setups.join(models).join(parts)).order_by(parts.c.submission_id))
    versions = [
        (
            row.id,
            {
                names[row.dataset_id]: row.dataset_id,
                names.get(row.test_dataset_id): row.test_dataset_id,
                (names[row.dataset_id], row.name): row.model_id,
            },
        )
        for row in rows
    ]
    newest = {name: version for _, used in versions for name, version in used.items()}
    return {setup_id for setup_id, used in versions if not used.items() <= newest.items()}


def artifact(database: Database, job: int, kind: str) -> bytes | None:
    with database.read() as connection:
        return connection.scalar(select(artifacts.c.data).where(artifacts.c.job_id == job, artifacts.c.kind == kind))


def curve(database: Database, job: int) -> list[Epoch]:
    query = select(*epochs.c["number", "train_loss", "validation_loss", "validation_accuracy"])
    with database.read() as connection:
        rows = connection.execute(query.where(epochs.c.job_id == job).order_by(epochs.c.number))
        return [Epoch(**row) for row in rows.mappings()]

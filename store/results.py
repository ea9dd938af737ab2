"""Reads stored results."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Connection, select

from ..core.errors import BdxError
from ..core.settings import Value
from .database import Database
from .schema import artifacts, datasets, jobs, models, parts, results, setups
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
    seconds: float | None
    confusion: list[list[int]] | None


@dataclass(frozen=True, kw_only=True)
class StoredSetup:
    id: int
    dataset: str
    dataset_digest: str
    classes: Sequence[str]
    recordings: int
    recordings_expected: int
    model: str
    model_digest: str
    protocol: str
    settings: Mapping[str, Value]
    replaced: bool
    """Whether a later submission had another version of its dataset, or of its model on that dataset."""
    jobs: Sequence[JobScores]


def stored_setups(database: Database, selection: Selection) -> list[StoredSetup]:
    """Each setup that has a selected job, with those jobs."""
    scores = select(
        jobs.c.setup_id,
        *jobs.c["id", "fold", "seed", "state"],
        *results.c["accuracy", "macro_f1", "fault_auroc", "seconds", "confusion"],
    )
    described = select(
        *setups.c["id", "protocol", "settings"],
        datasets.c.name.label("dataset"),
        datasets.c.digest.label("dataset_digest"),
        datasets.c.classes,
        datasets.c.present.label("recordings"),
        datasets.c.expected.label("recordings_expected"),
        models.c.name.label("model"),
        models.c.digest.label("model_digest"),
    )
    members: dict[int, list[JobScores]] = defaultdict(list)
    with database.read() as connection:
        selection.check(connection)
        scores = scores.outerjoin_from(jobs, results).where(selection.where()).order_by(jobs.c.seed, jobs.c.fold)
        for setup_id, *values in connection.execute(scores):
            members[setup_id].append(JobScores(*values))
        replaced = replaced_setups(connection)
        return [
            StoredSetup(**row, jobs=members[row["id"]], replaced=row["id"] in replaced)
            for row in connection.execute(described.select_from(DESCRIBED).order_by(setups.c.id)).mappings()
            if row["id"] in members
        ]


def replaced_setups(connection: Connection) -> set[int]:
    """Those whose dataset, or whose model on that dataset, was last submitted in another version."""
    query = select(setups.c.id, setups.c.dataset_id, setups.c.model_id, datasets.c.name, models.c.name)
    rows = connection.execute(query.select_from(DESCRIBED.join(parts)).order_by(parts.c.submission_id)).all()
    data = {dataset: dataset_id for _, dataset_id, _, dataset, _ in rows}
    source = {(dataset, model): model_id for _, _, model_id, dataset, model in rows}
    return {
        setup_id
        for setup_id, dataset_id, model_id, dataset, model in rows
        if (dataset_id, model_id) != (data[dataset], source[dataset, model])
    }


def artifact(database: Database, job: int, kind: str) -> bytes:
    with database.read() as connection:
        data = connection.scalar(select(artifacts.c.data).where(artifacts.c.job_id == job, artifacts.c.kind == kind))
    if data is None:
        raise BdxError(f"The study has no {kind} of job {job}.")
    return data

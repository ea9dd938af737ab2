from pathlib import Path

import pytest
from sqlalchemy import select, update

from bdx.core.errors import BdxError
from bdx.store import datasets, queue, submissions
from bdx.store.copying import TABLES, copy_study
from bdx.store.database import Database
from bdx.store.progress import list_jobs
from bdx.store.pruning import prune
from bdx.store.schema import artifacts, jobs, signals
from bdx.store.selection import Selection
from support.data import claimant, edited, finish_all, queue_jobs, setup_of, small_signals, store_dataset


def contents(database):
    with database.read() as connection:
        return {t.name: sorted(connection.execute(select(t)).all(), key=lambda row: row[:2]) for t in TABLES}


def test_a_study_goes_to_postgresql_and_back_whole(tmp_path, postgres):
    with (
        Database.open(str(tmp_path / "first.db")) as first,
        Database.open(postgres.new_database()) as server,
        Database.open(str(tmp_path / "back.db")) as back,
    ):
        setup = setup_of(store_dataset(first))
        queue_jobs(first, setup, folds=3, tag="kept")
        finish_all(first, auroc=None)
        queue_jobs(first, edited(setup))

        copy_study(first, server)
        copy_study(server, back)

        assert all(contents(first).values())
        assert contents(first) == contents(server) == contents(back)
        for copy in (server, back):  # and work goes on there
            queue_jobs(copy, setup, folds=5)
            finish_all(copy)
            assert [job.state for job in list_jobs(copy, Selection())] == ["done"] * 6


def test_a_copy_requeues_running_jobs_and_never_overwrites(database, tmp_path):
    queue_jobs(database, setup_of(store_dataset(database)))
    queue.claim(database, claimant())
    with Database.open(str(tmp_path / "copy.db")) as copy:
        copy_study(database, copy)
        assert [list_jobs(one, Selection())[0].state for one in (database, copy)] == ["running", "queued"]
        with pytest.raises(BdxError, match="already holds a study"):
            copy_study(copy, database)


def do_prune(database, **options):
    before = contents(database)
    found = prune(database, **options)
    assert contents(database) == before
    assert prune(database, approved=found, **options) == found
    return found


def test_prune_takes_outdated_work_and_spares_tagged_scored_and_current_work(database):
    old = setup_of(store_dataset(database))
    queue_jobs(database, old, folds=1, tag="paper")
    queue_jobs(database, old, folds=4)
    queue_jobs(database, edited(old), folds=2)
    finish_all(database)
    queue_jobs(database, edited(old), folds=4)
    submissions.cancel(database, Selection(jobs=[8]))
    with database.write() as connection:
        connection.execute(update(jobs).where(jobs.c.id == 7).values(weights_job_id=2))

    assert do_prune(database).jobs == 3
    assert [job.id for job in list_jobs(database, Selection())] == [1, 2, 5, 6, 7]

    assert do_prune(database, weights=True).weights == 2
    kept = [(row.job_id, row.kind) for row in contents(database)[artifacts.name]]
    assert [job for job, kind in kept if kind == "weights"] == [1, 2]
    assert [job for job, kind in kept if kind == "predictions"] == [1, 2, 5, 6]


def test_prune_frees_a_removed_dataset_but_not_shared_or_arriving_recordings(database):
    everything = small_signals()
    queue_jobs(database, setup_of(store_dataset(database, "gone", everything[:-1])))
    finish_all(database)
    store_dataset(database, "stays", everything[:5])
    datasets.store_signal(database, everything[-1])
    datasets.withdraw(database, ["gone"])

    found = do_prune(database)

    assert (found.jobs, found.recordings) == (1, len(everything) - 6)
    assert len(contents(database)[signals.name]) == 6
    assert not database.is_sqlite or Path(database.name).stat().st_size < found.size / 2


def test_prune_deletes_nothing_that_was_not_approved(database):
    queue_jobs(database, setup_of(store_dataset(database)), folds=2)
    submissions.cancel(database, Selection(jobs=[1]))
    approved = prune(database)
    submissions.cancel(database, Selection(jobs=[2]))
    assert prune(database, approved=approved) != approved
    assert len(list_jobs(database, Selection())) == 2

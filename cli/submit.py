"""`bdx submit`."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ..core.errors import UsageError
from . import flags

if TYPE_CHECKING:
    from ..core.planning import Plan
    from ..store.database import Database


def submit(
    grid: Annotated[str | None, Option(metavar="NAME", help="all, demo, or a TOML file.")] = None,
    dataset: Annotated[list[str] | None, Option(metavar="NAME", help="Repeatable. Default: all in the study.")] = None,
    model: Annotated[list[str] | None, Option(metavar="NAME", help="Repeatable. Default: all.")] = None,
    protocol: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="window, time, recording, condition, paper or bearing (the default). Repeatable."),
    ] = None,
    folds: Annotated[int | None, Option(min=1, metavar="N", help="The first N. Default: 5, or 20 for bearing.")] = None,
    seeds: Annotated[int | None, Option(min=1, metavar="N", help="Train each fold N times. Default: 1.")] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="For each model that has it. Repeatable.")
    ] = None,
    tag: Annotated[str | None, Option(metavar="TAG", help="Names the submission, and keeps it from prune.")] = None,
    priority: Annotated[int, Option(min=-1000, max=1000, metavar="N", help="Higher runs first.")] = 0,
    dry_run: Annotated[bool, Option("--dry-run", help="List the jobs, and change nothing.")] = False,
    detach: Annotated[bool, Option("--detach", help="Only queue the jobs.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Download missing public datasets without asking.")] = False,
    device: flags.DeviceFlag = None,
    database: flags.DatabaseFlag = None,
    broker: flags.BrokerFlag = None,
    cache: flags.CacheFlag = None,
) -> None:
    """Run a grid of jobs, and print their table.

    Jobs that the study already has are not run again. With a grid, the names given narrow it.

    \b
    bdx submit --grid demo
    bdx submit --grid all --folds 1 --set epochs=1
    bdx submit --dataset cwru/12k --model wdcnn --model majority --folds 20
    """
    from ..core import planning
    from ..core.catalogue import read_catalogue
    from ..core.grids import Grid, read_grid
    from ..report.text import counted
    from ..store import submissions
    from ..store.progress import progress
    from ..store.selection import Selection
    from .choosing import Chooser
    from .following import Run, see_through
    from .output import say
    from .worker import local_options

    if not (grid or dataset or model):
        raise UsageError("Say what to run: --grid demo, --grid all, or --dataset and --model.")
    wanted = planning.Flags(
        datasets=dataset or (),
        models=model or (),
        protocols=protocol or (),
        folds=folds,
        seeds=seeds,
        settings=_assignments(settings or ()),
    )
    chosen = read_grid(grid) if grid else Grid(protocols=protocol or Grid().protocols)
    if (dataset and protocol) or not grid:
        # What is asked for by name is refused. What only a wildcard brings in is skipped.
        chosen = chosen.model_copy(update={"skip_unsupported": not dataset})
    catalogue = read_catalogue()
    planning.resolve_settings(chosen, wanted, planning.choose(chosen, wanted, catalogue)[0], catalogue)  # fail early
    names = planning.narrow("dataset", chosen.datasets, wanted.datasets)
    address = flags.broker_address(broker)
    if device and (address or detach):
        raise UsageError("--device is for jobs that run here. Give it to `bdx worker` instead.")
    options = local_options(cache, device)
    with flags.open_study(database, create=not dry_run) as study:
        if chosen.description:
            say(chosen.description)
        present = Chooser(study=study, cache=options.cache, yes=yes, dry_run=dry_run).choose(names)
        plan = planning.plan(chosen, wanted, present, catalogue)
        for note in plan.notes:
            say(note, "yellow")
        if dry_run:
            _list_jobs(study, plan)
            return
        request = {"grid": chosen.model_dump(mode="json"), "flags": asdict(wanted)}
        number = submissions.submit(
            study, submissions.Submission(plan=plan, request=request, tag=tag, priority=priority)
        )
        selection = Selection(submission=number)
        say(f"Submission {number}: {counted(len(plan), 'job')}, {progress(study, selection).unfinished:,} to run.")
        run = Run(study=study, options=replace(options, selection=selection), broker=address, detach=detach)
        see_through(run, lambda: _print_table(study, number))


def _assignments(given: Sequence[str]) -> dict[str, str]:
    settings = {}
    for assignment in given:
        name, _, value = (part.strip() for part in assignment.partition("="))
        if not (name and value):
            raise UsageError(f"Can't read --set {assignment}. Write it like --set epochs=5.")
        if settings.setdefault(name.replace("-", "_"), value) != value:
            raise UsageError(f"--set gives {name} two values. Submit each on its own.")
    return settings


def _list_jobs(study: "Database", plan: "Plan") -> None:
    from ..report.text import counted
    from ..store.submissions import states
    from .output import say

    known = states(study, plan)
    rows = [("dataset", "model", "protocol", "fold", "seed", "state")]
    for job in plan.jobs():
        setup = job.setup
        state = known.get((setup.digest, job.fold, job.seed), "new")
        rows.append((setup.dataset.name, setup.model.name, setup.protocol.name, str(job.fold), str(job.seed), state))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))
    say(f"{counted(len(plan), 'job')}, {sum(row[-1] == 'new' for row in rows):,} new. Nothing was queued.")


def _print_table(study: "Database", submission: int) -> None:
    from ..report.cells import cells_of
    from ..report.comparison import comparison
    from ..store.results import stored_setups
    from ..store.selection import Selection
    from .output import say, show

    say("")
    show(comparison(cells_of(stored_setups(study, Selection(submission=submission)))))

"""`bdx prune` and `bdx db`."""

from typing import Annotated

import typer

from ..core.errors import BdxError, UsageError
from .flags import DatabaseFlag, YesFlag, open_study, without_password

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Create, upgrade and move a study.")


@app.command()
def upgrade(database: DatabaseFlag = None) -> None:
    """Create the study, or bring it to the current format. Other commands do this too, when they need to."""
    from ..store.formats import known_formats
    from .output import say

    with open_study(database, create=True) as study:
        say(f"{study.name} is in format {known_formats()[-1]}.")


@app.command()
def copy(
    url: Annotated[str, typer.Argument(metavar="URL", help="An empty database. Its password goes in PGPASSWORD.")],
    database: DatabaseFlag = None,
) -> None:
    """Copy the study, whole, to another database. The original stays as it is.

    \b
    bdx db copy postgresql://bdx@server/bdx
    bdx db copy archive.db
    """
    from ..store.copying import copy_study
    from ..store.database import Database
    from .output import progress_bar, say

    without_password(url, "Set PGPASSWORD instead.")
    with open_study(database) as source:
        if not source.name:
            raise BdxError("There is no study here to copy. Name one with --database or BDX_DATABASE.")
        with Database.open(url) as target, progress_bar() as bar:
            task = bar.add_task("Copying", total=None)
            rows = copy_study(source, target, lambda done, total: bar.update(task, completed=done, total=total))
    say(f"Copied {rows:,} rows to {target.name}. Point BDX_DATABASE there to use it.")


def prune(
    weights: Annotated[bool, typer.Option("--weights", help="Also the weights of untagged jobs. Scores stay.")] = False,
    yes: YesFlag = False,
    database: DatabaseFlag = None,
) -> None:
    """Free space, asking first. Tagged work always stays.

    It deletes cancelled jobs, removed datasets with their results, and the results of data or models that have
    been submitted in a newer version since.
    """
    from rich.filesize import decimal

    from ..report.text import counted
    from ..store import pruning
    from .output import confirm, say

    with open_study(database) as study:
        found = pruning.prune(study, weights=weights)
        if not (found.jobs or found.weights or found.recordings):
            say("There is nothing to prune." + ("" if weights else " --weights would drop untagged weights."))
            return
        things = [counted(found.jobs, "cancelled or outdated job"), counted(found.recordings, "unused recording")]
        things += [f"the weights of {counted(found.weights, 'job')}"] * weights
        say(f"This deletes {', '.join(things)}: {decimal(found.size)}.")
        if not (yes or confirm("Delete them?")):
            raise UsageError("Nothing was deleted. --yes accepts it.")
        if pruning.prune(study, weights=weights, approved=found) != found:
            raise BdxError("The study changed meanwhile, so nothing was deleted. Run it again.")
        say("Deleted.")

"""`bdx data`."""

from pathlib import Path
from typing import Annotated

import typer

from ..core.errors import UsageError, unknown
from .flags import CacheFlag, DatabaseFlag, cache_folder, open_study

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Add, list, show and remove datasets.")

Name = Annotated[str, typer.Argument(metavar="NAME", help="Such as cwru, paderborn, hust or mendeley.")]


@app.command()
def add(
    name: Name,
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[PATH]...", help="The publisher's files, folders or archives.")
    ] = None,
    database: DatabaseFlag = None,
    cache: CacheFlag = None,
) -> None:
    """Download a public dataset, or read all or some of it from your own copy.

    \b
    bdx data add cwru
    bdx data add cwru ~/Downloads/cwru.zip
    """
    from ..core.datasets import source_named
    from ..report.inventory import listing
    from . import importing
    from .output import say, show

    source = source_named(name)
    for path in paths or ():
        if not source.remotes:
            raise UsageError(f"{name} is generated, so it takes no path.")
        if not path.exists():
            raise UsageError(f"There is no file or folder {path}.")
    with open_study(database, create=True) as study:
        added, problems = importing.add(study, source, paths or [], cache_folder(cache))
    if added:
        show([listing(added)])
    if problems:
        say("All else was added." if added else "Nothing was added.")
        raise typer.Exit(1)


@app.command("list")
def list_datasets(database: DatabaseFlag = None) -> None:
    """List the study's datasets."""
    from ..report.inventory import listing
    from ..store import datasets
    from .output import say, show

    with open_study(database) as study:
        present = [datasets.load(study, number) for number in datasets.current(study).values()]
    if present:
        show([listing(present)])
    else:
        say("The study has no datasets. Add one with `bdx data add cwru`.")


@app.command("show")
def show_dataset(
    name: Name,
    entropy: Annotated[bool, typer.Option("--entropy", help="Add each class's wavelet energy entropy.")] = False,
    database: DatabaseFlag = None,
) -> None:
    """Show counts by class, fault frequencies and the protocols that fit."""
    from ..report.inventory import details, entropies
    from ..store import datasets
    from .output import show

    with open_study(database) as study:
        present = datasets.current(study)
        if name not in present:
            raise unknown("dataset", name, present)
        dataset = datasets.load(study, present[name])
        show(details(dataset))
        if entropy:
            from ..core.entropy import entropy_by_class  # torch is slow to import

            show(entropies(entropy_by_class(dataset, datasets.sample_source(study))))


@app.command()
def remove(name: Name, database: DatabaseFlag = None) -> None:
    """Take a dataset and its subsets out of use. Results stay until `bdx prune`."""
    from ..store import datasets
    from .output import say

    with open_study(database) as study:
        present = datasets.current(study)
        if name not in present:
            raise unknown("dataset", name, present)
        names = [other for other in present if f"{other}/".startswith(f"{name}/")]
        datasets.withdraw(study, names)
    say(f"Removed {', '.join(names)}. `bdx prune` deletes the recordings and their results.")

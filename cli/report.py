"""`bdx report`."""

import io
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from ..core.errors import UsageError
from .flags import DatabaseFlag, Datasets, Models, Protocols, SubmissionFlag, Tags, open_study


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


def report(
    tag: Tags = None,
    dataset: Datasets = None,
    model: Models = None,
    protocol: Protocols = None,
    submission: SubmissionFlag = None,
    form: Annotated[Format | None, Option("--format", help="Default: by the ending of --output, else table.")] = None,
    output: Annotated[Path | None, Option(metavar="PATH", help="Write to this file.")] = None,
    confusion: Annotated[bool, Option("--confusion", help="Add confusion matrices to the table.")] = False,
    database: DatabaseFlag = None,
) -> None:
    """Print the comparison.

    \b
    bdx report
    bdx report --dataset cwru/12k --protocol bearing --confusion
    bdx report --format json --output results.json
    """
    from ..report.cells import cells_of
    from ..report.comparison import comparison
    from ..report.exports import as_csv, as_json
    from ..report.text import counted
    from ..store.results import stored_setups
    from ..store.selection import Selection
    from .output import say, show

    selection = Selection(
        tags=tag or (), datasets=dataset or (), models=model or (), protocols=protocol or (), submission=submission
    )
    with open_study(database) as study:
        if output and output.resolve() == Path(study.name).resolve():
            raise UsageError(f"--output {output} is the study itself. Choose another file.")
        stored = stored_setups(study, selection)
    current = [setup for setup in stored if tag or submission or not setup.replaced]
    cells = cells_of(current)
    form = form or {".json": Format.JSON, ".csv": Format.CSV}.get(output.suffix.lower() if output else "", Format.TABLE)
    if form == Format.TABLE and not output:
        show(comparison(cells, confusion=confusion))
    else:
        text = io.StringIO()
        if form == Format.TABLE:
            show(comparison(cells, confusion=confusion), text)
        else:
            text.write(as_json(cells) if form == Format.JSON else as_csv(cells))
        if output:
            output.write_text(text.getvalue(), "utf-8")
        else:
            print(text.getvalue(), end="", flush=True)
    if not cells:
        say("No job matches." if selection != Selection() else "The study has no jobs. Try `bdx submit --grid demo`.")
    if hidden := len(stored) - len(current):
        say(
            f"Left out: {counted(hidden, 'cell')} of data or models that have changed since. --submission N shows them."
        )

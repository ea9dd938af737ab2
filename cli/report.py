"""`bdx report`."""

import io
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from ..core.errors import UsageError
from .flags import DatabaseFlag, Datasets, Models, Protocols, SubmissionFlag, Tags, model_names, open_study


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
    against: Annotated[str | None, Option(metavar="MODEL", help="Add each cell's lead over this model.")] = None,
    form: Annotated[Format | None, Option("--format", help="Default: by the ending of --output, else table.")] = None,
    output: Annotated[Path | None, Option(metavar="PATH", help="Write to this file.")] = None,
    confusion: Annotated[bool, Option("--confusion", help="Add confusion matrices to the table.")] = False,
    details: Annotated[bool, Option("--details", help="Add intervals, costs and rates by class to the table.")] = False,
    figures: Annotated[
        Path | None, Option(metavar="FOLDER", help="Draw confusion, ROC, learning curves and t-SNE for each cell.")
    ] = None,
    database: DatabaseFlag = None,
) -> None:
    """Print the comparison.

    \b
    bdx report
    bdx report --dataset cwru/12k --protocol bearing --confusion
    bdx report --tag wider --against wdcnn --figures figures
    bdx report --format json --output results.json
    """
    from ..report.cells import cells_of
    from ..report.comparison import Extras, comparison
    from ..report.exports import as_csv, as_json, records
    from ..report.text import counted
    from ..store.results import stored_setups
    from ..store.selection import Selection
    from .output import say, show

    selection = Selection(
        tags=tag or (),
        datasets=dataset or (),
        models=model_names(model),
        protocols=protocol or (),
        submission=submission,
    )
    with open_study(database) as study:
        if output and output.resolve() == Path(study.name).resolve():
            raise UsageError(f"--output {output} is the study itself. Choose another file.")
        stored = stored_setups(study, selection)
        current = [setup for setup in stored if tag or submission or not setup.replaced]
        cells = cells_of(current)
        baselines = []
        if against:
            # From the same tag or submission if it has that model, and otherwise from the whole study.
            among = stored_setups(study, replace(selection, models=model_names([against]))) if tag or submission else []
            whole = Selection(models=model_names([against]))
            baselines = cells_of(among or [setup for setup in stored_setups(study, whole) if not setup.replaced])
        if figures:
            from ..report.figures import write_figures  # matplotlib is slow to import

            say(f"Wrote {counted(len(list(write_figures(study, cells, figures))), 'sheet')} of figures to {figures}.")

    form = form or {".json": Format.JSON, ".csv": Format.CSV}.get(output.suffix.lower() if output else "", Format.TABLE)
    text = io.StringIO()
    if form == Format.TABLE:
        tables = list(comparison(cells, Extras(confusion=confusion, details=details, baselines=baselines)))
        show(tables, text if output else None)
    else:
        text.write((as_json if form == Format.JSON else as_csv)(records(cells, baselines)))
    if output:
        output.write_text(text.getvalue(), "utf-8")
    else:
        print(text.getvalue(), end="", flush=True)
    if not cells:
        say("The study has no jobs. Try `bdx submit --grid demo`." if selection.is_everything else "No job matches.")
    if hidden := len(stored) - len(current):
        say(f"Left out: {counted(hidden, 'cell')} of data or models that have changed. --submission N shows them.")

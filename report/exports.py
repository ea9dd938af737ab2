"""The comparison for programs and spreadsheets."""

import csv
import io
import json
from collections.abc import Sequence
from typing import Any

from .against import difference
from .cells import Cell


def records(cells: Sequence[Cell], baselines: Sequence[Cell] = ()) -> list[dict[str, Any]]:
    """A flat record per cell, as docs/reports.md lists it."""
    made = []
    for cell in cells:
        record: dict[str, Any] = {}
        for field, value in vars(cell).items():
            if field == "scores":
                for name, score in cell.scores.items():
                    record |= {name: score.mean}
                    record |= {} if name == "seconds" else {f"{name}_sd": score.sd, f"{name}_margin": score.margin}
            elif field == "scored":
                record["jobs"] = [job.id for job in cell.scored]
            else:
                record[field] = value
        gap = difference(cell, baselines)
        means = {name: score.mean for name, score in gap.scores.items()} if gap else {}
        made.append(record | {"against": gap and {"model": gap.model, "pairs": gap.pairs, "wins": gap.wins, **means}})
    return made


def as_json(rows: Sequence[dict[str, Any]]) -> str:
    """A list, with a cell to a line."""
    return "[" + ",".join(f"\n  {json.dumps(row)}" for row in rows) + "\n]\n"


def as_csv(rows: Sequence[dict[str, Any]]) -> str:
    """Lists, matrices and settings are JSON, and an undefined score is empty."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerows(rows[:1])
    writer.writerows(map(_field, row.values()) for row in rows)
    return buffer.getvalue()


def _field(value: object) -> object:
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{value}"  # or a spreadsheet would run it as a formula
    return value

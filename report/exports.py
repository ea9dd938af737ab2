"""The comparison for programs and spreadsheets."""

import csv
import io
import json
from collections.abc import Sequence
from dataclasses import fields

from .cells import Cell


def as_json(cells: Sequence[Cell]) -> str:
    """A list, with a cell to a line."""
    return "[" + ",".join(f"\n  {json.dumps(vars(cell))}" for cell in cells) + "\n]\n"


def as_csv(cells: Sequence[Cell]) -> str:
    """A row per cell. Lists, matrices and settings are JSON, and an undefined score is empty."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(field.name for field in fields(Cell))
    writer.writerows(map(_field, vars(cell).values()) for cell in cells)
    return buffer.getvalue()


def _field(value: object) -> object:
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{value}"  # or a spreadsheet would run it as a formula
    return value

"""The figures that the papers report."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any


@cache
def _tables() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("published.toml").read_text("utf-8"))


def published(dataset: str, model: str, protocol: str) -> dict[str, float]:
    """Empty unless a paper ran this model on this dataset under this protocol."""
    by_dataset = _tables().get(protocol, {}).get(model, {})
    return by_dataset.get("any", {}) | by_dataset[dataset] if dataset in by_dataset else {}

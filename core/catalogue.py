"""Finds the models, and resolves their settings, without importing torch."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib import import_module, metadata, util
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError, create_model

from . import models
from .errors import BdxError, UsageError, unknown
from .identity import digest
from .settings import INPUTS, OPTION_TYPES, Group, InputKind, RawInput, Recipe, Settings, Value
from .source import SourceFile, canonical, literals

if TYPE_CHECKING:
    from .network import Classifier

REVISION = 1
"""Raise this when a change to the shared transforms, protocols or training changes any result."""

ENTRY_POINTS = "bdx.models"
_DECLARED = frozenset({"name", "origin", "protocol", "input", "shortest_window", "defaults"})


@dataclass(frozen=True, kw_only=True)
class Model:
    """What a model's class declares. `bdx.core.network.Classifier` says what each field means."""

    name: str
    module: str
    attribute: str
    trains: bool
    source: str
    digest: str
    defaults: Mapping[str, Value]
    origin: str = ""
    protocol: str | None = None
    input: InputKind = "raw"
    shortest_window: int = 0

    def load(self) -> "type[Classifier]":
        return getattr(import_module(self.module), self.attribute)

    def settings(self, changes: Mapping[str, object] | None = None) -> Settings:
        """The model's defaults with `changes` made, all of them checked."""
        values = {**self.defaults, **(changes or {})}
        shared = INPUTS[self.input].model_fields.keys() | (Recipe.model_fields.keys() if self.trains else ())
        own: dict[str, Any] = {
            name: (OPTION_TYPES.get(name, type(default)), default)
            for name, default in self.defaults.items()
            if name not in shared
        }
        for name in sorted(values.keys() - shared - own.keys()):
            raise unknown(f"setting of {self.name}", name, shared | own.keys())
        try:
            settings = Settings(
                input=INPUTS[self.input].model_validate(values),
                recipe=Recipe.model_validate(values) if self.trains else None,
                options=create_model("Options", __base__=Group, **own).model_validate(values).model_dump(),
            )
        except ValidationError as error:
            first = error.errors()[0]
            raise UsageError(f"Wrong setting {first['loc'][0]}={first['input']}: {first['msg']}.") from error
        if isinstance(settings.input, RawInput) and settings.input.window < self.shortest_window:
            raise UsageError(
                f"Wrong setting window={settings.input.window}: {self.name} needs at least {self.shortest_window}."
            )
        return settings


def read_catalogue() -> dict[str, Model]:
    """The built-in models and those of installed plug-ins, as their files are now."""
    catalogue: dict[str, Model] = {}
    for module, path in _modules().items():
        for model in _models_in(module, SourceFile(path)):
            if model.name in catalogue:
                raise BdxError(f"Two models are named {model.name}: in {catalogue[model.name].module} and {module}.")
            catalogue[model.name] = model
    return dict(sorted(catalogue.items()))


def model_named(name: str, catalogue: Mapping[str, Model] | None = None) -> Model:
    catalogue = catalogue or read_catalogue()
    if name not in catalogue:
        raise unknown("model", name, catalogue)
    return catalogue[name]


def _modules() -> dict[str, Path]:
    found = {f"{models.__name__}.{path.stem}": path for path in Path(models.__file__).parent.glob("[!_.]*.py")}
    for entry in metadata.entry_points(group=ENTRY_POINTS):
        spec = util.find_spec(entry.module)
        if not (spec and spec.origin):
            raise BdxError(f"The plug-in {entry.name} names the module {entry.module}, which isn't installed.")
        found[entry.module] = Path(spec.origin)
    return found


def _models_in(module: str, file: SourceFile) -> Iterator[Model]:
    for definition in file.classes():
        lineage = file.lineage(definition.name)
        if not ({"Network", "Estimator"} & set(lineage) and literals(definition, frozenset({"name"}))):
            continue
        declared: dict[str, Any] = {"defaults": {}}
        for ancestor in reversed(lineage):
            if isinstance(ancestor, ast.ClassDef):
                own: dict[str, Any] = literals(ancestor, _DECLARED)
                declared |= own | {"defaults": declared["defaults"] | own.get("defaults", {})}
        needed = file.needed_by(definition.name)
        yield Model(
            **declared,
            module=module,
            attribute=definition.name,
            trains="Network" in lineage,
            source="\n".join(map(ast.unparse, needed)),
            digest=digest(REVISION, canonical(needed)),
        )

"""Reads a model's declaration, and the code that it depends on, without running either."""

import ast
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib.util import decode_source, find_spec
from pathlib import Path

from . import models
from .errors import BdxError

_DEFINITIONS = (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
_once = lru_cache(maxsize=4096)
"""For what is found from a statement alone. Models share most of theirs, and an unedited file keeps its own."""
_EVERYTHING = {None, "globals", "eval", "exec", "__name__"}
"""Code that uses one of these may reach any definition of its file without naming it."""


@dataclass(frozen=True)
class SourceFile:
    path: Path
    text: str

    @staticmethod
    def read(path: Path) -> "SourceFile":
        try:
            return _parsed_once(path, decode_source(path.read_bytes()))
        except (SyntaxError, UnicodeError) as error:
            raise BdxError(f"{path} is not UTF-8 text, as Python must be. Save it as UTF-8.") from error

    @cached_property
    def statements(self) -> list[ast.stmt]:
        """The file's top level, less its docstrings and with one name to an import."""
        try:
            tree = ast.parse(self.text, str(self.path))
        except SyntaxError as error:
            raise BdxError(f"{self.path}, line {error.lineno}: {error.msg}.") from error
        except ValueError as error:
            raise BdxError(f"{self.path}: {error}.") from error
        for node in ast.walk(tree):
            if isinstance(node, (ast.Module, *_DEFINITIONS)):
                node.body = [part for part in node.body if not _is_docstring(part)] or [ast.Pass()]
        return [single for statement in tree.body for single in _one_name_each(statement)]

    def classes(self) -> Iterator[ast.ClassDef]:
        return (statement for statement in self.statements if isinstance(statement, ast.ClassDef))

    def local_imports(self) -> list[str]:
        """The modules that it takes from its own folder or package."""
        found = []
        for node in (node for statement in self.statements for node in _imports_in(statement)):
            if isinstance(node, ast.ImportFrom) and node.level:
                found.append("." * node.level + (node.module or node.names[0].name))
            else:
                top = (getattr(node, "module", None) or node.names[0].name).partition(".")[0]
                files = (self.path.with_name(f"{top}.py"), self.path.with_name(top) / "__init__.py")
                found += [top] if any(map(Path.is_file, files)) and not find_spec(top) else []
        return found

    def lineage(self, name: str) -> list[ast.ClassDef | str]:
        """A class, then its ancestors. One that is defined neither here nor in a sibling file is just a name."""
        for statement in reversed(self.statements):
            if name not in _bound_by(statement):
                continue
            if isinstance(statement, ast.ClassDef):
                bases = (ast.unparse(base).rpartition(".")[2] for base in statement.bases)
                return [statement, *(ancestor for base in bases if base != name for ancestor in self.lineage(base))]
            if isinstance(statement, ast.ImportFrom):
                sibling, original = self._sibling(statement), statement.names[0].name
                return sibling.lineage(original) if sibling else [original]
        return [name]

    def needed_by(self, name: str | None, visited: frozenset[Path] = frozenset()) -> list[ast.stmt]:
        """The statements that can affect `name` (None: all), here and in sibling files.

        So adding a model to a file, or editing its neighbour, leaves the others as they were.
        """
        wanted, needed = {name}, set()
        while more := [
            statement
            for statement in self.statements
            if statement not in needed
            and (wanted & _EVERYTHING or _may_act(statement) or wanted & _bound_by(statement))
        ]:
            needed.update(more)
            wanted.update(*map(_names_in, more))
        found = [statement for statement in self.statements if statement in needed]
        imported = []
        for node in (node for statement in found for node in _imports_in(statement)):
            if isinstance(node, ast.ImportFrom):
                for single in _one_name_each(node):
                    assert isinstance(single, ast.ImportFrom)
                    if (sibling := self._sibling(single)) and sibling.path not in visited:
                        member = single.names[0].name
                        whole = single.module is None or member == "*"
                        imported += sibling.needed_by(None if whole else member, visited | {self.path})
        return imported + found

    def _sibling(self, statement: ast.ImportFrom) -> "SourceFile | None":
        module = statement.module or statement.names[0].name
        folder = self.path.parent if statement.level == 1 else None
        if not statement.level and module.startswith(f"{models.__name__}."):  # a user's model may build on ours
            folder, module = Path(models.__file__).parent, module.removeprefix(f"{models.__name__}.")
        path = folder and folder.joinpath(*module.split(".")).with_suffix(".py")
        return SourceFile.read(path) if path and path.is_file() else None


_parsed_once = lru_cache(maxsize=64)(SourceFile)


def literals(definition: ast.ClassDef, names: frozenset[str]) -> dict[str, object]:
    """The values that a class's own body gives to any of `names`."""
    found = {}
    for statement in definition.body:
        if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
            for name in _bound_by(statement) & names:
                try:
                    found[name] = ast.literal_eval(statement.value)
                except ValueError as error:
                    raise BdxError(
                        f"{definition.name}.{name} must be a plain literal, as bdx reads it without running it."
                    ) from error
    return found


def contents(pattern: str) -> list[object]:
    """What is in the files that match `pattern` from the built-in models' folder. Of Python, only the code counts."""
    return [
        list(map(canonical, SourceFile.read(path).statements))
        if path.suffix == ".py"
        else hashlib.sha256(path.read_bytes()).hexdigest()
        for path in sorted(Path(models.__file__).parent.glob(pattern))
    ]


@_once
def canonical(statement: ast.stmt) -> object:
    """Its syntax tree as plain lists. Unlike `ast.dump`, it is the same in every version of Python."""
    return _plain(statement)


@_once
def text_of(statement: ast.stmt) -> str:
    return ast.unparse(statement)


@_once
def _names_in(statement: ast.stmt) -> set[str]:
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}


@_once
def _imports_in(statement: ast.stmt) -> list[ast.Import | ast.ImportFrom]:
    return [node for node in ast.walk(statement) if isinstance(node, ast.Import | ast.ImportFrom)]


def _plain(node: object) -> object:
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if isinstance(node, ast.AST):
        fields = {name: _plain(value) for name, value in ast.iter_fields(node) if value not in (None, [])}
        return [type(node).__name__, fields]
    return [_plain(item) for item in node] if isinstance(node, list) else node


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _one_name_each(statement: ast.stmt) -> list[ast.stmt]:
    if isinstance(statement, ast.ImportFrom):
        return [ast.ImportFrom(statement.module, [alias], statement.level) for alias in statement.names]
    if isinstance(statement, ast.Import):
        return [ast.Import([alias]) for alias in statement.names]
    return [statement]


@_once
def _may_act(statement: ast.stmt) -> bool:
    """Whether it can matter though nothing names it, as a class that a decorator puts in a registry does."""
    if isinstance(statement, _DEFINITIONS):
        return bool(statement.decorator_list)
    return not _bound_by(statement) or any(isinstance(node, ast.Call) for node in ast.walk(statement))


@_once
def _bound_by(statement: ast.stmt) -> set[str]:
    """The names that a statement only defines. Empty if it may do more, such as change another object."""
    if isinstance(statement, _DEFINITIONS):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names} - {"*"}
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        names = {target.id for target in targets if isinstance(target, ast.Name)}
        return names if len(names) == len(targets) else set()
    return set()

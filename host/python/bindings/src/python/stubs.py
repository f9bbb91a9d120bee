"""Writes the module's type stubs."""

from __future__ import annotations

import ast
import enum
import textwrap
from collections.abc import Iterator
from typing import Any

from . import classes, native

HEAD = """\
# Made by `stubs()` of this module. Make it again when the actors change.
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from os import PathLike
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
Member_ = TypeVar("Member_", bound=KernelRounds)

def stubs() -> str: ...
"""


def is_private(name: str) -> bool:
    return name.startswith("_") and not name.startswith("__")


def signatures(source: ast.ClassDef) -> str:
    """A class of these files, with its public signatures and no bodies."""
    body: list[ast.stmt] = []
    for item in source.body:
        if isinstance(item, ast.AnnAssign) and not is_private(ast.unparse(item.target)):
            body.append(item)
        elif isinstance(item, ast.FunctionDef | ast.AsyncFunctionDef):
            names = [item.name, *(argument.arg for argument in item.args.args)]
            if not any(map(is_private, names)):
                item.body = [ast.Expr(ast.Constant(...))]
                body += overloads(item) if item.name in ("ask", "ask_async") else by_library(item)
    source.body = body or [ast.Expr(ast.Constant(...))]
    lines = ast.unparse(source).replace(":\n        ...", ": ...").replace(":\n    ...", ": ...")
    return lines.replace("\n\n", "\n")


def overloads(ask: ast.FunctionDef | ast.AsyncFunctionDef) -> list[ast.stmt]:
    """An `ask` for each message, with the type of its reply."""
    replies: dict[str, dict[str, None]] = {}
    for actor in native.PROGRAM.actors:
        for message, reply in actor.handlers:
            replies.setdefault(classes.codec(message).hint, {})[classes.codec(reply).hint] = None
    start = "@overload\n" * (len(replies) > 1) + "async " * isinstance(ask, ast.AsyncFunctionDef)
    lines = [
        f"{start}def {ask.name}(self, message: {message}) -> {' | '.join(hints)}: ..."
        for message, hints in replies.items()
    ]
    return ast.parse("\n".join(lines)).body or [ask]


def by_library(method: ast.FunctionDef | ast.AsyncFunctionDef) -> list[ast.stmt]:
    """A method that gives any library's arrays gets a first overload, which gives NumPy's."""
    general = ast.unparse(method)
    head, _, result = general.partition(" -> ")
    if method.name.startswith("ask_all"):
        head = head.replace("keys: object", "keys: NDArray[Any] | Sequence[Any]")
    elif "like: object" in head:
        head = head.replace("like: object", "like: None")
    else:
        return [method]
    special = f"{head} -> {result.replace('Any', 'NDArray[Any]')}"
    return ast.parse(f"@overload\n{special}\n@overload\n{general}").body


def data_class(kind: Any, base: str = "") -> Iterator[str]:
    name = kind.__name__
    if issubclass(kind, enum.Enum):
        yield f"class {name}(IntEnum):"
        yield from (f"    {member.name} = {member.value}" for member in kind)
    elif not base and hasattr(kind, "variants") and not hasattr(kind, "__dataclass_fields__"):
        yield f"class {name}:"
        for variant in kind.variants:
            yield textwrap.indent("\n".join(data_class(variant, f"({name})")), "    ")
    else:
        yield f"@dataclass\nclass {name}{base}:"
        yield from (
            f"    {field.name}: {field.type}" for field in kind.__dataclass_fields__.values()
        )
    yield "    dtype: ClassVar[np.dtype[Any]]"


def write(sources: list[str], public: list[str]) -> str:
    found = [item for source in sources for item in ast.parse(source).body]
    own = [item for item in found if isinstance(item, ast.ClassDef) and item.name in public]
    made = ["\n".join(data_class(kind)) for kind in classes.CLASSES.values()]
    return "\n".join([HEAD, *(text + "\n" for text in [*made, *map(signatures, own)])])

"""The parser's tables, which are kept on disk between runs.

Lark takes seconds to make them, and a fifth of a second to load its own cache. Plain data loads in
milliseconds, and without importing Lark.
"""

from __future__ import annotations

import marshal
import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from plait.parser.grammar import complete_grammar

END = "$END"
PLACEHOLDER = -1

Rule = tuple[int, str, str, tuple[tuple[int, bool], ...] | None, bool]
"""How many symbols it takes; the symbol that it makes; the reader's method; the position of each
part (or PLACEHOLDER, for None) and whether that is a list to splice, unless the parts are just the
symbols; and whether a lone part stands for the rule."""


class Tables(NamedTuple):
    starts: dict[str, tuple[int, int]]
    """The first and the last state for each start symbol."""
    actions: list[dict[str, int]]
    """For each state and symbol, the next state, or else `~n` to reduce by rule `n`."""
    rules: list[Rule]
    lexer_of: list[int]
    lexers: list[tuple[str, ...]]
    """The terminals that some state accepts, in the order that they are tried."""
    patterns: dict[str, str]
    spellings: dict[str, str]
    kept: set[str]
    """The terminals that some rule has among its parts."""
    nesting: dict[str, int]
    """1 for an opening bracket, and -1 for a closing one."""


@cache
def tables() -> Tables:
    grammar = complete_grammar()[0]
    makers = (Path(__file__), Path(__file__).with_name("generator.py"))
    recipe = b"".join([grammar.encode(), *(path.read_bytes() for path in makers)])
    name = f"grammar-{zlib.crc32(recipe):08x}.marshal"
    for folder in _folders():
        if found := _load(folder / name, recipe):
            return found
    made: Tables = import_module("plait.parser.generator").generate(grammar)
    data = marshal.dumps((recipe, *made))
    for folder in _folders():
        with suppress(OSError):
            _store(folder / name, zlib.crc32(data).to_bytes(4) + data)
            break
    return made


def _folders() -> Iterator[Path]:
    """Beside the bytecode, or in the user's cache where the installation is read-only."""
    yield Path(__file__).with_name("__pycache__")
    yield import_module("platformdirs").user_cache_path("plait")


def _load(path: Path, recipe: bytes) -> Tables | None:
    with suppress(OSError, EOFError, ValueError):
        stored = path.read_bytes()
        if stored[:4] == zlib.crc32(stored[4:]).to_bytes(4):
            made_from, *fields = marshal.loads(stored[4:])
            return Tables(*fields) if made_from == recipe else None
    return None


def _store(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{os.urandom(8).hex()}")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)

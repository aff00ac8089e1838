"""The records file: every measurement, and the winning schedule of each kernel, in SQLite.

Each write is a transaction of its own, so a search that is killed loses none. A file that is
refused has not been written to.
"""

from __future__ import annotations

import json
import os
import sqlite3
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from plait.support.diagnostics import note
from plait.support.errors import PlaitError
from plait.targets import CpuTarget, Target

FORMAT = 1
"""SQLite's `user_version`. A release that raises it must still read the earlier ones."""

_APPLICATION = int.from_bytes(b"plai", "big")
_WAIT_SECONDS = 10
"""For another search to finish a write."""

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS trials (
    kernel TEXT NOT NULL, target TEXT NOT NULL, numerics TEXT NOT NULL, conditions TEXT NOT NULL,
    recipe TEXT NOT NULL, script TEXT NOT NULL, outcome TEXT NOT NULL, ratio REAL,
    checksum INTEGER NOT NULL);
CREATE INDEX IF NOT EXISTS trials_by_kernel ON trials (kernel, target, numerics, conditions);
CREATE TABLE IF NOT EXISTS winners (
    kernel TEXT NOT NULL, target TEXT NOT NULL, numerics TEXT NOT NULL, conditions TEXT NOT NULL,
    recipe TEXT NOT NULL, script TEXT NOT NULL, outcome TEXT NOT NULL, ratio REAL,
    checksum INTEGER NOT NULL,
    PRIMARY KEY (kernel, target, numerics, conditions));
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_KEYED = "kernel = ? AND target = ? AND numerics = ? AND conditions = ?"


Winners = dict[str, dict[str, str]]
"""The best script, by numerics and then by kernel."""


class Key(NamedTuple):
    kernel: str
    target: str
    numerics: str
    conditions: str
    """The kind of machine, the sizes and the inputs. Times under others are not compared."""


class Trial(NamedTuple):
    recipe: Mapping[str, int | str]
    script: str
    outcome: str
    """"timed", or else why it has no time."""
    ratio: float | None = None
    """Its time over that of the automatic schedule."""


def target_key(target: Target) -> str:
    if isinstance(target, CpuTarget):
        features = ",".join(sorted(target.features))
        return f"{target.triple} {target.cpu} {target.cores} threads {features}"
    return f"{target.architecture} {target.multiprocessors} multiprocessors"


def winning_scripts(path: str | os.PathLike[str], target: Target) -> Winners:
    """Of the winners under several conditions, the latest."""
    with closing(Records(path, create=False)) as records:
        return records.scripts(target_key(target))


class Records:
    """For one thread at a time."""

    def __init__(self, path: str | os.PathLike[str] | None, create: bool = True) -> None:
        """With no path, they are kept in memory."""
        if not isinstance(path, str | os.PathLike | None):
            raise PlaitError(f"records are a file's path, and not {path!r}")
        self._name = ":memory:" if path is None else os.fspath(path)
        if path is not None and not create and not os.path.exists(path):
            raise PlaitError(f"cannot read the records '{self._name}': there is no such file")
        mode = "rwc" if create else "rw"
        uri = f"{Path(self._name).absolute().as_uri()}?mode={mode}" if path is not None else None
        with self._explaining():
            self._connection = sqlite3.connect(
                uri or self._name,
                _WAIT_SECONDS,
                isolation_level=None,
                check_same_thread=False,
                uri=True,
            )
            try:
                self._is_empty = self._inspect() and not create
                if create:
                    self._connection.executescript(_SCHEMA)
            except BaseException:
                self.close()
                raise

    def _inspect(self) -> bool:
        """Refuse all but sound records and an empty database. Returns whether it is empty."""
        header = "pragma_application_id, pragma_user_version, (SELECT count(*) FROM sqlite_master)"
        [(application, version, tables)] = self._connection.execute(f"SELECT * FROM {header}")
        if not (application or version or tables):
            return True
        if application != _APPLICATION:
            raise self._refusal("it is a database of some other program")
        if version > FORMAT:
            reason = f"they are of format {version}, and this plait reads up to {FORMAT}"
            raise self._refusal(reason, "upgrade plait, or name another file")
        [verdict] = self._connection.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            raise self._refusal(f"the file is damaged ({verdict.splitlines()[-1]})")
        rows = self._connection.execute("SELECT * FROM trials UNION ALL SELECT * FROM winners")
        if any(_checksum(row[:-1]) != row[-1] for row in rows):
            raise self._refusal("the file is damaged (a row does not match its checksum)")
        return False

    def _refusal(self, reason: str, advice: str = "name another file, or remove it") -> PlaitError:
        message = f"cannot use the records '{self._name}': {reason}"
        return PlaitError(message, notes=[note(f"the file is left as it was: {advice}")])

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, UnicodeError) as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
                raise self._refusal(f"the file is damaged ({error})") from None
            raise PlaitError(f"cannot use the records '{self._name}': {error}") from None

    def close(self) -> None:
        self._connection.close()

    def trials(self, key: Key) -> list[Trial]:
        return self._read(f"trials WHERE {_KEYED} ORDER BY rowid", key)

    def winner(self, key: Key) -> Trial | None:
        return next(iter(self._read(f"winners WHERE {_KEYED}", key)), None)

    def scripts(self, target: str) -> Winners:
        if self._is_empty:
            return {}
        found: Winners = {}
        query = "SELECT numerics, kernel, script FROM winners WHERE target = ? ORDER BY rowid"
        with self._explaining():
            for numerics, kernel, script in self._connection.execute(query, [target]):
                found.setdefault(numerics, {})[kernel] = script
        return found

    def add(self, key: Key, trial: Trial) -> None:
        self._write("INSERT INTO trials", key, trial)

    def set_winner(self, key: Key, trial: Trial | None) -> None:
        """None leaves the kernel to the automatic schedule."""
        if trial:
            return self._write("REPLACE INTO winners", key, trial)
        with self._explaining():
            self._connection.execute(f"DELETE FROM winners WHERE {_KEYED}", key)

    def _read(self, rows: str, key: Key) -> list[Trial]:
        with self._explaining():
            query = f"SELECT recipe, script, outcome, ratio FROM {rows}"
            found = self._connection.execute(query, key).fetchall()
        return [Trial(json.loads(recipe), *rest) for recipe, *rest in found]

    def _write(self, statement: str, key: Key, trial: Trial) -> None:
        ratio = None if trial.ratio is None else float(trial.ratio)
        row = (*key, json.dumps(trial.recipe, sort_keys=True), trial.script, trial.outcome, ratio)
        with self._explaining():
            values = "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
            self._connection.execute(f"{statement} {values}", (*row, _checksum(row)))


def _checksum(row: tuple[object, ...]) -> int:
    return zlib.crc32(ascii(row).encode())

"""A search on disk, in SQLite. A checkpoint is one transaction, which writes one trial and one state."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tapelaws.formats.files import holding
from tapelaws.model.refusals import FileError, InvalidState
from tapelaws.search.protocol import TrialResult

FORMAT = 1
FILE = "search.sqlite"
_APPLICATION = int.from_bytes(b"tpls")
_TABLES = (
    "create table search (identity text, state blob, version integer, halted text)",
    "create table trials (trial_idx integer primary key, result text not null)",
    f"pragma application_id = {_APPLICATION}",
    f"pragma user_version = {FORMAT}",
)


@dataclass(frozen=True)
class Stored:
    identity: dict[str, Any]
    state: bytes
    version: int
    halted: str | None
    trials: list[TrialResult]


class Store:
    def __init__(self, database: sqlite3.Connection, path: Path) -> None:
        self._database, self._path = database, path

    def read(self) -> Stored | None:
        def one(query: str) -> Any:
            return self._database.execute(query).fetchone()

        if one("select count(*) from sqlite_schema") == (0,):
            return None
        if one("pragma application_id") != (_APPLICATION,):
            raise InvalidState(f"{self._path} is not the store of a search")
        if (found := one("pragma user_version")[0]) != FORMAT:
            raise InvalidState(
                f"{self._path} has format {found}, and this tapelaws reads {FORMAT}; upgrade it"
            )
        try:
            identity, state, version, halted = one("select * from search")
            rows = self._database.execute("select result from trials order by trial_idx")
            trials = [TrialResult(**json.loads(result)) for (result,) in rows]
            if [trial.trial_idx for trial in trials] != list(range(len(trials))):
                raise ValueError("some trials are missing")
            return Stored(dict(json.loads(identity)), state, version, halted, trials)
        except (ValueError, TypeError) as error:
            raise InvalidState(f"{self._path} is damaged: {error}") from None

    def begin(self, identity: dict[str, Any], state: bytes, version: int) -> None:
        with self._transaction():
            for statement in _TABLES:
                self._database.execute(statement)
            self._database.execute(
                "insert into search values (?, ?, ?, null)", (json.dumps(identity), state, version)
            )

    def add(self, trial: TrialResult, state: bytes, version: int) -> None:
        with self._transaction():
            self._database.execute(
                "insert into trials values (?, ?)", (trial.trial_idx, json.dumps(asdict(trial)))
            )
            self._database.execute("update search set state = ?, version = ?", (state, version))

    def halt(self, reason: str) -> None:
        with self._transaction():
            self._database.execute("update search set halted = ?", (reason,))

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self._database.execute("begin immediate")
        with self._database:
            yield


@contextmanager
def opened(folder: Path | None) -> Iterator[Store]:
    """Without a folder, it lasts only as long as the block."""
    path = folder / FILE if folder else Path(":memory:")
    try:
        with (
            holding(folder) if folder else nullcontext(),
            closing(sqlite3.connect(path.absolute() if folder else path, isolation_level=None)) as database,
        ):
            yield Store(database, path)
    except sqlite3.OperationalError as error:
        raise FileError(f"cannot use {path}: {error}") from None
    except sqlite3.DatabaseError as error:
        raise InvalidState(f"{path} is damaged: {error}") from None

"""review.sqlite: every cell, label and action. docs/review.md describes the format.

A cell belongs to its file's content, not to its name, so images may be moved or renamed.
"""

import json
import sqlite3
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from leukemia_tf.catalogue.crops import Box
from leukemia_tf.errors import UserError

FILE, VERSION = "review.sqlite", 1
NOT_A_CELL, UNLABELLED = 0, -1
_APPLICATION = 0x4C4B5446
_SCHEMA = f"""
BEGIN;
CREATE TABLE classes (id INTEGER PRIMARY KEY, name TEXT, first_name TEXT, deleted INTEGER);
CREATE TABLE files (content TEXT, is_field INTEGER, PRIMARY KEY (content, is_field));
CREATE TABLE cells (
    id INTEGER PRIMARY KEY, content TEXT, box TEXT, label INTEGER DEFAULT {UNLABELLED},
    suggested INTEGER DEFAULT {UNLABELLED}, turn INTEGER DEFAULT 0, deleted INTEGER DEFAULT 0
);
CREATE INDEX by_content ON cells (content);
CREATE INDEX by_turn ON cells (turn);
CREATE TABLE actions (id INTEGER PRIMARY KEY, changes TEXT, undone INTEGER DEFAULT 0);
CREATE TABLE imports (source TEXT PRIMARY KEY);
INSERT INTO classes VALUES ({NOT_A_CELL}, 'not a cell', '', 0);
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {VERSION};
COMMIT;
"""
_CHANGEABLE = {
    "cells": {"box", "label", "suggested", "turn", "deleted"},
    "classes": {"name", "deleted"},
}
_RECENT = 200

Change = tuple[str, int, dict[str, Any]]


class Cell(NamedTuple):
    id: int
    content: str
    box: Box | None
    label: int
    deleted: bool


class Class(NamedTuple):
    id: int
    name: str
    first_name: str
    deleted: bool


def box_text(box: Sequence[int] | None) -> str:
    return ",".join(map(str, box[:4])) if box is not None else ""


class Store:
    """Each method returns only once its change is on the disk. Threads may share it."""

    def __init__(self, path: Path) -> None:
        self._lock = threading.RLock()
        try:
            self._db = sqlite3.connect(path, check_same_thread=False)
            if not self._rows("SELECT 1 FROM sqlite_master"):
                self._db.executescript(_SCHEMA)
            [(application,)], [(version,)] = (
                self._rows(f"PRAGMA {n}") for n in ("application_id", "user_version")
            )
        except sqlite3.Error as error:
            raise UserError(f"{path}: cannot be opened as a review ({error}).") from error
        if application != _APPLICATION:
            raise UserError(f"{path} was not written by `review`. Choose another --out.")
        if version > VERSION:
            raise UserError(
                f"{path} has format {version}, and this reads up to {VERSION}. Upgrade leukemia-tf."
            )

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def classes(self) -> list[Class]:
        return [Class(*row) for row in self._rows("SELECT * FROM classes ORDER BY id")]

    def add_class(self, name: str, deleted: bool = False) -> int:
        return self._insert("INSERT INTO classes VALUES (NULL, ?, ?, ?)", name, name, deleted)

    def knows(self, content: str, is_field: bool) -> bool:
        return bool(
            self._rows("SELECT 1 FROM files WHERE content = ? AND is_field = ?", content, is_field)
        )

    def add_files(self, found: dict[str, list[str]], is_field: bool) -> None:
        """With the boxes of each one's cells."""
        with self._lock, self._db:
            self._db.executemany("INSERT INTO files VALUES (?, ?)", [(c, is_field) for c in found])
            rows = [(content, box) for content, boxes in found.items() for box in boxes]
            self._db.executemany("INSERT INTO cells (content, box) VALUES (?, ?)", rows)

    def add_cell(self, content: str, box: str, deleted: bool = False) -> int:
        return self._insert(
            "INSERT INTO cells (content, box, deleted) VALUES (?, ?, ?)", content, box, deleted
        )

    def cells(self, column: str, values: Iterable[object]) -> list[Cell]:
        """Those whose `id` or `content` is among the values."""
        query = "SELECT id, content, box, label, deleted FROM cells"
        query += f" WHERE {column} IN (SELECT value FROM json_each(?))"
        return [
            Cell(
                id,
                content,
                Box._make([*map(int, box.split(",")), True]) if box else None,
                label,
                deleted,
            )
            for id, content, box, label, deleted in self._rows(query, json.dumps(list(values)))
        ]

    def is_imported(self, source: str) -> bool:
        return bool(self._rows("SELECT 1 FROM imports WHERE source = ?", source))

    def take_labels(self, labels: dict[int, int], sources: Iterable[str]) -> None:
        """For cells that have none yet. It is no action, and is not undone."""
        with self._lock, self._db:
            rows = [(label, id, UNLABELLED) for id, label in labels.items()]
            self._db.executemany("UPDATE cells SET label = ? WHERE id = ? AND label = ?", rows)
            self._db.executemany(
                "INSERT OR IGNORE INTO imports VALUES (?)", [(each,) for each in sources]
            )

    def act(self, changes: list[Change]) -> list[int]:
        """Makes them one step to undo. Like `undo` and `redo`, it gives the cells that changed."""
        if not changes:
            return []
        with self._lock, self._db:
            self._db.execute("DELETE FROM actions WHERE undone")
            self._db.execute(
                "INSERT INTO actions (changes) VALUES (?)", (json.dumps(self._swap(changes)),)
            )
        return [id for table, id, _ in changes if table == "cells"]

    def undo(self) -> list[int]:
        return self._turn_over(
            "SELECT id, changes FROM actions WHERE NOT undone ORDER BY id DESC LIMIT 1"
        )

    def redo(self) -> list[int]:
        return self._turn_over("SELECT id, changes FROM actions WHERE undone ORDER BY id LIMIT 1")

    def next_turn(self) -> int:
        return self._rows("SELECT coalesce(max(turn), 0) + 1 FROM cells")[0][0]

    def recent_agreement(self) -> list[bool]:
        """For the cells that were confirmed last, whether the suggestion then shown was right."""
        query = "SELECT label = suggested FROM cells WHERE turn > 0 AND suggested >= 0"
        query += " ORDER BY turn DESC LIMIT ?"
        return [bool(agreed) for (agreed,) in self._rows(query, _RECENT)]

    def _turn_over(self, query: str) -> list[int]:
        with self._lock, self._db:
            for action, text in self._rows(query):
                changes = self._swap(json.loads(text))
                self._db.execute(
                    "UPDATE actions SET changes = ?, undone = NOT undone WHERE id = ?",
                    (json.dumps(changes), action),
                )
                return [id for table, id, _ in changes if table == "cells"]
        return []

    def _swap(self, changes: list[Change]) -> list[Change]:
        """Applies them, and returns those that take them back."""
        before = []
        for table, id, values in changes:
            if not values.keys() <= _CHANGEABLE.get(table, set()):
                raise UserError(f"{FILE} is damaged: an action names no column of {table!r}.")
            [row] = self._rows(f"SELECT {', '.join(values)} FROM {table} WHERE id = ?", id)
            before.append((table, id, dict(zip(values, row, strict=True))))
            settings = ", ".join(f"{name} = ?" for name in values)
            self._db.execute(f"UPDATE {table} SET {settings} WHERE id = ?", (*values.values(), id))
        return before[::-1]

    def _insert(self, query: str, *values: object) -> int:
        with self._lock, self._db:
            return self._db.execute(query, values).lastrowid or 0

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._lock:
            return self._db.execute(query, values).fetchall()

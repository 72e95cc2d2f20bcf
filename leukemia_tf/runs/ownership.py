"""The one owner of an `--out` folder. Nothing else deletes or replaces a file there.

A ledger in the folder lists each file that a tool wrote, with a digest of its content. Any other
file, and one that has been changed since, is the user's.
"""

import contextlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import filelock

from leukemia_tf import storage
from leukemia_tf.cache import digest
from leukemia_tf.catalogue.files import find_files
from leukemia_tf.errors import UserError, first_few
from leukemia_tf.runs.layouts import LAYOUTS, written_before_ledgers

HOME = ".leukemia-tf"
_HEADER = "leukemia-tf may replace these files, unless they have been changed."
_owners: dict[Path, "Owner"] = {}


class Owner:
    def __init__(self, out: Path, tool: str) -> None:
        self.out, self.tool = out, tool
        self._ledger = out / HOME / "written"
        self._written: dict[str, set[str]] = {}

    def read_ledger(self) -> None:
        if not self._ledger.exists():
            found = {tool: written_before_ledgers(self.out, tool, self._find) for tool in LAYOUTS}
            entries = [
                _entry(tool, name, digest(files=[self.out / name]))
                for tool, names in found.items()
                for name in filter(self._is_file, names)
            ]
            with storage.atomic(self._ledger) as draft:
                draft.write_text(_HEADER + "".join(entries))
        for line in self._ledger.read_bytes().splitlines()[1:]:
            with contextlib.suppress(ValueError):  # A line that a full disk cut short.
                tool, name, content = json.loads(line)
                if tool == self.tool:
                    self._written.setdefault(name, set()).add(content)

    def refuse_foreign_files(self, names: Iterable[str] | None = None) -> None:
        """Among `names`, or at any name that the tool could write."""
        names = self._find(LAYOUTS[self.tool]) if names is None else names
        if foreign := [name for name in names if not self._owns(name)]:
            raise UserError(
                f"{self.out} already holds {first_few(foreign)}, which `{self.tool}` did not "
                "write, or which has been changed since. Nothing is overwritten: move it, or "
                "choose another --out."
            )

    def clear(self) -> None:
        """Deletes all that the tool wrote earlier."""
        self.remove(self._find(LAYOUTS[self.tool]))

    def remove(self, names: list[str]) -> None:
        self.refuse_foreign_files(names)
        for name in names:
            (self.out / name).unlink()
            with contextlib.suppress(OSError):  # The first folder that is not empty stays.
                for folder in Path(name).parents[:-1]:
                    (self.out / folder).rmdir()

    def commit(self, draft: Path, name: str) -> None:
        """Makes a finished file or folder `name`, in place of the tool's own earlier one."""
        target = self.out / name
        files = {name: draft}
        if draft.is_dir():
            files = {
                f"{name}/{file.relative_to(draft).as_posix()}": file
                for file in draft.rglob("*")
                if file.is_file()
            }
        layout = LAYOUTS[self.tool]
        if layout and (stray := [file for file in files if not _in_layout(file, layout)]):
            raise AssertionError(f"{first_few(stray)} is missing from LAYOUTS[{self.tool!r}].")
        if draft.is_dir() and target.is_dir():
            self.remove([f"{name}/{file}" for file in find_files(target)])
        self.refuse_foreign_files(file for file in files if os.path.lexists(self.out / file))
        # First, so that a process that dies in between leaves no file of its own unlisted.
        self._record(files)
        for file, source in (files if target.is_dir() else {name: draft}).items():
            (self.out / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(source, self.out / file)

    def _is_file(self, name: str) -> bool:
        return (self.out / name).is_file() and not (self.out / name).is_symlink()

    def _owns(self, name: str) -> bool:
        known = name in self._written and self._is_file(name)
        return known and digest(files=[self.out / name]) in self._written[name]

    def _record(self, files: dict[str, Path]) -> None:
        with self._ledger.open("a") as ledger:
            for name, file in files.items():
                content = digest(files=[file])
                if content not in self._written.setdefault(name, set()):
                    ledger.write(_entry(self.tool, name, content))
                    self._written[name].add(content)

    def _find(self, layout: tuple[str, ...]) -> list[str]:
        return sorted({found for name in layout for found in _find(self.out, name.split("/"))})


@contextlib.contextmanager
def claim(out: Path, tool: str, inputs: Iterable[str | Path] = ()) -> Iterator[Owner]:
    """Holds `out` against other processes, until the block or the process ends.

    It refuses if the tool could write over one of its `inputs`.
    """
    root, home = out.resolve(), out / HOME
    _refuse_inputs(out, tool, inputs)
    if out.exists() and not out.is_dir():
        raise UserError(f"--out={out} is a file; name a folder.")
    if not _is_home(home):
        raise UserError(f"{home} was not written by leukemia-tf. Choose another --out.")
    is_new = not out.exists()
    home.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(home / "lock")
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise UserError(f"{out}: another process is writing to this folder.") from None
    try:
        for draft in home.glob(f"{storage.DRAFT}*"):  # What a killed process left half written.
            storage.discard(draft)
        _owners[root] = owner = Owner(out, tool)
        owner.read_ledger()
        yield owner
    finally:
        _owners.pop(root, None)
        unused = (home / "written").exists() and (home / "written").stat().st_size == len(_HEADER)
        lock.release()
        if unused:
            shutil.rmtree(home, ignore_errors=True)
            if is_new and not os.listdir(out):
                out.rmdir()


def is_claimed(out: Path) -> bool:
    return out.resolve() in _owners


@contextlib.contextmanager
def writing(target: Path) -> Iterator[Path]:
    """As `storage.atomic`, through the owner of the folder that `target` lies in, if it has one."""
    owner, name = _owner_of(target)
    if owner is None:
        with storage.atomic(target) as draft:
            yield draft
        return
    with storage.draft_of(target, owner.out / HOME) as draft:
        yield draft
        owner.commit(draft, name)


def write_bytes(target: Path, data: bytes) -> None:
    with writing(target) as draft:
        draft.write_bytes(data)


def remove(target: Path) -> None:
    """Deletes a file of a claimed folder, if it is there."""
    owner, name = _owner_of(target)
    if owner and target.exists():
        owner.remove([name])


def _entry(tool: str, name: str, content: str) -> str:
    return "\n" + json.dumps([tool, name, content])


def _owner_of(target: Path) -> tuple[Owner | None, str]:
    for folder in target.absolute().parents:
        if folder.name.startswith(storage.DRAFT):  # Owned once the whole draft is finished.
            break
        if owner := _owners.get(folder.resolve()):
            return owner, target.absolute().relative_to(folder).as_posix()
    return None, ""


def _is_home(home: Path) -> bool:
    if not home.is_dir():
        return not os.path.lexists(home)
    lock, ledger = home / "lock", home / "written"
    if os.path.lexists(lock) and not (lock.is_file() and lock.stat().st_size == 0):
        return False
    if not ledger.is_file():
        return not os.path.lexists(ledger)
    with ledger.open("rb") as file:
        return file.readline().strip() == _HEADER.encode()


def _refuse_inputs(out: Path, tool: str, inputs: Iterable[str | Path]) -> None:
    tops = [name.partition("/")[0] for name in LAYOUTS[tool]]
    for given in filter(None, inputs):
        path = Path(given).expanduser().resolve()
        inside = path.relative_to(out.resolve()).parts if out.resolve() in path.parents else ()
        if inside and any(re.fullmatch(top, inside[0], re.IGNORECASE) for top in tops):
            raise UserError(
                f"{given} is an input, and lies where `{tool}` writes: {out / inside[0]}. "
                "Choose another --out."
            )


def _in_layout(name: str, layout: tuple[str, ...]) -> bool:
    return any(re.fullmatch(each.replace("**", ".+"), name, re.DOTALL) for each in layout)


def _find(folder: Path, parts: list[str]) -> Iterator[str]:
    """What lies at these names, and any file that stands where they need a folder."""
    if parts == ["**"]:
        yield from find_files(folder)
        return
    for name in os.listdir(folder):
        if re.fullmatch(parts[0], name, re.IGNORECASE):
            if parts[1:] and (folder / name).is_dir():
                yield from (f"{name}/{below}" for below in _find(folder / name, parts[1:]))
            else:
                yield name

"""What a data set's reader gives back: who is who, from names and sheets, before any decoding."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path

from leukemia_tf.catalogue.images import is_image
from leukemia_tf.catalogue.spec import some
from leukemia_tf.errors import UserError

Box = tuple[int, int, int, int]


@dataclasses.dataclass(slots=True)
class Entry:
    file: str
    label: str
    patient: str = ""
    source: str = ""
    official: str = ""
    parent: str = ""
    """The file that this picture was cut from. They share a split group."""
    box: Box | None = None
    """The part of `file` that is meant, as x0, y0, x1, y1."""

    @property
    def image(self) -> str:
        return self.file if self.box is None else f"{self.file}#{','.join(map(str, self.box))}"


@dataclasses.dataclass(frozen=True)
class Tree:
    """A folder and the sorted posix paths of its files."""

    root: Path
    files: list[str]

    @property
    def images(self) -> list[str]:
        return [name for name in self.files if is_image(name)]

    def matching(self, pattern: str) -> Iterator[tuple[str, re.Match]]:
        """Files whose path ends in `pattern`, in any case, however deep they were unpacked.

        The root's own name counts, so that a user may name a folder inside a data set.
        """
        ending = re.compile(f"/(?:{pattern})$", re.IGNORECASE)
        above = self.root.as_posix()
        for name in self.files:
            if match := ending.search(f"{above}/{name}"):
                yield name, match


@dataclasses.dataclass
class Listing:
    entries: list[Entry] = dataclasses.field(default_factory=list)
    positive_class: str = ""
    notes: list[str] = dataclasses.field(default_factory=list)
    left_out: dict[str, str] = dataclasses.field(default_factory=dict)
    """Images that do not belong, with the cause."""
    faults: dict[str, str] = dataclasses.field(default_factory=dict)
    """Images and rows that should belong but cannot be used. They stop a run."""
    companions: set[str] = dataclasses.field(default_factory=set)
    """Masks and label files: part of the layout, but not examples."""
    links: list[tuple[str, str]] = dataclasses.field(default_factory=list)
    """Pairs of images that show the same cell, beyond what `Entry.parent` says."""

    def count_against(self, name: str, listed: int) -> None:
        found = len(self.entries) + len(self.left_out) + len(self.faults)
        self.notes.append(f"{name}: found {found:,} of the {listed:,} images listed.")

    def account_for(self, tree: Tree) -> None:
        """Records every file that the reader passed over."""
        known = {entry.file for entry in self.entries}
        known.update(self.left_out, self.faults, self.companions)
        rest = [name for name in tree.files if name not in known]
        self.left_out |= {name: "not part of this layout" for name in rest if is_image(name)}
        if others := [name for name in rest if not is_image(name)]:
            self.notes.append(f"Files that are not images of a known type: {some(others)}.")


def patient_of(pattern: str, relative_path: str) -> str:
    """The pattern's group `patient`, else its first group, else its match; "" if none."""
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise UserError(
            f"--patient_pattern={pattern}: not a regular expression ({error})."
        ) from None
    match = expression.search(relative_path)
    if not match:
        return ""
    return match[expression.groupindex.get("patient", min(expression.groups, 1))] or ""

"""What a data set's reader gives back: who is who, from names and sheets, before any decoding."""

import dataclasses
import functools
import re
from collections.abc import Iterator
from pathlib import Path

from leukemia_tf.catalogue.crops import Box
from leukemia_tf.catalogue.files import find_files, is_image, shown_name, why_not_an_image
from leukemia_tf.catalogue.names import named_masks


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
    """The part of `file` that is meant."""

    @property
    def image(self) -> str:
        return self.file if self.box is None else f"{self.file}#{','.join(map(str, self.box[:4]))}"


@dataclasses.dataclass(frozen=True)
class Tree:
    """A folder and the sorted posix paths of its files."""

    root: Path
    files: list[str]
    garbled: tuple[str, ...] = ()
    """Files whose names are not text. They are not among `files`."""

    @classmethod
    def of(cls, root: Path) -> "Tree":
        names = find_files(root)
        garbled = tuple(name for name in names if shown_name(name) != name)
        return cls(root, sorted(set(names) - set(garbled)), garbled)

    @functools.cached_property
    def images(self) -> list[str]:
        return [name for name in self.files if is_image(self.root / name)]

    @functools.cached_property
    def masks(self) -> dict[str, str]:
        return named_masks(self.images)

    @property
    def faults(self) -> dict[str, str]:
        images = [name for name in self.garbled if is_image(self.root / name)]
        return dict.fromkeys(map(shown_name, images), "the name is not UTF-8 text; rename it")

    @property
    def no_cells(self) -> dict[str, str]:
        """The files that are no picture of cells, each with what it is."""
        others = sorted(set(self.files) - set(self.images))
        return {name: why_not_an_image(self.root / name) for name in others} | self.masks

    def matching(self, pattern: str) -> Iterator[tuple[str, re.Match]]:
        """Files whose path ends in `pattern`, in any case, however deep they were unpacked.

        The root's own name counts, so that a user may name a folder inside a data set.
        """
        ending = re.compile(f"/(?:{pattern})$", re.IGNORECASE)
        above = self.root.as_posix()
        for name in self.files:
            if match := ending.search(f"{above}/{name}"):
                yield name, match


def find_images(root: Path) -> list[Path]:
    """The images below a folder, for scripts. A tool accounts for every file, through `Tree`."""
    return [root / name for name in Tree.of(root).images]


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
        causes = dict.fromkeys(tree.files, "not part of this layout") | tree.no_cells
        self.left_out |= {name: cause for name, cause in causes.items() if name not in known}

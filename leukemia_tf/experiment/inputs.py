"""Loose images to predict on: files or arrays, each checked as it is read."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

from leukemia_tf import work
from leukemia_tf.catalogue.files import image_folder, is_image, shown_name
from leukemia_tf.catalogue.images import (
    UnreadableImage,
    decode_image,
    from_pillow,
    read_bytes,
    read_image,
)
from leukemia_tf.catalogue.listing import Tree
from leukemia_tf.errors import UserError, first_few
from leukemia_tf.experiment.description import left_out_lines
from leukemia_tf.records.encoding import graph_reads, png_bytes

_One = str | os.PathLike | np.ndarray | Image.Image
Inputs = _One | Iterable[_One]
_Result = TypeVar("_Result")


@dataclasses.dataclass(frozen=True, eq=False)
class Picture:
    name: str
    content: Path | np.ndarray

    def pixels(self, bit_depth: int) -> np.ndarray:
        if isinstance(self.content, Path):
            return read_image(self.content, bit_depth)
        return np.ascontiguousarray(self.content)

    def encoded(self, bit_depth: int) -> bytes:
        """What a server is sent."""
        if not isinstance(self.content, Path):
            return png_bytes(self.content)
        data = read_bytes(self.content)
        # Decoded even when it passes through, since damage would stop a whole batch later.
        pixels = decode_image(data, self.name, bit_depth)
        return data if graph_reads(data) else png_bytes(pixels)


@dataclasses.dataclass(frozen=True)
class Folder:
    """Every file of --images. `faults` are images that cannot be used, as {image, cause}."""

    pictures: list[Picture]
    faults: list[dict[str, str]]
    no_cells: list[dict[str, str]]

    @classmethod
    def of(cls, images: str | os.PathLike) -> "Folder":
        """Files are named relative to the folder. One image stands for a folder of one."""
        path = Path(images).expanduser()
        if path.is_file() and is_image(path):
            return cls([Picture(shown_name(path.name), path)], [], [])
        tree = Tree.of(image_folder(images))
        names = [name for name in tree.images if name not in tree.masks]
        faults, no_cells = (
            [{"image": name, "cause": cause} for name, cause in causes.items()]
            for causes in (tree.faults, tree.no_cells)
        )
        if not names:
            others = (f"{entry['image']}: {entry['cause']}" for entry in faults + no_cells)
            raise UserError(f"{path} holds no images. {first_few(others, 3)}".strip())
        return cls([Picture(name, tree.root / name) for name in names], faults, no_cells)

    def checked(self, skip_bad: bool, record: str = "") -> "Folder":
        """Stops at its faults, and names the files that will get no answer."""
        refuse_unreadable(self.faults, len(self.faults) + len(self.pictures), skip_bad)
        for line in left_out_lines(self.faults + self.no_cells, record):
            print(line, flush=True)
        return self


def pictures_of(images: Inputs) -> list[Picture]:
    """Arrays and PIL images are named by their position."""
    if isinstance(images, str | os.PathLike):
        return Folder.of(images).checked(skip_bad=False).pictures
    is_array = isinstance(images, np.ndarray) and images.dtype.kind not in "OU"
    if not isinstance(images, Iterable) or (is_array and np.ndim(images) < 4):  # type: ignore[arg-type]
        return [_picture(0, images)]  # type: ignore[arg-type]
    return [_picture(position, image) for position, image in enumerate(images)]


def _picture(position: int, image: _One) -> Picture:
    if isinstance(image, str | os.PathLike):
        return Picture(str(image), Path(image).expanduser())
    if isinstance(image, Image.Image):
        return Picture(str(position), from_pillow(image))
    pixels = np.asarray(image)
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
        raise UserError(
            f"Image {position}: expected uint8 RGB of shape (height, width, 3), and received "
            f"{pixels.dtype} of shape {pixels.shape}."
        )
    return Picture(str(position), pixels)


def read_each(
    pictures: Sequence[Picture],
    read: Callable[[Picture], _Result],
    skipped: list[dict[str, str]] | None = None,
) -> Iterator[tuple[Picture, _Result]]:
    """`read` of each picture, in order, on every core.

    Unreadable ones go into `skipped` if it is given, and are otherwise raised together at the end.
    """

    def attempt(picture: Picture) -> _Result | UnreadableImage:
        try:
            return read(picture)
        except UnreadableImage as error:
            return error

    faults = [] if skipped is None else skipped
    results = work.in_threads(attempt, work.progress("Reading", pictures))
    for picture, result in zip(pictures, results, strict=True):
        if isinstance(result, UnreadableImage):
            faults.append({"image": picture.name, "cause": result.cause})
        elif skipped is not None or not faults:
            yield picture, result
    refuse_unreadable(faults, len(pictures), skip_bad=skipped is not None)


def refuse_unreadable(faults: list[dict[str, str]], total: int, skip_bad: bool) -> None:
    """Names them all at once, unless they may be skipped and some images remain."""
    some_left = len(faults) < total
    if faults and not (skip_bad and some_left):
        lines = "".join(f"\n  {fault['image']}: {fault['cause']}" for fault in faults)
        advice = " Mend them, or leave them out with --skip_bad." if some_left else ""
        raise UserError(f"{len(faults):,} of {total:,} images cannot be read.{advice}{lines}")


def decode(pictures: Sequence[Picture], bit_depth: int) -> Iterator[tuple[Picture, np.ndarray]]:
    return read_each(pictures, lambda picture: picture.pixels(bit_depth))

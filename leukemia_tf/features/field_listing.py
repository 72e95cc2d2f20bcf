"""Turns a listing of whole fields into one of the cells in them."""

import dataclasses
from pathlib import Path

import numpy as np

from leukemia_tf import cache, work
from leukemia_tf.catalogue.crops import Box
from leukemia_tf.catalogue.images import UnreadableImage, decode_image, read_bytes
from leukemia_tf.catalogue.listing import Entry, Listing
from leukemia_tf.errors import UserError
from leukemia_tf.features.fields import find_white_cells


def cached_boxes(path: Path, bit_depth: int) -> np.ndarray:
    data = read_bytes(path)
    key = cache.content_hash(data), bit_depth
    return cache.array(
        "found", key, lambda: find_white_cells(decode_image(data, path.name, bit_depth))
    )


def list_cells(root: Path, listing: Listing, bit_depth: int) -> None:
    """Each cell takes its field's label and patient, and shares its split group."""

    def cells_of(field: Entry) -> list[Entry]:
        if field.box:
            return [field]
        try:
            boxes = cached_boxes(root / field.file, bit_depth).tolist()
        except UnreadableImage:  # The catalogue reports it with all the others.
            return [field]
        return [
            dataclasses.replace(field, parent=field.file, box=Box(x0, y0, x1, y1, True))
            for x0, y0, x1, y1 in boxes
        ]

    fields = listing.entries
    found = list(work.in_threads(cells_of, work.progress("Finding cells", fields)))
    listing.entries = [cell for cells in found for cell in cells]
    if not listing.entries:
        raise UserError(f"{root}: --fields found no white cell in its {len(fields):,} images.")
    empty = [field.file for field, cells in zip(fields, found, strict=True) if not cells]
    listing.left_out |= dict.fromkeys(empty, "no white cell was found")
    listing.notes.append(
        f"{len(listing.entries):,} white cells were found in {len(fields):,} fields."
    )

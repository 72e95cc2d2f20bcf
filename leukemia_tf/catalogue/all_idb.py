"""ALL-IDB: whole fields, the blasts marked in them, and the single cells cut from them."""

from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from leukemia_tf import storage
from leukemia_tf.catalogue.images import UnreadableImage, decode_image, read_bytes
from leukemia_tf.catalogue.listing import Entry, Listing, Tree
from leukemia_tf.catalogue.survey import content_hash

CROP_SIDE = 257
_LABELS = {"0": "HBS", "1": "ALL"}
_NAME = r"Im\d+_([01])"

# Cells are proposed at one eighth of the size, then confirmed at full size.
_SHRINK = 8
_PROPOSALS = 3
_PROPOSED_FROM = 0.7
_CONFIRMED_FROM = 0.9


def read_fields(tree: Tree, config: str = "") -> Listing:
    listing = Listing(positive_class="ALL")
    for name, match in tree.matching(rf"{_NAME}\.jpe?g"):
        listing.entries.append(Entry(name, _LABELS[match[1]]))
    listing.companions = {name for name, _ in tree.matching(rf"{_NAME}\.xyc")}
    listing.count_against("all_idb1", 108)
    return listing


def read_cells(tree: Tree, config: str = "") -> Listing:
    listing = Listing(positive_class="ALL")
    for name, match in tree.matching(rf"{_NAME}\.tiff?"):
        listing.entries.append(Entry(name, _LABELS[match[1]]))
    listing.count_against("all_idb2", 260)
    return listing


def read_blasts(tree: Tree) -> Listing:
    """A crop around each point of the .xyc files, as a child of its field."""
    fields = read_fields(tree)
    by_stem = {Path(entry.file).stem.lower(): entry.file for entry in fields.entries}
    listing = Listing()
    for name in sorted(fields.companions):
        field = by_stem.get(Path(name).stem.lower())
        if not field:
            continue
        try:
            lines = (tree.root / name).read_text(encoding="utf-8-sig").splitlines()
            points = [
                [round(float(word)) for word in line.split()] for line in lines if line.strip()
            ]
            corners = [(x - CROP_SIDE // 2, y - CROP_SIDE // 2) for x, y in points]
        except (OSError, ValueError, OverflowError):
            listing.faults[name] = "not a list of points, with one 'x y' on each line"
            continue
        for left, top in dict.fromkeys(corners):
            box = (left, top, left + CROP_SIDE, top + CROP_SIDE)
            listing.entries.append(Entry(field, "ALL", parent=field, box=box))
    return listing


def locate(root: Path, cells: list[str], fields: list[str]) -> dict[str, list[str]]:
    """For each cell, the fields that it was cut from. Overlapping fields can share a cell."""
    contents = {name: _content(root / name) for name in [*cells, *fields]}
    key = content_hash(
        repr([(name, content_hash(data)) for name, data in contents.items()]).encode()
    )
    cache = storage.cache_dir() / "located-1" / f"{key}.npy"
    if not cache.exists():
        found = _search([_grey(contents[name]) for name in cells], [contents[f] for f in fields])
        with storage.atomic(cache) as draft:
            np.save(draft, found)
    return {
        cell: [fields[at] for at in np.flatnonzero(row)]
        for cell, row in zip(cells, np.load(cache), strict=True)
    }


def _content(path: Path) -> bytes:
    try:
        return read_bytes(path)
    except UnreadableImage:  # The catalogue reports it with all the others.
        return b""


def _grey(data: bytes) -> np.ndarray:
    try:
        return cv2.cvtColor(decode_image(data, ""), cv2.COLOR_RGB2GRAY)
    except UnreadableImage:
        return np.zeros((1, 1), np.uint8)


def _search(cells: list[np.ndarray], fields: list[bytes]) -> np.ndarray:
    # The middle of each cell's picture, in case it was padded at a field's edge.
    patches = [
        cell[len(cell) // 8 : -len(cell) // 8, cell.shape[1] // 8 : -cell.shape[1] // 8]
        for cell in cells
    ]
    usable = [
        at
        for at, patch in enumerate(patches)
        if min(patch.shape) >= 4 * _SHRINK and patch.std() > 1
    ]
    small = {at: _shrunk(patches[at]) for at in usable}
    found = np.zeros((len(cells), len(fields)), bool)
    for column, data in enumerate(tqdm(fields, "Locating ALL-IDB2 cells", delay=2, leave=False)):
        field = _grey(data)
        fitting = [at for at in usable if np.less_equal(patches[at].shape, field.shape).all()]
        small_field = _shrunk(field) if fitting else field
        for at in fitting:
            scores = cv2.matchTemplate(small_field, small[at], cv2.TM_CCOEFF_NORMED)
            found[at, column] = _confirmed(field, patches[at], scores)
    return found


def _shrunk(grey: np.ndarray) -> np.ndarray:
    height, width = (side // _SHRINK for side in grey.shape)
    whole = grey[: height * _SHRINK, : width * _SHRINK]
    return cv2.blur(cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA), (2, 2))


def _confirmed(field: np.ndarray, patch: np.ndarray, scores: np.ndarray) -> bool:
    """Any round dark cell matches another's outline; only the same one matches its texture."""
    for _ in range(_PROPOSALS):
        _, score, _, (x, y) = cv2.minMaxLoc(scores)
        if score < _PROPOSED_FROM:
            return False
        scores[max(y - 2, 0) : y + 3, max(x - 2, 0) : x + 3] = 0
        top, left = max(y - 2, 0) * _SHRINK, max(x - 2, 0) * _SHRINK
        height, width = (side + 4 * _SHRINK for side in patch.shape)
        window = field[top : top + height, left : left + width]
        match = cv2.matchTemplate(_texture(window), _texture(patch), cv2.TM_CCOEFF_NORMED)
        if match.max() >= _CONFIRMED_FROM:
            return True
    return False


def _texture(grey: np.ndarray) -> np.ndarray:
    values = grey.astype(np.float32)
    detail = cv2.GaussianBlur(values, (0, 0), 1) - cv2.GaussianBlur(values, (0, 0), 3)
    return np.clip(detail, -2, 2)  # So that strong edges count no more than faint texture.

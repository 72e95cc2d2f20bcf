"""ALL-IDB: whole fields, the blasts marked in them, and the single cells cut from them."""

from pathlib import Path

import cv2
import numpy as np

from leukemia_tf import cache, work
from leukemia_tf.catalogue.crops import Box
from leukemia_tf.catalogue.images import UnreadableImage, decode_image, read_bytes
from leukemia_tf.catalogue.listing import Entry, Listing, Tree

CROP_SIDE = 257
_LABELS = {"0": "HBS", "1": "ALL"}
_NAME = r"Im\d+_([01])"

# Places are proposed at one eighth of the size, and the best few are confirmed at full size.
_SHRINK = 8
_PROPOSALS = 6
_CONFIRMED_FROM = 0.7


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
            box = Box(left, top, left + CROP_SIDE, top + CROP_SIDE)
            listing.entries.append(Entry(field, "ALL", parent=field, box=box))
    return listing


def locate(root: Path, cells: list[str], fields: list[str]) -> dict[str, list[str]]:
    """For each cell, the fields that it was cut from. Overlapping fields can share a cell."""
    contents = {name: _content(root / name) for name in [*cells, *fields]}
    found = cache.array(
        "located",
        [(name, cache.content_hash(data)) for name, data in contents.items()],
        lambda: _search([_grey(contents[name]) for name in cells], [contents[f] for f in fields]),
    )
    return {
        cell: [fields[at] for at in np.flatnonzero(row)]
        for cell, row in zip(cells, found, strict=True)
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
    patches = [_middle(cell) for cell in cells]
    small = {at: _shrunk(patch) for at, patch in enumerate(patches) if min(patch.shape) >= 32}
    scores = np.zeros((len(cells), len(fields)))
    places = {}
    progress = work.progress("Locating ALL-IDB cells", fields)
    for column, field in enumerate(map(_grey, progress)):
        fitting = [at for at in small if np.less_equal(patches[at].shape, field.shape).all()]
        small_field = _shrunk(field) if fitting else field
        for at in fitting:
            match = cv2.matchTemplate(small_field, small[at], cv2.TM_CCOEFF_NORMED)
            _, scores[at, column], _, places[at, column] = cv2.minMaxLoc(match)

    proposed = (scores > 0) & ((-scores).argsort(axis=1).argsort(axis=1) < _PROPOSALS)
    found = np.zeros_like(proposed)
    for column, field in enumerate(map(_grey, fields)):
        for at in np.flatnonzero(proposed[:, column]).tolist():
            found[at, column] = _confirmed(field, patches[at], *places[at, column])
    return found


def _middle(cell: np.ndarray) -> np.ndarray:
    """Without the rim, which may be padding at a field's edge."""
    top, left = (side // 8 for side in cell.shape)
    return cell[top : len(cell) - top, left : cell.shape[1] - left]


def _shrunk(grey: np.ndarray) -> np.ndarray:
    height, width = (side // _SHRINK for side in grey.shape)
    whole = grey[: height * _SHRINK, : width * _SHRINK]
    return cv2.blur(cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA), (2, 2))


def _confirmed(field: np.ndarray, patch: np.ndarray, x: int, y: int) -> bool:
    """Any round dark cell matches another's outline; only the same one matches its texture."""
    top, left = max(y - 2, 0) * _SHRINK, max(x - 2, 0) * _SHRINK
    height, width = (side + 4 * _SHRINK for side in patch.shape)
    window = field[top : top + height, left : left + width]
    match = cv2.matchTemplate(_texture(window), _texture(patch), cv2.TM_CCOEFF_NORMED)
    return bool(patch.std() > 1 and match.max() >= _CONFIRMED_FROM)


def _texture(grey: np.ndarray) -> np.ndarray:
    values = grey.astype(np.float32)
    detail = cv2.GaussianBlur(values, (0, 0), 1) - cv2.GaussianBlur(values, (0, 0), 3)
    return np.clip(detail, -2, 2)  # So that strong edges count no more than faint texture.

"""Real white cells, red cells, platelets and boxed fields, to compose training fields from."""

import csv
import dataclasses
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np

from leukemia_tf import work
from leukemia_tf.catalogue.images import read_image
from leukemia_tf.catalogue.listing import find_images
from leukemia_tf.features import adaptive, masks, stain
from leukemia_tf.features.masks import SegmentationError

# Materials are kept at this many pixels to a red cell's width.
SCALE = 32
RED_CELL_PIXELS = {"pbc_large": 76, "lmu_large": 98, "bccd": 102, "dark_fields": 55, "eyepiece": 10}
# How much of its box's side a cell fills, as each set's boxes were drawn.
_BOX_FILL = {"bccd": 0.9, "dark_fields": 0.7, "eyepiece": 0.9}

Field = tuple[Path, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Piece:
    """(height, width, 5): optical density in R, G and B, then masks of cell and nucleus."""

    layers: np.ndarray
    is_round: bool = False

    @property
    def width(self) -> float:
        return float(np.sqrt(max((self.layers[..., 3] > 0.5).sum(), 1) * 4 / np.pi))


@dataclasses.dataclass(frozen=True)
class Scene:
    """A real image's density, with a number from 1 for each white cell's pixels."""

    density: np.ndarray
    cells: np.ndarray
    red_cell: float
    outlined: bool


@dataclasses.dataclass(frozen=True)
class Materials:
    white: list[Piece]
    platelets: list[Piece]
    red: list[np.ndarray]
    scenes: dict[str, list[Scene]]


def boxed_fields(data: Path, name: str, held_out: bool) -> list[Field]:
    """A third of `bccd` and of `dark_fields`, and `eyepiece`'s valid part, are never trained on."""
    root = data / name
    if name == "eyepiece":
        return [_yolo(path) for path in find_images(root / ("valid" if held_out else "train"))]
    if name == "bccd":
        fields = [_voc(path) for path in find_images(root / "JPEGImages")]
    else:
        boxes: dict[str, list] = {path.name: [] for path in find_images(root)}
        with (root / "boxes.csv").open() as file:
            for image, *corners in list(csv.reader(file))[1:]:
                boxes[image].append(list(map(int, corners)))
        fields = [
            (root / "images" / image, np.reshape(own, (-1, 4))) for image, own in boxes.items()
        ]
    return [field for number, field in enumerate(fields) if (number % 3 == 0) == held_out]


def _voc(path: Path) -> Field:
    objects = ElementTree.parse(path.parents[1] / "Annotations" / f"{path.stem}.xml").findall(
        "object"
    )
    boxes = [
        [int(item.findtext(f"bndbox/{edge}", "")) for edge in ("xmin", "ymin", "xmax", "ymax")]
        for item in objects
        if item.findtext("name") == "WBC"
    ]
    return path, np.reshape(boxes, (-1, 4))


def _yolo(path: Path) -> Field:
    text = (path.parents[1] / "labels" / f"{path.stem}.txt").read_text()
    rows = np.array(text.split(), float).reshape(-1, 5)
    centres, halves = rows[:, 1:3], rows[:, 3:] / 2
    return path, np.hstack([centres - halves, centres + halves]) * np.tile(
        read_image(path).shape[1::-1], 2
    )


def gather(data: Path, random: np.random.Generator) -> Materials:
    found = Materials([], [], [], {"crops": []})
    for name, count in (("pbc_large", 2600), ("lmu_large", 800)):
        paths = find_images(data / name)
        chosen = [paths[at] for at in random.permutation(len(paths))[:count]]
        for piece, scene, red in work.in_threads(lambda path, name=name: _crop(path, name), chosen):  # type: ignore[misc]
            found.red.extend(red)
            if piece and scene:
                (found.white if scene.cells.any() else found.platelets).append(piece)
                found.scenes["crops"].append(scene)
    for name in _BOX_FILL:
        fields = boxed_fields(data, name, held_out=False)
        found.scenes[name] = [_scene(path, boxes, name) for path, boxes in fields]
    return found


def density_of(pixels: np.ndarray) -> np.ndarray:
    return np.log((stain.background_colour(pixels) + 24) / (pixels + 24.0)).astype(np.float32)


def _scene(path: Path, boxes: np.ndarray, name: str) -> Scene:
    pixels = read_image(path)
    zoom = min(SCALE / RED_CELL_PIXELS[name], 1)
    pixels = cv2.resize(pixels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    cells = np.zeros(pixels.shape[:2], np.uint8)
    for number, box in enumerate(boxes * zoom, 1):
        ellipse = (box[:2] + box[2:]) / 2, (box[2:] - box[:2]) * _BOX_FILL[name], 0
        cv2.ellipse(cells, ellipse, number, -1)
    return Scene(density_of(pixels).astype(np.float16), cells, RED_CELL_PIXELS[name] * zoom, False)


def _crop(path: Path, name: str) -> tuple[Piece | None, Scene | None, list[np.ndarray]]:
    """What a single-cell image gives. The stain's thresholds are reliable in these two labs."""
    pixels, is_platelet = read_image(path), path.parent.name == "platelet"
    zoom = SCALE / RED_CELL_PIXELS[name]
    small = cv2.resize(pixels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    density = density_of(small)
    purple = stain.nuclear_evidence(stain.optical_density(small)) > 0.12
    if is_platelet:
        cell = nucleus = masks.dilated(masks.central_object(purple), 1)
        sound = 8 < cell.sum() < 0.5 * SCALE**2 and purple.sum() < 0.8 * SCALE**2
    else:
        try:
            found = adaptive.segment(pixels)
        except SegmentationError:
            return None, None, []
        cell, nucleus = (
            cv2.resize(np.float32(mask), small.shape[1::-1], interpolation=cv2.INTER_AREA) > 0.5
            for mask in (found.cell, found.nucleus)
        )
        # No second white cell, which would go unlabelled.
        sound = (purple & ~masks.dilated(cell, 3)).sum() < 0.15 * SCALE**2 and nucleus.sum() > 40
    red = _red_cells(density[..., 1], masks.dilated(cell | purple, 2))
    if not sound:
        return None, None, red
    window = masks.window(masks.dilated(cell, 3))
    soft = [cv2.GaussianBlur(np.float32(mask), (0, 0), 0.8) for mask in (cell, nucleus)]
    is_round = nucleus.sum() > 0.5 * cell.sum()
    piece = Piece(np.dstack([density, *soft])[window], bool(is_round))
    return (
        piece,
        Scene(density.astype(np.float16), cell.astype(np.uint8) * (not is_platelet), SCALE, True),
        red,
    )


def _red_cells(green: np.ndarray, taken: np.ndarray) -> list[np.ndarray]:
    """Those that lie alone, each scaled so that its rim is about 1."""
    labels, areas = masks.components(masks.without_holes(green > 0.1, SCALE**2 / 3))
    found = []
    for label in np.flatnonzero((areas > 0.5 * SCALE**2) & (areas < 1.1 * SCALE**2)):
        own = masks.dilated(labels == label, 1)
        at_edge = own[[0, -1]].any() or own[:, [0, -1]].any()
        if not at_edge and not (own & taken).any():
            found.append((green * own)[masks.window(own)].clip(0) / np.quantile(green[own], 0.7))
    return found

"""Recall and precision of white-cell finding, on BCCD's fields and on mosaics of real cells.

    python benchmarks/fields.py DATA [--mosaics=4] [--seed=3]

DATA holds the unpacked bccd, pbc and lmu_jpeg. Mosaics are synthetic: 30 real cells, cut out by
the default segmenter, are pasted on red cells of their own lab, every third touching another.
"""

import argparse
import time
from collections.abc import Iterable
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from leukemia_tf.catalogue.images import read_image
from leukemia_tf.catalogue.listing import find_images
from leukemia_tf.features import masks, stain
from leukemia_tf.features.fields import find_white_cells
from leukemia_tf.features.masks import SegmentationError
from leukemia_tf.features.segmentation import segment

Field = tuple[np.ndarray, np.ndarray]
WIDTH, HEIGHT = 2592, 1944


def matches(found: np.ndarray, truth: np.ndarray, least_iou: float = 0.3) -> int:
    """How many boxes can be paired one to one."""
    corners = (
        np.maximum(found[:, None, :2], truth[:, :2]),
        np.minimum(found[:, None, 2:], truth[:, 2:]),
    )
    shared = (corners[1] - corners[0]).clip(0).prod(axis=2)
    areas = [(boxes[:, 2:] - boxes[:, :2]).prod(axis=1) for boxes in (found, truth)]
    close = shared / (areas[0][:, None] + areas[1] - shared) >= least_iou
    return int(close[linear_sum_assignment(close, maximize=True)].sum())


def bccd_fields(root: Path) -> list[Field]:
    fields = []
    for path in find_images(root / "JPEGImages"):
        objects = ElementTree.parse(root / "Annotations" / f"{path.stem}.xml").findall("object")
        boxes = [
            [int(item.findtext(f"bndbox/{edge}", "")) for edge in ("xmin", "ymin", "xmax", "ymax")]
            for item in objects
            if item.findtext("name") == "WBC"
        ]
        fields.append((read_image(path), np.array(boxes, int).reshape(-1, 4)))
    return fields


def red_cells(sources: list[np.ndarray], random: np.random.Generator) -> np.ndarray:
    """A field tiled from `sources` under one light, their white cells painted out."""
    light = stain.background_colour(sources[0])
    side = min(min(source.shape[:2]) for source in sources)
    field = np.empty((HEIGHT + side, WIDTH + side, 3), np.uint8)
    for y in range(0, HEIGHT, side):
        for x in range(0, WIDTH, side):
            tile = relit(sources[random.integers(len(sources))], light)[:side, :side].copy()
            purple = stain.nuclear_evidence(stain.optical_density(tile)) > 0.15
            # Platelets are smaller than this, and stay.
            large = masks.without_specks(masks.opened(purple, 2), 0.008 * side**2)
            tile[masks.distance_from(large) < 0.09 * side] = light
            field[y : y + side, x : x + side] = tile
    return field[:HEIGHT, :WIDTH].copy()


def relit(pixels: np.ndarray, light: np.ndarray) -> np.ndarray:
    return (pixels * (light / stain.background_colour(pixels))).clip(0, 255).astype(np.uint8)


def mosaic(
    empty: np.ndarray,
    crops: list[np.ndarray],
    random: np.random.Generator,
    most_hidden: float = 0.06,
) -> Field:
    field, taken = empty.copy(), np.zeros(empty.shape[:2], bool)
    light = stain.background_colour(empty)
    boxes: list[np.ndarray] = []
    while len(boxes) < 30:
        crop = crops[random.integers(len(crops))]
        try:
            cell = segment(crop).cell
        except SegmentationError:
            continue
        cut, cell = relit(crop, light)[masks.window(cell)], cell[masks.window(cell)]
        size = np.array(cell.shape[::-1])
        touching = len(boxes) % 3 == 2
        for _ in range(500):
            corner = random.integers(0, (WIDTH, HEIGHT) - size)
            if touching:
                corner = random.integers(boxes[-1][:2] - size, boxes[-1][2:]).clip(
                    0, (WIDTH, HEIGHT) - size
                )
            place = np.s_[corner[1] : corner[1] + size[1], corner[0] : corner[0] + size[0]]
            overlap = taken[place][cell].mean()
            if (most_hidden / 10 < overlap < most_hidden) if touching else overlap == 0:
                alpha = cv2.GaussianBlur(cell.astype(np.float32), (0, 0), 1)[..., None]
                field[place] = alpha * cut + (1 - alpha) * field[place]
                taken[place] |= cell
                boxes.append(np.concatenate([corner, corner + size]))
                break
    return field, np.array(boxes)


def shrunk(field: Field, factor: float) -> Field:
    return stain.resize_to(field[0], round(WIDTH * factor)), field[1] * factor


def report(name: str, fields: Iterable[Field]) -> None:
    hits = found = true = 0
    seconds = []
    for pixels, truth in fields:
        start = time.process_time()
        boxes = find_white_cells(pixels)
        seconds.append(time.process_time() - start)
        hits, found, true = hits + matches(boxes, truth), found + len(boxes), true + len(truth)
    scores = f"recall {hits / true:.3f}, precision {hits / max(found, 1):.3f}" if true else ""
    print(
        f"{name:26}{true:4} cells,{found:4} found  {scores:32}"
        f"{np.median(seconds):.2f} CPU s a field"
    )


def labs(data: Path, random: np.random.Generator) -> dict[str, tuple[list, list]]:
    """For each lab, single-cell crops and images from which to take red cells."""

    def sample(folder: str) -> list[np.ndarray]:
        paths = [path for path in find_images(data / folder) if path.parent.name != "platelet"]
        return [read_image(paths[row]) for row in random.permutation(len(paths))[:120]]

    pbc, lmu = sample("pbc"), sample("lmu_jpeg")
    return {
        "pbc": (pbc, pbc),
        "lmu": (lmu, lmu),
        "bccd": (sample("bccd/cells"), sample("bccd/JPEGImages")),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--mosaics", type=int, default=4, help="for each lab")
    parser.add_argument("--seed", type=int, default=3)
    options = parser.parse_args()
    random = np.random.default_rng(options.seed)

    report("BCCD fields", bccd_fields(options.data / "bccd"))
    for lab, (crops, sources) in labs(options.data, random).items():
        empties = [red_cells(sources, random) for _ in range(options.mosaics)]
        mosaics = [mosaic(empty, crops, random) for empty in empties]
        report(f"{lab} mosaics", mosaics)
        report(f"{lab} mosaics, 0.4 x", (shrunk(field, 0.4) for field in mosaics))
        report(f"{lab} without white cells", ((empty, np.zeros((0, 4))) for empty in empties))


if __name__ == "__main__":
    main()

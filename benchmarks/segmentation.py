"""The segmenters against experts' masks, and `measure` against a scikit-image script.

    python benchmarks/segmentation.py dice WBC_MASKS
    python benchmarks/segmentation.py speed IMAGES [--count=600]

The default segmenter was tuned on the masks numbered 1, 5, 9...; `dice` scores the others.
"""

import argparse
import multiprocessing
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from joblib.externals.loky import get_reusable_executor
from skimage import color, feature, filters, io, morphology
from skimage.measure import label, regionprops

from leukemia_tf.catalogue.images import read_image
from leukemia_tf.catalogue.listing import find_images
from leukemia_tf.experiment.measure import measure
from leukemia_tf.features.masks import SegmentationError
from leukemia_tf.features.segmentation import SEGMENTERS, segment

SETS = {"JTSC": "Dataset 1", "CellaVision": "Dataset 2"}


def dice_scores(image: Path, segmenter: str) -> tuple[float, ...]:
    """Dice of the cell and of the nucleus; 0 for a failure."""
    truth = read_image(image.with_suffix(".png"))[..., 0]
    try:
        found = segment(read_image(image), segmenter)
    except SegmentationError:
        return 0, 0
    pairs = ((found.cell, truth > 64), (found.nucleus, truth > 192))
    return tuple(2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs)


def dice(root: Path) -> None:
    for name, folder in SETS.items():
        held_out = [path for path in (root / folder).glob("*.bmp") if int(path.stem) % 4 != 1]
        for segmenter in SEGMENTERS:
            scores = np.array([dice_scores(path, segmenter) for path in held_out])
            cell, nucleus = scores.mean(axis=0)
            failed = (scores.sum(axis=1) == 0).sum()
            print(
                f"{name:12}{segmenter:10} cell {cell:.3f}  nucleus {nucleus:.3f}"
                f"  failed {failed} of {len(scores)}"
            )


def script_row(path: Path, out: Path) -> dict[str, float]:
    """The same work as one would write it with scikit-image, with as few grey levels as ours."""

    def central(mask: np.ndarray) -> np.ndarray:
        labels = label(mask)
        regions = regionprops(labels)
        offsets = [np.hypot(*(np.array(mask.shape) / 2 - region.centroid)) for region in regions]
        return labels == regions[np.argmin(offsets)].label if regions else mask

    pixels = io.imread(path)[..., :3]
    b, grey = color.rgb2lab(pixels)[..., 2], color.rgb2gray(pixels)
    cell = morphology.closing(b < filters.threshold_multiotsu(b, 4)[1], morphology.disk(3))
    cell = central(morphology.remove_small_objects(cell, max_size=1999))
    nucleus = cell & central(grey < filters.threshold_multiotsu(grey, 3)[0])
    io.imsave(out / f"{path.name}.png", np.uint8(128 * cell + 127 * nucleus), check_contrast=False)
    if not nucleus.any() or nucleus.sum() == cell.sum():
        return {}
    region = regionprops(nucleus.astype(np.uint8))[0]
    shape = (
        "area",
        "perimeter",
        "solidity",
        "eccentricity",
        "axis_minor_length",
        "axis_major_length",
    )
    row = {name: region[name] for name in shape}
    for name, part in (("nucleus", nucleus), ("cytoplasm", cell & ~nucleus)):
        row |= {f"{name}_mean": b[part].mean(), f"{name}_sd": b[part].std()}
    for channel in range(3):
        plane = np.where(cell, pixels[..., channel] // 8, 32)
        matrix = feature.graycomatrix(plane, [1], np.arange(4) * np.pi / 4, 33, symmetric=True)
        pooled = matrix[:32, :32].sum(axis=3, keepdims=True)
        for name in ("contrast", "correlation", "ASM", "homogeneity", "mean", "variance"):
            row[f"{name}_{channel}"] = feature.graycoprops(pooled, name).item()
    return row


def script(images: Path, out: Path, mapper: Callable = map) -> None:
    rows = mapper(partial(script_row, out=out), find_images(images))
    pd.DataFrame(list(rows)).to_csv(out / "features.csv")


def pooled_script(images: Path, out: Path) -> None:
    with multiprocessing.get_context("spawn").Pool() as pool:
        script(images, out, pool.map)


def speed(root: Path, count: int) -> None:
    paths = find_images(root)[:count]
    contenders = {"measure": measure, "script": script, "script on every core": pooled_script}
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    with tempfile.TemporaryDirectory() as scratch:
        images = Path(tempfile.mkdtemp(dir=scratch))
        for number, path in enumerate(paths):
            shutil.copy(path, images / f"{number}{path.suffix}")
        for _ in range(3):
            for name, run in contenders.items():
                # Or only the first `measure` would pay for starting its processes.
                get_reusable_executor().shutdown()
                start = time.perf_counter()
                run(images, Path(tempfile.mkdtemp(dir=scratch)))
                seconds[name].append(time.perf_counter() - start)
    ours = statistics.median(seconds["measure"])
    for name, times in seconds.items():
        median = statistics.median(times)
        print(f"{name:22}{len(paths) / median:7.1f} images/s  {median / ours:5.1f} x our time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("dice", "speed"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=600)
    options = parser.parse_args()
    if options.what == "dice":
        dice(options.folder)
    else:
        speed(options.folder, options.count)


if __name__ == "__main__":
    main()

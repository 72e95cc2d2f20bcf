"""Trains the built-in model from a random start.

    python -m leukemia_tf.pretraining.builtin DATA WORK leukemia_tf/shipped/builtin

DATA holds pbc_large, lmu_large, lmu and bccd: see leukemia_tf/shipped/builtin.md. WORK gets the
training images and the run.
"""

import argparse
import collections
import dataclasses
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image
from scipy import linalg

import leukemia_tf
from leukemia_tf import work
from leukemia_tf.catalogue.images import read_image
from leukemia_tf.catalogue.listing import find_images
from leukemia_tf.catalogue.seen import Seen
from leukemia_tf.experiment.portable import write_portable
from leukemia_tf.features import masks, stain
from leukemia_tf.features.fields import central_outline
from leukemia_tf.pretraining.materials import density_of
from leukemia_tf.runs.folder import Run
from leukemia_tf.runs.tables import read_json, write_json
from leukemia_tf.storage import link_or_copy

_LMU = {
    "MYO": "blast",
    "NGS": "neutrophil",
    "EOS": "eosinophil",
    "LYT": "lymphocyte",
    "MON": "monocyte",
}
_LABS = {"pbc_large": "pbc", "lmu_large": "lmu", "lmu": "lmu", "bccd/cells": "bccd"}
# How many of a class from one lab are also shown in each other lab's look. Without this, "blast"
# comes to mean "a round cell from the one lab that has blasts".
_RESTAINED = {"blast": 700, "lymphocyte": 600, "monocyte": 400, "ig": 300}
_RESTAINED_OTHERS = 120
# A class that a lab has few of is repeated, or the network would hardly learn from that lab.
_FEWEST, _MOST_REPEATS = 120, 10
# How far each lab's pictures are blurred, in pixels.
_BLURS = {"pbc": (0.3, 0.6), "lmu": (0.5, 2.0), "bccd": (1.6, 2.6)}
# The lymphocytes at hand are all small, and the blasts large. In leukemia either may be both.
_RESIZED = {"lymphocyte": (1.15, 1.5), "blast": (0.7, 0.9)}
RECIPE = {
    "name": "builtin",
    "backbone": "smallresnet",
    "weights": "none",
    "image_size": 96,
    "epochs": 18,
    "batch_size": 64,
    "learning_rate": 4e-3,
    "views": 2,
    "views_below": 0.9,
    "split": "none",
    "patient_pattern": "none",
}
_MEASURED = "What the built-in model scores in other labs is on its card, shipped/builtin.md."


@dataclasses.dataclass(frozen=True)
class Look:
    """A lab's light, and the mean and covariance of its neutrophils' stained pixels."""

    light: np.ndarray
    moments: np.ndarray

    @classmethod
    def of(cls, paths: list[Path]) -> "Look":
        images = list(map(read_image, paths[:120]))
        stained = [
            density_of(p)[stain.nuclear_evidence(stain.optical_density(p)) > 0.03][::9]
            for p in images
        ]
        densities = np.concatenate(stained)
        light = np.median([stain.background_colour(pixels) for pixels in images], axis=0)
        return cls(light, densities.T @ densities / len(densities))

    def given_to(self, pixels: np.ndarray, own: "Look", blur: float) -> np.ndarray:
        """By the least change of densities that matches the moments (Pitié and Kokaram 2007)."""
        root = linalg.sqrtm(own.moments).real
        mixing = linalg.inv(root) @ linalg.sqrtm(root @ self.moments @ root).real @ linalg.inv(root)
        restained = (self.light + 24) * np.exp(-density_of(pixels) @ np.float32(mixing)) - 24
        return cv2.GaussianBlur(restained, (0, 0), blur).clip(0, 255).astype(np.uint8)


def resized_cell(pixels: np.ndarray, zoom: float) -> np.ndarray:
    """The white cell at another size, among red cells that keep theirs."""
    if (outline := central_outline(pixels)) is None:
        return pixels
    centre, size = outline.mean(axis=0), pixels.shape[1::-1]
    motion = cv2.getRotationMatrix2D(centre.tolist(), 0, zoom)
    moved = cv2.warpAffine(pixels, motion, size, borderMode=cv2.BORDER_REFLECT)
    old, new = (
        cv2.GaussianBlur(
            masks.polygon(centre + 1.08 * reach * (outline - centre), pixels.shape[:2]) * 1.0,
            (0, 0),
            1.5,
        )[..., None]
        for reach in (1, zoom)
    )
    emptied = pixels + old * (stain.background_colour(pixels) - pixels)
    return (emptied + new * (moved - emptied)).astype(np.uint8)


def gather(data: Path, images: Path) -> None:
    """Fills `images` with a folder a class."""
    cells = pd.DataFrame(
        [
            (
                path,
                lab,
                _LMU.get(path.parent.name, path.parent.name.lower()),
                folder.replace("/", "_"),
            )
            for folder, lab in _LABS.items()
            for path in find_images(data / folder)
        ],
        columns=["path", "lab", "label", "folder"],
    ).sample(frac=1, random_state=0)
    neutrophils = cells[cells.label == "neutrophil"].groupby("lab").path
    looks = {lab: Look.of(list(paths)) for lab, paths in neutrophils}
    by_kind = cells.groupby(["lab", "label"]).path
    cells["turn"] = by_kind.cumcount()
    cells["repeats"] = (_FEWEST // by_kind.transform("size")).clip(1, _MOST_REPEATS)

    def write(cell: pd.Series) -> None:
        (folder := images / cell.label).mkdir(parents=True, exist_ok=True)
        random = np.random.default_rng(cell.name)
        for repeat in range(cell.repeats):
            name = f"{cell.folder}-{cell.path.stem}-{repeat}"
            link_or_copy(cell.path, folder / f"{name}{cell.path.suffix}")
            if cell.turn >= _RESTAINED.get(cell.label, _RESTAINED_OTHERS):
                continue
            for lab, look in looks.items():
                pixels = read_image(cell.path)
                if cell.label in _RESIZED and (lab == cell.lab or random.random() < 0.35):
                    pixels = resized_cell(pixels, random.uniform(*_RESIZED[cell.label]))
                elif lab == cell.lab:
                    continue
                blur = 0.3 if lab == cell.lab else random.uniform(*_BLURS[lab])
                restained = Image.fromarray(look.given_to(pixels, looks[cell.lab], blur))
                restained.save(folder / f"{name}-as-{lab}.jpg", quality=92)

    collections.deque(work.in_threads(write, (cell for _, cell in cells.iterrows())), 0)


def ship(run: Run, out: Path) -> None:
    write_portable(run, out)
    shipped = Run.open(out)
    write_json(shipped.info | {"measured": _MEASURED}, out / "run.json")
    decision = shipped.model_dir / "decision.json"
    # Blasts are not found reliably enough in other labs to be counted unseen.
    trust = {"only_possible": ["blast"], "flags_smudges": True, "review_below": 0.9}
    # A blank image is most like a platelet's, so that class cannot pass unseen either.
    trust |= {"expects_cell": True, "catch_alls": ["basophil", "ig"]}
    write_json(read_json(decision) | trust, decision)
    for path in (shipped.model_dir / "seen").iterdir():
        seen = Seen.load(path)  # Its landmarks would be several times the model's size.
        dataclasses.replace(seen, landmarks=np.zeros_like(seen.landmarks)).save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "work", "out"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    if not (images := options.work / "images").exists():
        gather(options.data, images)
    run = leukemia_tf.train(images, options.work / "run", "robust", light=True, **RECIPE)
    ship(Run.open(run), options.out)


if __name__ == "__main__":
    main()

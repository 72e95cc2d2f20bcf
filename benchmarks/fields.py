"""The cell finder on real fields that it was not trained on.

    python benchmarks/fields.py DATA

DATA holds bccd, dark_fields and eyepiece, and may hold all_fields and hopkins. The centres in
leukemic_centres.csv are model-labelled: proposed by the finder, and corrected by a vision model.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from leukemia_tf.catalogue.images import UnreadableImage, read_image
from leukemia_tf.features.fields import CUT, SMUDGED, find_white_cells, search_field
from leukemia_tf.pretraining.materials import boxed_fields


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


def f1(fields: list, name: str = "") -> float:
    started = time.monotonic()
    found = [find_white_cells(read_image(path)) for path, _ in fields]
    each = (time.monotonic() - started) / len(fields)
    hits = sum(matches(boxes, truth) for boxes, (_, truth) in zip(found, fields, strict=True))
    true, given = sum(len(truth) for _, truth in fields), sum(map(len, found))
    score = 2 * hits / (true + given)
    print(
        f"{name}: {hits} of {true} cells, with {given} boxes: F1 {score:.3f}, {each:.3f} s a field"
    )
    return score


def leukemic(root: Path) -> None:
    marked = pd.read_csv(Path(__file__).with_name("leukemic_centres.csv"))
    own = boxes = stray = 0
    for image, cells in marked.groupby("image"):
        found, centres = search_field(read_image(root / image)), cells[["x", "y"]].to_numpy()
        counted = found.boxes[found.set_aside == ""]
        holds = ((counted[:, None, :2] <= centres) & (centres <= counted[:, None, 2:])).all(axis=2)
        alone = holds[holds.sum(axis=1) == 1].any(axis=0)
        own += (alone & (cells["kind"] == "cell")).sum()
        boxes, stray = boxes + len(counted), stray + (~holds.any(axis=1)).sum()
    count = (marked["kind"] == "cell").sum()
    print(f"all_fields: {own} of {count} cells have their own box; {stray} of {boxes} hold none")


def smudges(root: Path) -> None:
    for kind in ("Smudge cells", "Blast, no lineage spec", "Lymphocyte", "Giant thrombocyte"):
        verdicts = []
        for path in sorted(root.rglob(f"{kind}/*.jpg"), key=lambda path: path.name[::-1])[:300]:
            try:
                found = search_field(read_image(path))
            except UnreadableImage:
                continue
            central = ((found.boxes[:, :2] < 180) & (found.boxes[:, 2:] > 180)).all(axis=1)
            verdicts.append((found.set_aside[central][0] or "counted") if central.any() else "none")
        shares = pd.Series(verdicts).value_counts(normalize=True)
        print(
            f"hopkins, {kind}:",
            *(f"{k} {shares.get(k, 0):.0%}" for k in ("counted", SMUDGED, CUT, "none")),
        )


if __name__ == "__main__":
    data = Path(sys.argv[1])
    for name in ("bccd", "dark_fields", "eyepiece"):
        f1(boxed_fields(data, name, held_out=True), name)
    if (data / "hopkins").exists():
        smudges(data / "hopkins")
    if (data / "all_fields").exists():
        leukemic(data / "all_fields")

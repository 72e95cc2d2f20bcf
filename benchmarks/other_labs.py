"""A model in labs that it did not learn from: as it is, and adapted with a few cells a class.

    python benchmarks/other_labs.py RUN DATA [--labs jtsc cellavision2 hopkins]

DATA holds wbc_masks and hopkins. A lab's score is its balanced accuracy over the classes with at
least five images, with all of the model's classes as possible answers.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import skimage.data

import leukemia_tf
from leukemia_tf.catalogue.catalogue import load_catalogue
from leukemia_tf.catalogue.spec import DataSpec
from leukemia_tf.evaluation.differential import is_unfamiliar
from leukemia_tf.evaluation.metrics import summarise
from leukemia_tf.methods.adapted import Inputs
from leukemia_tf.methods.correction import fit_correction
from leukemia_tf.records.loose import LooseImages

HOPKINS_TYPES = {
    "Blast, no lineage spec": "blast",
    "Segmented neutrophils": "neutrophil",
    "Band neutrophils": "neutrophil",
    "Lymphocyte": "lymphocyte",
    "Monocyte": "monocyte",
    "Eosinophils": "eosinophil",
    "Basophil": "basophil",
    "Erythroblast": "erythroblast",
    "Giant thrombocyte": "platelet",
    "Smudge cells": "smudge",
    **dict.fromkeys(("Metamyelocyte", "Myelocyte", "Promyelocyte"), "ig"),
}
DRAWS = 20
PHOTOGRAPHS = "astronaut coffee chelsea rocket retina hubble_deep_field camera coins brick grass"


def not_blood():
    """By kind: whole pictures and random crops of them, flat colours, and noise."""
    random = np.random.default_rng(1)

    def crops(name, count):
        image = getattr(skimage.data, name)()
        image = np.dstack([image] * 3) if image.ndim == 2 else image
        yield image
        for side in (random.uniform(0.3, 0.8, count) * min(image.shape[:2])).astype(int):
            y, x = (random.integers(length - side) for length in image.shape[:2])
            yield image[y : y + side, x : x + side]

    return {
        "blank": [np.full((300, 300, 3), c, np.uint8) for c in random.integers(0, 256, (20, 3))],
        "noise": [random.integers(0, 256, (n, n, 3), np.uint8) for n in range(100, 400, 15)],
        "photographs": [crop for name in PHOTOGRAPHS.split() for crop in crops(name, 5)],
        "tissue": list(crops("immunohistochemistry", 19)),
    }


def typed_cells(hopkins: Path) -> pd.DataFrame:
    paths = [path for path in sorted(hopkins.rglob("*.jpg")) if path.parent.name in HOPKINS_TYPES]
    whole = [path for path in paths if b"\xff\xd9" in path.read_bytes()[-4096:]]
    labels = [HOPKINS_TYPES[path.parent.name] for path in whole]
    return pd.DataFrame(
        {"path": whole, "label": labels, "group": [p.relative_to(hopkins).parts[1] for p in whole]}
    )


def cells_of(lab: str, data: Path) -> pd.DataFrame:
    if lab == "hopkins":
        return typed_cells(data / lab).sample(frac=1, random_state=0).groupby("label").head(150)
    catalogue = load_catalogue(DataSpec(str(data / "wbc_masks"), lab))
    return catalogue.table.assign(path=[catalogue.root / name for name in catalogue.table.image])


def balanced_accuracy(truth: np.ndarray, answers: np.ndarray) -> float:
    return pd.Series(truth == answers).groupby(truth).mean().mean()


def adapted(model, scores, targets: np.ndarray, each: int) -> str:
    """Each draw is scored on the cells that it did not take, so small classes are left out."""
    old, features = Inputs.of(model.decision).arrays(scores)
    carry, anchors = np.eye(len(model.classes), dtype="float32"), model.decision.novelty.references
    enough = np.flatnonzero(np.bincount(targets)[targets] >= each + 3)
    if len(set(targets[enough])) < 2:
        return f"{each} a class: too few cells"
    pairs = []
    for seed in range(DRAWS):
        taught = (
            pd.Series(enough).groupby(targets[enough]).sample(each, random_state=seed).to_numpy()
        )
        rest = np.setdiff1d(enough, taught)
        correction = fit_correction(old[taught], features[taught], targets[taught], carry, anchors)
        before, after = old[rest], correction(old[rest], features[rest])
        narrowed = np.where(np.isin(range(len(carry)), targets[taught]), after, -np.inf)
        pairs.append(
            [balanced_accuracy(targets[rest], x.argmax(axis=1)) for x in (before, after, narrowed)]
        )
    text = "{} a class: {:.1%} -> {:.1%}, or {:.1%} among those classes alone"
    return text.format(each, *np.mean(pairs, axis=0))


def score_lab(model, lab: str, cells: pd.DataFrame) -> float:
    smudges = cells[cells.label == "smudge"]
    cells = cells[
        cells.label.isin(model.classes) & (cells.groupby("label").label.transform("size") >= 5)
    ]
    images = LooseImages([leukemia_tf.read_image(path) for path in cells.path])
    scores = model.method.predict(images)
    rows = model.decision.answers(scores, images).assign(
        label=cells.label.to_numpy(), group=cells.group.to_numpy()
    )
    balanced, passed = (
        summarise(rows, model.classes, "")["balanced_accuracy"],
        rows[rows.review == 0],
    )
    print(
        f"{lab}: {len(rows)} cells, "
        + "{value:.1%} ({low:.1%} to {high:.1%}); ".format(**balanced)
        + f"{len(passed) / len(rows):.0%} not flagged, "
        + f"{(passed.label == passed.predicted).mean():.1%} of them right; "
        + f"unfamiliar as a whole: {is_unfamiliar(rows.reason)}"
    )
    print(pd.crosstab(rows.label, rows.predicted).to_string())
    if len(smudges):
        print(f"smudge cells flagged: {model.predict(list(smudges.path)).review.mean():.0%}")
    targets = pd.Index(model.classes).get_indexer(cells.label)
    print(*(adapted(model, scores, targets, each) for each in (5, 20)), sep="; ")
    return balanced["value"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("data", type=Path)
    parser.add_argument("--labs", nargs="+", default=["jtsc", "cellavision2", "hopkins"])
    options = parser.parse_args()
    model = leukemia_tf.load(options.run)
    scores = [score_lab(model, lab, cells_of(lab, options.data)) for lab in options.labs]
    print(f"mean of the labs: {np.mean(scores):.1%}")
    for kind, images in not_blood().items():
        print(f"{kind}: {model.predict(images).review.sum()} of {len(images)} flagged")


if __name__ == "__main__":
    main()

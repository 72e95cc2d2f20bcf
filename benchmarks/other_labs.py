"""Scores a run trained on PBC in four other labs, and on images that show no blood.

    python benchmarks/other_labs.py RUN DATA OUT [--labs jtsc bccd]

DATA holds wbc_masks/, bccd/cells/ and lmu/. A lab's score is its balanced accuracy over the classes
with at least five images, with all of the model's classes as possible answers.
"""

import argparse
import contextlib
import io
from pathlib import Path

import numpy as np
import pandas as pd
import skimage.data

import leukemia_tf
from leukemia_tf.catalogue.spec import DataSpec
from leukemia_tf.evaluation.metrics import score
from leukemia_tf.runs.folder import Run

LMU_CLASSES = ["EOS=eosinophil", "LYT=lymphocyte", "MON=monocyte", "NGS=neutrophil", "MYO="]
LABS = {
    "jtsc": ("wbc_masks", "jtsc", []),
    "bccd": ("bccd/cells", "folder", []),
    "cellavision2": ("wbc_masks", "cellavision2", []),
    "lmu": ("lmu", "aml_lmu", LMU_CLASSES),
}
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


def describe(name, predictions, classes):
    common = predictions[predictions.groupby("label")["label"].transform("size") >= 5]
    balanced = score(common, classes)["balanced_accuracy"]
    right = predictions["predicted"] == predictions["label"]
    unlike, answered = predictions["reason"].str.startswith("unlike"), predictions["review"] == 0
    print(
        f"{name:13} n={len(common):3} {balanced['value']:.1%} ({balanced['low']:.1%} to "
        f"{balanced['high']:.1%})  right but unlike {unlike[right].mean():.1%}  "
        f"answers {answered.mean():.0%}, of which right {right[answered].mean():.1%}",
        flush=True,
    )
    return balanced["value"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("run", "data", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--labs", nargs="+", default=list(LABS), choices=LABS)
    options = parser.parse_args()
    run, model = Run.open(options.run), leukemia_tf.load(options.run)
    from leukemia_tf.experiment.evaluate import evaluate

    if run.flags["split"] != "none":
        describe("own lab", run.predictions(), run.classes)
    scores = []
    for lab in options.labs:
        folder, dataset, class_map = LABS[lab]
        with contextlib.redirect_stdout(io.StringIO()):
            data = DataSpec(str(options.data / folder), dataset)
            evaluate(run, model, data, class_map, options.out / lab)
        predictions = Run.open(options.out / lab).predictions()
        scores.append(describe(lab, predictions, run.classes))
        print(pd.crosstab(predictions["label"], predictions["predicted"]).to_string())
    print(f"mean of the other labs: {np.mean(scores):.1%}")
    for kind, images in not_blood().items():
        unlike = model.predict(images)["reason"].str.startswith("unlike")
        print(f"{kind}: {unlike.sum()} of {len(images)} flagged as unlike")


if __name__ == "__main__":
    main()

"""What `auto` may choose among, and how it chooses: by out-of-fold answers in the training part."""

import dataclasses

import numpy as np
import pandas as pd

from leukemia_tf.framing.frames import Framing
from leukemia_tf.methods.embedder import Embedder
from leukemia_tf.methods.heads import Examples
from leukemia_tf.records.feed import even_sample
from leukemia_tf.records.image_set import ImageSet

SHRINKAGES = (0.05, 0.3)
_MOST_WHILE_CHOOSING = 6000
# How far the middle of the average image must differ from its rim, in grey levels.
_CENTRED_FROM = 20
_CURVE_DRAWS = 3


@dataclasses.dataclass(frozen=True)
class Candidate:
    embedder: Embedder
    part: str
    columns: slice
    shrinkage: float
    losses: np.ndarray
    balanced_accuracy: float

    def summary(self) -> dict[str, str | float]:
        return {
            "backbone": self.embedder.name,
            "framing": self.embedder.framing.kind,
            "features": self.part,
            "shrinkage": self.shrinkage,
            "loss": float(self.losses.mean()),
            "balanced_accuracy": self.balanced_accuracy,
        }


def framings_for(images: ImageSet) -> tuple[list[str], str]:
    """The framings worth trying, the likeliest first, and why."""
    sample = images.take(even_sample(images.targets, 64, 0))
    average = np.mean([tiles[0] for tiles in sample.framed(Framing(32))], axis=(0, 3))
    radius = np.hypot(*np.mgrid[:32, :32] - 15.5)
    if abs(average[radius < 4].mean() - average[radius > 14].mean()) >= _CENTRED_FROM:
        return ["centre"], "the images show one cell in their middle"
    return ["whole", "cell"], "the images have no cell that is always in their middle"


def candidates(embedder: Embedder, examples: Examples, seed: int) -> list[Candidate]:
    """The one that is likeliest to carry over to new smears comes first."""
    depths = embedder.depths
    width = examples.features.shape[1] // (depths + 1)
    last = (depths - 1) * width
    parts = {"the last layer around the centre": slice(last, last + width)}
    if depths > 1:
        # Early layers see texture, which tells cell types apart, and stain, which drifts.
        every = {"three depths around the centre": slice(0, last + width)}
        parts = parts | every if examples.patients is not None else every | parts
    if embedder.framing.kind == "whole":
        parts = {"the last layer, over the whole image": slice(last, None)} | parts
    sample, found = examples.take(even_sample(examples.targets, _MOST_WHILE_CHOOSING, seed)), []
    for part, columns in parts.items():
        narrowed = dataclasses.replace(sample, features=sample.features[:, columns])
        for shrinkage, logits in zip(
            SHRINKAGES, narrowed.out_of_fold(SHRINKAGES, seed), strict=True
        ):
            found.append(Candidate(embedder, part, columns, shrinkage, *sample.judged(logits)))
    return found


def choose(found: list[Candidate]) -> tuple[Candidate, str]:
    """The first, unless another's loss is lower by more than the standard error of the gain."""
    best = min(found, key=lambda candidate: candidate.losses.mean())
    gains = found[0].losses - best.losses
    if gains.mean() > gains.std() / np.sqrt(len(gains)):
        return best, f"it had the lowest loss of {len(found)} candidates"
    return found[0], f"none of {len(found) - 1} other candidates was clearly better"


def learning_curve(examples: Examples, shrinkage: float, seed: int) -> list[dict[str, float]]:
    """Balanced accuracy on the same held-out patients, as more of the others are learned from."""
    folds, random = examples.folds(seed), np.random.default_rng(seed)
    units = pd.factorize(examples.patients)[0]
    labels = examples.targets[np.unique(units, return_index=True)[1]]
    most = min(len(np.unique(units[fitted])) for fitted, _ in folds)
    counts = np.geomspace(min(2 * examples.classes, most), most, 6).round().astype(int)
    points = []
    for count in np.unique(counts).tolist():
        scores = []
        for _ in range(_CURVE_DRAWS):
            logits = np.zeros((len(units), examples.classes), np.float32)
            for fitted, held in folds:
                known = np.unique(units[fitted])
                drawn = known[even_sample(labels[known], count, int(random.integers(2**31)))]
                [head] = examples.take(np.flatnonzero(np.isin(units, drawn))).fit((shrinkage,))
                logits[held] = head(examples.features[held])
            scores.append(examples.judged(logits)[1])
        points.append(
            {"patients": count, "mean": np.mean(scores), "min": min(scores), "max": max(scores)}
        )
    return points

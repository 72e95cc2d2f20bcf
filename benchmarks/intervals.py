"""Scoring with intervals against a scikit-learn bootstrap loop, and how often intervals cover.

    python benchmarks/intervals.py [IMAGES]

The predictions are random numbers: no image or model is involved.
"""

import itertools
import statistics
import sys
import time

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn import metrics

from leukemia_tf.evaluation.formulas import Answers, Formulas
from leukemia_tf.evaluation.metrics import score, summarise
from leukemia_tf.evaluation.resampling import DRAWS, Resamples, percentile_interval

CLASSES = list("abcdefgh")
LOOP_DRAWS = 10
TRIALS = 1000
# The Beta distribution of a patient's share of right answers.
PATIENTS = {"a few fail": (1.8, 0.2), "all differ": (3, 1), "weak model": (1, 1)}
AVERAGED = ["balanced_accuracy", "accuracy", "roc_auc", "pr_auc"] + [
    f"{kind}_{rate}"
    for kind in ("macro", "weighted")
    for rate in ("precision", "recall", "specificity", "f1")
]


def predictions(images: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    truth, names = random.integers(len(CLASSES), size=images), np.array(CLASSES)
    logits = 2.5 * np.eye(len(CLASSES))[truth] + random.normal(size=(images, len(CLASSES)))
    probabilities = softmax(2.5 * logits, axis=1)
    return pd.DataFrame(probabilities, columns=[f"p_{name}" for name in CLASSES]).assign(
        image=np.arange(images).astype(str),
        group=np.arange(images).astype(str),
        fold=(np.arange(images) % 5).astype(str),
        label=names[truth],
        predicted=names[probabilities.argmax(axis=1)],
        confidence=probabilities.max(axis=1),
        review=0,
        patient="",
        source="",
        level="image-level",
        protocol="grouped",
    )


def loop(rows: pd.DataFrame) -> None:
    """What a careful user would write, for fewer metrics than `score` gives."""
    random = np.random.default_rng(0)
    truth, answer = (pd.Index(CLASSES).get_indexer(rows[name]) for name in ("label", "predicted"))
    probabilities = rows[[f"p_{name}" for name in CLASSES]].to_numpy()
    for _ in range(LOOP_DRAWS):
        pick = random.integers(len(rows), size=len(rows))
        metrics.precision_recall_fscore_support(truth[pick], answer[pick])
        metrics.cohen_kappa_score(truth[pick], answer[pick])
        metrics.roc_auc_score(truth[pick], probabilities[pick], multi_class="ovr")


def seconds(function, *arguments) -> float:
    times = []
    for _ in range(3):
        started = time.process_time()
        function(*arguments)
        times.append(time.process_time() - started)
    return statistics.median(times)


def coverage(patients: int, cells: int = 50) -> tuple[float, float]:
    """Of ours and of the plain percentile bootstrap, where patients average 90% and a few fail."""
    random, groups = np.random.default_rng(0), pd.Series(np.repeat(np.arange(patients), cells))
    ours = plain = 0
    for seed in range(TRIALS):
        right = random.random(len(groups)) < random.beta(1.8, 0.2, patients)[groups]
        interval = Resamples(groups, seed=seed).share(right, np.ones(len(groups), bool))
        ours += interval["low"] <= 0.9 <= interval["high"]
        each = right.reshape(patients, cells).mean(axis=1)
        low, high = np.quantile(random.choice(each, (DRAWS, patients)).mean(axis=1), [0.025, 0.975])
        plain += low <= 0.9 <= high
    return ours / TRIALS, plain / TRIALS


def by_class(patients: int, classes: int, kind: str, random: np.random.Generator) -> pd.DataFrame:
    """`patients` of each class, with 20 cells each. Some patients are far harder than others."""
    owners = np.repeat(np.arange(patients * classes), 20)
    truth, names = owners % classes, np.array([f"c{index}" for index in range(classes)])
    right = random.random(len(owners)) < random.beta(*PATIENTS[kind], owners.max() + 1)[owners]
    # A patient's mistakes all go one way.
    shift = random.integers(1, classes, owners.max() + 1)[owners] * ~right
    logits = 4 * np.eye(classes)[(truth + shift) % classes] + random.random((len(owners), classes))
    probabilities = softmax(logits + np.eye(classes)[truth] * random.random((len(owners), 1)), 1)
    return pd.DataFrame(probabilities, columns=[f"p_{name}" for name in names]).assign(
        image="",
        group=owners,
        label=names[truth],
        predicted=names[probabilities.argmax(axis=1)],
        confidence=probabilities.max(axis=1),
    )


def averaged_coverage(
    classes: int, kind: str, patients: int = 1, trials: int = 300
) -> dict[str, float]:
    """How often each averaged metric's interval holds its value in a large population."""
    random, names = np.random.default_rng(classes), [f"c{index}" for index in range(classes)]
    truth = summarise(by_class(6000 // classes, classes, kind, random), names, "", draws=0)
    held = dict.fromkeys(AVERAGED, 0.0)
    for _ in range(trials):
        rows = by_class(patients, classes, kind, random)
        draws = Formulas(Answers.of(rows, names), Resamples(rows["group"], 1000)).overall("")
        for name in AVERAGED:
            interval = percentile_interval(draws[name])
            held[name] += (interval["low"] <= truth[name]["value"] <= interval["high"]) / trials
    return held


if __name__ == "__main__":
    rows = predictions(int(sys.argv[1]) if sys.argv[1:] else 2000)
    ours, theirs = seconds(score, rows, CLASSES), seconds(loop, rows) * DRAWS / LOOP_DRAWS
    print(f"{len(rows):,} images, CPU time: score {ours:.2f} s; a loop of {DRAWS:,} draws")
    print(f"{theirs:.0f} s (scaled up from {LOOP_DRAWS}): {theirs / ours:.0f}x")
    for patients in (5, 10, 20, 70):
        print("{} patients: ours covers {:.1%}, plain {:.1%}".format(patients, *coverage(patients)))
    print("The least covered of the averaged metrics, and balanced accuracy:")
    for each, classes, kind in itertools.product((1, 3), (2, 3, 5, 8, 20), PATIENTS):
        held = averaged_coverage(classes, kind, each)
        least = min(held, key=held.__getitem__)
        print(
            f"{classes} classes, {each} patients each, {kind}: {least} {held[least]:.1%}, "
            f"{held['balanced_accuracy']:.1%}"
        )

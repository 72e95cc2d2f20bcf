"""A whole run that needs no data and no weights."""

from pathlib import Path

from leukemia_tf import cache
from leukemia_tf.catalogue.synthetic import PATIENT_PATTERN, write_smears
from leukemia_tf.experiment.loop import run_experiment
from leukemia_tf.runs.flagfiles import resolve


def run_demo(out: Path) -> None:
    """Draws smears of twelve patients, and scores a small 3SNet on the ones it never saw."""
    request = resolve(
        "3snet",
        images=cache.made(cache.place("synthetic_smears"), write_smears),
        patient_pattern=PATIENT_PATTERN,
        positive_class="blast",
        split="holdout",
        image_size=64,
        epochs=8,
        batch_size=16,
    )
    run_experiment(request, out, out / "members", synthetic=True)

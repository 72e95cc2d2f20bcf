"""Which images and patients a model has learned from, through every run that it descends from."""

import shutil
from pathlib import Path

import numpy as np

from leukemia_tf.catalogue.catalogue import Catalogue
from leukemia_tf.catalogue.seen import find_seen, save_seen
from leukemia_tf.catalogue.spec import some
from leukemia_tf.catalogue.splits import Fold
from leukemia_tf.errors import UserError
from leukemia_tf.runs.folder import Run


def save(catalogue: Catalogue, fold: Fold, folder: Path, sources: list[Path]) -> None:
    """Writes seen/0.npz for this fit, and then what the fold folders in `sources` have seen."""
    (folder / "seen").mkdir(exist_ok=True)
    save_seen(catalogue, np.union1d(fold.train, fold.validation), folder / "seen" / "0.npz")
    inherited = {file.read_bytes(): file for source in sources for file in _files(source)}
    for number, file in enumerate(inherited.values(), start=1):
        shutil.copyfile(file, folder / "seen" / f"{number}.npz")


def seen_by(run: Run, catalogue: Catalogue) -> dict[int, str]:
    """The catalogue's rows that the run's model has learned from, each with how."""
    return {
        row: why
        for file in _files(run.model_dir)
        for row, why in find_seen(catalogue, file).items()
    }


def parent(init_from: str, catalogue: Catalogue, folds: list[Fold]) -> Run | None:
    """The run to adapt, which must not have learned from any image that will be tested."""
    if not init_from:
        return None
    run = Run.open(init_from)
    if not run.finished:
        raise UserError(f"--init_from={init_from}: that run is unfinished.")
    tested = np.concatenate([fold.test for fold in folds])
    if leaked := sorted(set(tested) & set(seen_by(run, catalogue))):
        raise UserError(
            f"--init_from={init_from} has already learned from {len(leaked):,} images that would "
            f"be tested: {some(catalogue.table['image'][leaked], 3)}. Remove them, or fit without "
            "scoring: --split=none."
        )
    return run


def _files(fold: Path) -> list[Path]:
    files = sorted((fold / "seen").glob("*.npz"))
    if not files:
        raise UserError(f"{fold / 'seen'} is missing, so leaks cannot be ruled out.")
    return files

"""Which images and patients a model has learned from, through every run that it descends from."""

from pathlib import Path

import numpy as np

from leukemia_tf.cache import digest
from leukemia_tf.catalogue.catalogue import Catalogue
from leukemia_tf.catalogue.seen import NAMESAKE, Seen, find_seen
from leukemia_tf.catalogue.splits import Fold
from leukemia_tf.errors import UserError, first_few
from leukemia_tf.runs.folder import Run
from leukemia_tf.runs.ownership import writing

NAMESAKE_REMEDY = (
    "If they are other people with the same ids, such as another lab's patient 1, give "
    "--ids_per_source, or name the lab in a source column on both sides."
)


def save(catalogue: Catalogue, fold: Fold, folder: Path, sources: list[tuple[Run, str]]) -> None:
    """Writes seen/0.npz for this fit, and then what these folds of other runs have seen."""
    found = [Seen.of(catalogue, np.union1d(fold.train, fold.validation))]
    found += [seen for run, name in sources for seen in records(run, run.fold_dir(name))]
    distinct = {digest(seen.hash.tolist(), seen.patients.tolist()): seen for seen in found}
    with writing(folder / "seen") as draft:
        draft.mkdir()
        for number, seen in enumerate(distinct.values()):
            seen.save(draft / f"{number}.npz")


def seen_by(run: Run, catalogue: Catalogue) -> dict[int, str]:
    """The catalogue's rows that the run's model has learned from, each with how."""
    names = {}
    if (run.path / "splits.csv").exists():
        names = dict(run.splits()[["hash", "image"]].to_numpy().tolist())
    return {
        row: why
        for seen in records(run, run.model_dir)
        for row, why in find_seen(catalogue, seen, names).items()
    }


def parent(init_from: str, catalogue: Catalogue, folds: list[Fold]) -> Run | None:
    """The run to adapt."""
    if not init_from:
        return None
    run = Run.open(init_from)
    if not run.finished:
        raise UserError(f"--init_from={init_from}: that run is unfinished.")
    return unseen(run, "--init_from", catalogue, folds)


def unseen(run: Run, flag: str, catalogue: Catalogue, folds: list[Fold]) -> Run:
    """`run`, which must not have learned from any image that will be tested."""
    tested = np.concatenate([fold.test for fold in folds])
    seen = seen_by(run, catalogue) if len(tested) else {}
    if leaked := sorted(set(tested) & set(seen)):
        remedy = f" {NAMESAKE_REMEDY}" if NAMESAKE in seen.values() else ""
        raise UserError(
            f"{flag}={run.address} has already learned from {len(leaked):,} images that would "
            f"be tested, or from their patients: {first_few(catalogue.table['image'][leaked], 3)}. "
            f"Remove them, or fit without scoring: --split=none.{remedy}"
        )
    return run


def records(run: Run, fold: Path) -> list[Seen]:
    files = sorted((fold / "seen").glob("*.npz"))
    if not files:
        raise UserError(f"{fold / 'seen'} is missing, so leaks cannot be ruled out.")
    return [Seen.load(file, run.flags["patient_pattern"]) for file in files]

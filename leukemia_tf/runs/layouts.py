"""The names that each tool may write into its `--out`.

A name is a regular expression for each part of its path, and `**` stands for all that lies below.
"""

import contextlib
import csv
import json
from collections.abc import Callable
from pathlib import Path

from leukemia_tf.storage import COMPLETE

# For a folder in which a library makes files under new names, or which holds runs of their own.
_UNTOUCHED = "(?!)"
_FOLD = r"folds/(\d+|final)"
_STARTED = (r"run\.json", r"splits\.csv", r"audit\.json")
_FOLDS = (
    rf"{_FOLD}/({COMPLETE}|(decision|fit)\.json|(novelty|checkpoint)\.npz)",
    rf"{_FOLD}/(validation|predictions)\.csv",
    rf"{_FOLD}/seen/\d+\.npz",
    rf"{_FOLD}/model/**",
    rf"{_FOLD}/logs/{_UNTOUCHED}",
)
_ANSWERS = (r"run\.json", r"predictions\.csv", r"report\.html", r"pictures\.json", COMPLETE)
_PICTURES = r"pictures/\d+\.jpg"
_SCORES = (
    r"metrics\.json",
    r"tables/(metrics|by_(class|fold|source)|confusion|baselines|patient_metrics|patients)\.csv",
    r"tables/(review|worst_errors|published|stages|left_out)\.csv",
    r"figures/(confusion|curves|calibration)\.svg",
)
_COMPARISON = (r"comparison\.csv", r"report\.html")

# Folders of format 1 may come from before there was a ledger. Add new names to _SINCE.
_FORMAT_1 = {
    "train": (
        *_STARTED,
        *_FOLDS,
        *_ANSWERS,
        *_SCORES,
        _PICTURES,
        r"figures/(learning|importances_\d+)\.svg",
        "saved_model/1/**",
    ),
    "evaluate": (*_ANSWERS, *_SCORES, _PICTURES),
    "predict": (
        *_ANSWERS,
        _PICTURES,
        r"counts\.csv",
        r"tables/(answers|(field|patient)_counts|to_review|left_out)\.csv",
    ),
    "audit": (r"audit\.(json|html)",),
    "measure": (r"measure\.json", r"features\.csv", r"report\.html", "masks/**"),
    "compare": (
        *_COMPARISON,
        r"tables/(scores|by_class|differences|settings)\.csv",
        r"figures/differences\.svg",
    ),
    "study": (
        *_COMPARISON,
        r"tables/table_\d+(_(differences|protocol_gap|by_fold|by_class))?\.csv",
        r"figures/table_\d+\.svg",
        f"runs/{_UNTOUCHED}",
    ),
}
_PATIENTS = (r"patients\.csv", r"tables/wrong_patients\.csv")
_SINCE = {
    "train": (
        *_PATIENTS,
        rf"{_FOLD}/(patients\.csv|pooling\.(json|npz))",
        r"tables/candidates\.csv",
        r"figures/patients_learned\.svg",
    ),
    "evaluate": _PATIENTS,
    "predict": (r"(patients|set_aside)\.csv", r"tables/patients\.csv"),
    "compare": (r"figures/roc\.svg",),
}
LAYOUTS: dict[str, tuple[str, ...]] = {
    **{tool: names + _SINCE.get(tool, ()) for tool, names in _FORMAT_1.items()},
    # It only ever adds: the next free version, and the server's files where there are none.
    "export": (),
    "weights": (),
    # review.sqlite changes all the time, and tells by itself that it is ours.
    "review": (r"labels\.csv",),
}


def written_before_ledgers(
    out: Path, tool: str, find: Callable[[tuple[str, ...]], list[str]]
) -> list[str]:
    """The files that show themselves to be this tool's. `find` lists those of some names."""
    names = find(_FORMAT_1.get(tool, ()))
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        if tool == "audit":
            ours = "shortcuts" in _json(out / "audit.json") and not (out / "run.json").exists()
            return names if ours else []
        if tool in ("compare", "study"):
            return names if (out / f".{tool}").stat().st_size == 0 else []
        if tool == "measure" and (out / ".measure").stat().st_size == 0:
            with (out / "features.csv").open(encoding="utf-8", newline="") as file:
                images = [row["image"] for row in csv.DictReader(file)]
            masks = {
                f"masks/{name}.png" for image in images for name in (image, image.removeprefix("'"))
            }
            return [name for name in names if name in masks or not name.startswith("masks/")]
        info = _json(out / "run.json")
        if "format_version" not in info or info["kind"] != tool:
            return []
        if not all((out / "folds" / fold / COMPLETE).exists() for fold in info["folds"]):
            return find(_STARTED + _FOLDS)
        listed = _json(out / "pictures.json") if "pictures.json" in names else []
        unwritten = set(find((_PICTURES,))) - {picture["file"] for picture in listed}
        if not info["flags"].get("fields"):
            unwritten.add("counts.csv")
        return [name for name in names if name not in unwritten]
    return []


def _json(path: Path) -> dict:
    return json.loads(path.read_bytes())

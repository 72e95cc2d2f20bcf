"""Starts a run in its `--out` folder, unless the folder holds the results of another."""

import contextlib
import importlib.metadata
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from leukemia_tf import __version__
from leukemia_tf.errors import UserError
from leukemia_tf.runs import ownership
from leukemia_tf.runs.folder import FORMAT_VERSION, Run
from leukemia_tf.runs.ownership import Owner
from leukemia_tf.runs.tables import write_json
from leukemia_tf.storage import COMPLETE

Info = dict[str, Any]

_PACKAGES = (
    "tensorflow",
    "keras",
    "keras-cv",
    "keras-hub",
    "numpy",
    "scikit-learn",
    "scikit-image",
)


@contextlib.contextmanager
def claim(out: Path, tool: str, images: str | Path = "", *inputs: str | Path) -> Iterator[Owner]:
    """`ownership.claim`, after the refusals that have a plainer cause than a file in the way."""
    if images and Path(images).resolve() in (out.resolve(), *out.resolve().parents):
        raise UserError(
            f"--out={out} lies inside --images={images}, where its pictures would be read as "
            "data. Choose a folder outside it."
        )
    with ownership.claim(out, tool, [images, *inputs]) as owner:
        earlier = Run.open(out).kind if (out / "run.json").exists() else tool
        if earlier != tool:
            raise UserError(f"{out} holds the output of `{earlier}`. Choose another --out.")
        # A finished training writes nothing more, so its report may have been edited.
        if not (tool == "train" and is_finished(out)):
            owner.refuse_foreign_files()
        yield owner


def is_finished(out: Path, light: bool = False) -> bool:
    return (out / COMPLETE).exists() and (light or (out / "report.html").exists())


def holds_results(out: Path) -> bool:
    patterns = (COMPLETE, "folds/*/model", "folds/*/checkpoint.npz")
    return (out / "run.json").exists() and any(any(out.glob(pattern)) for pattern in patterns)


def start(owner: Owner, info: Info, identity: Callable[[Info], Info]) -> None:
    """Writes run.json, unless the folder holds other work.

    Two runs are the same if `identity` of their run.json is. A training then keeps what it has
    finished, and `predict` and `evaluate` begin again. An attempt that achieved nothing is
    replaced, so that a mistyped flag does not use up the folder.
    """
    _refuse_another(owner.out, info, identity)
    if info["kind"] == "train" and holds_results(owner.out):
        return
    owner.clear()
    packages = {name: importlib.metadata.version(name) for name in _PACKAGES}
    stamp = {"format_version": FORMAT_VERSION, "packages": {"leukemia_tf": __version__} | packages}
    write_json(stamp | info, owner.out / "run.json")


def finish(folder: Path) -> None:
    ownership.write_bytes(folder / COMPLETE, b"")


def start_derived(owner: Owner, run: Run | None, flags: Info, **info: Any) -> None:
    """`start` for the output of `predict` or `evaluate`. `run` is None for a served model."""
    start(owner, _derived(run, owner.tool, flags) | info, _derived_identity)


def check_derived(owner: Owner, run: Run | None, flags: Info) -> None:
    """Refuses, before any work, what `start_derived` would refuse after it."""
    _refuse_another(owner.out, _derived(run, owner.tool, flags), _derived_identity)


def _derived(run: Run | None, kind: str, flags: Info) -> Info:
    info: Info = {"classes": [], "positive_class": "", "protocol": "", "level": ""}
    info |= {"synthetic": False}
    if run:
        info = {key: run.info[key] for key in info}
    return info | {
        "kind": kind,
        "run": run.address if run else flags["server"],
        "flags": (run.flags if run else {}) | flags,
        "folds": [],
        "notes": [],
        "warnings": [],
    }


def _derived_identity(info: Info) -> Info:
    names = ("images", "dataset", "labels", "class_map", "fields")
    return {"--run": info["run"]} | {f"--{name}": info["flags"].get(name) for name in names}


def _refuse_another(out: Path, info: Info, identity: Callable[[Info], Info]) -> None:
    if not holds_results(out):
        return
    before, now = identity(Run.open(out).info), identity(info)
    changed = [
        f"{k}: {before[k]} there, {now[k]} now" for k in now if before.get(k, now[k]) != now[k]
    ]
    if changed:
        raise UserError(
            f"{out} holds a different run ({'; '.join(changed)}). Choose another --out."
        )

"""The folder that `train`, `evaluate` and `predict` write. docs/runs.md describes its files."""

import dataclasses
import functools
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from leukemia_tf.errors import UserError
from leukemia_tf.flags import shown_path
from leukemia_tf.runs.recipes import as_stored, recipe_of
from leukemia_tf.runs.request import Request
from leukemia_tf.runs.settings import Recipe
from leukemia_tf.runs.tables import read_csv, read_json
from leukemia_tf.storage import BUILTIN, COMPLETE, SHIPPED

FORMAT_VERSION = 2
EXPORTED = "assets.extra/run"
KINDS = ("train", "evaluate", "predict")
_FOLD_NAME = re.compile(r"[0-9]{1,6}|final")


@dataclasses.dataclass(frozen=True)
class Run:
    """A run folder, which may be a stranger's. `info` is its run.json."""

    path: Path
    info: dict[str, Any]

    @classmethod
    def open(cls, path: Path | str) -> "Run":
        """`path` may also be what `export` wrote, one version of that, or `builtin`."""
        path = SHIPPED / BUILTIN if str(path) == BUILTIN else Path(path)
        if not (path / "run.json").exists():
            versions = sorted(
                path.glob(f"[0-9]*/{EXPORTED}"), key=lambda run: run.parts[-3].zfill(20)
            )
            path = next(filter(Path.is_dir, [path / EXPORTED, *versions[::-1]]), path)
        file = path / "run.json"
        if not file.is_file():
            cause = "it holds no run.json" if path.is_dir() else "there is no such folder"
            raise UserError(f"{path} is not a run: {cause}. Name the --out folder of `train`.")
        info = read_json(file)
        _check_info(info, file)
        return cls(path, info)

    @property
    def kind(self) -> str:
        return self.info["kind"]

    @functools.cached_property
    def flags(self) -> dict[str, Any]:
        """Those that had an effect. Format 1 stored all."""
        stored = self.info["flags"]
        if "method" not in stored:
            return stored
        idle = Request.of(stored).idle
        return {name: value for name, value in as_stored(stored).items() if name not in idle}

    @property
    def recipe(self) -> Recipe:
        return recipe_of(self.flags)

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.info["classes"])

    @property
    def folds(self) -> tuple[str, ...]:
        return tuple(self.info["folds"])

    @property
    def address(self) -> str:
        """What `--run` takes for it."""
        return BUILTIN if self.path == SHIPPED / BUILTIN else str(self.path.resolve())

    @property
    def finished(self) -> bool:
        return (self.path / COMPLETE).is_file()

    @property
    def scored(self) -> bool:
        """Whether it tested labelled images, and so has metrics.json once finished."""
        return self.kind == "evaluate" or (self.kind == "train" and self.flags["split"] != "none")

    @property
    def served(self) -> bool:
        """Whether the answers came from `predict --server`, which does not know the recipe."""
        return "method" not in self.flags

    @property
    def model_dir(self) -> Path:
        """The folder of the last fold, whose model is the run's model."""
        if not self.folds:
            raise UserError(
                f"{self.path} is the output of `{self.kind}` and holds no model. "
                "Name the --out folder of `train`."
            )
        return self.fold_dir(self.folds[-1])

    def flag_text(self, name: str) -> str:
        """A flag's value as a command line would give it, but for the folders above a path."""
        value = self.flags.get(name, "")
        return ",".join(map(shown_path, value if isinstance(value, list) else [str(value)]))

    def fold_dir(self, name: str) -> Path:
        if name not in self.folds:
            raise UserError(f"{self.path} has no fold {name!r}, only {', '.join(self.folds)}.")
        return self.path / "folds" / name

    def predictions(self) -> pd.DataFrame:
        if not (self.path / "predictions.csv").is_file():
            unscored = self.flags.get("split") == "none"
            cause = "--split=none tests no image" if unscored else "the run did not finish"
            raise UserError(f"{self.path} has no predictions.csv: {cause}.")
        columns = ["image", "label", "patient", "source", "predicted", "confidence", "review"]
        return self._table("predictions.csv", columns + [f"p_{name}" for name in self.classes])

    def patients(self) -> pd.DataFrame | None:
        """None unless the label belongs to the patient."""
        if not (self.path / "patients.csv").is_file():
            return None
        return self._table("patients.csv", ["patient", "label", "images", "predicted", "review"])

    def splits(self) -> pd.DataFrame:
        return self._table("splits.csv", ["image", "hash", "group", "outer"])

    def metrics(self) -> dict[str, Any]:
        return read_json(self.path / "metrics.json")

    def optional(self, name: str) -> Any:
        """The JSON file `name` inside the run, or None if this run has none."""
        return read_json(self.path / name) if (self.path / name).is_file() else None

    def _table(self, name: str, columns: Iterable[str]) -> pd.DataFrame:
        table = read_csv(self.path / name)
        if missing := [column for column in columns if column not in table]:
            raise UserError(f"{self.path / name} lacks the columns {', '.join(missing)}.")
        return table


def _check_info(info: Any, file: Path) -> None:
    version = info.get("format_version") if isinstance(info, dict) else None
    if not isinstance(version, int) or version < 1:
        raise UserError(f"{file} was not written by leukemia-tf: it has no format_version.")
    if version > FORMAT_VERSION:
        raise UserError(
            f"{file} has format {version}, and this leukemia-tf reads up to {FORMAT_VERSION}. "
            "Upgrade leukemia-tf."
        )
    valid = {
        "kind": info.get("kind") in KINDS,
        "flags": isinstance(info.get("flags"), dict),
        "classes": _is_names(info.get("classes")),
        # Fold names become paths.
        "folds": _is_names(info.get("folds")) and all(map(_FOLD_NAME.fullmatch, info["folds"])),
    }
    if broken := [key for key, ok in valid.items() if not ok]:
        raise UserError(f"{file} is damaged: {', '.join(broken)} is missing or not valid.")


def _is_names(value: Any) -> bool:
    is_text = isinstance(value, list) and all(isinstance(name, str) for name in value)
    return is_text and len(set(value)) == len(value)

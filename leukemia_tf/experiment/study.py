"""A study: every run of a grid, each trained once, and their tables."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from leukemia_tf.cache import digest
from leukemia_tf.catalogue.catalogue import load_catalogue
from leukemia_tf.catalogue.splits import make_folds
from leukemia_tf.errors import UserError
from leukemia_tf.experiment import api
from leukemia_tf.experiment.grid import expand
from leukemia_tf.flags import shown_path
from leukemia_tf.reports.study_report import FORMS, Entry, write_study
from leukemia_tf.runs import output
from leukemia_tf.runs.flagfiles import refuse_unused, resolve_leniently
from leukemia_tf.runs.folder import Run
from leukemia_tf.runs.recipes import TransferRecipe
from leukemia_tf.runs.request import Request
from leukemia_tf.runs.settings import Combined


@dataclasses.dataclass(frozen=True)
class Trial:
    """One run: what the grid sets, all that `train` is given, and what that resolves to."""

    settings: dict[str, str]
    flags: dict[str, Any]
    request: Request


@dataclasses.dataclass(frozen=True)
class Row:
    title: str
    settings: dict[str, str]
    repeats: list[Trial]


def plan(grid: list[str], overrides: Mapping[str, object]) -> tuple[list[Row], list[str]]:
    """The rows of the tables, and notes. Each flag goes to the runs that use it."""
    lines, notes = expand(grid, overrides)
    rows: dict[tuple[str, frozenset], Row] = {}
    unused: dict[str, str] = {}
    used: set[str] = set()
    for line in lines:
        for seeds in line.repeats:
            trial, idle = _trial(line.settings | seeds, overrides)
            unused, used = unused | idle, used | trial.request.flags.keys()
            settings = {name: text for name, text in line.settings.items() if name not in idle}
            key = line.title, frozenset(settings.items())
            repeats = rows.setdefault(key, Row(line.title, settings, [])).repeats
            if trial not in repeats:
                repeats.append(trial)
    refuse_unused({k: who for k, who in unused.items() if k not in used}, "every run of this study")
    return list(rows.values()), notes


def run_study(grid: list[str], overrides: dict[str, object], out: Path, table: str = "") -> Path:
    """Trains what `out` still lacks of the grid, and returns the path of the study's report.

    `overrides` are flags of `train` for every run; they win over the grid. `table` is one of FORMS.
    """
    out, table = Path(out), table or "plain"
    if table not in FORMS:
        raise UserError(f"--table={table}: choose from {', '.join(FORMS)}.")
    # Every line is checked now, and not hours into the study.
    rows, notes = plan(grid, overrides)
    trials = [trial for row in rows for trial in row.repeats]
    data = trials[0].request.data
    if not all(trial.request.data.images for trial in trials):
        raise UserError("--images is needed: name a folder.")
    for note in notes:
        print(note, flush=True)
    with output.claim(out, "study", data.images, data.labels) as owner:
        _check_splits([trial.request for trial in trials])
        api.start_tensorflow()
        from leukemia_tf.experiment.weights import check_weights

        folders = _Folders(out / "runs", {name for trial in trials for name in trial.settings})
        # A run that several tables show is trained once.
        distinct = {folders.of(trial): trial for trial in trials}
        unfinished = [t for folder, t in distinct.items() if not output.is_finished(folder, True)]
        check_weights(each for trial in unfinished for each in trial.request.recipe.backbones())
        reported = {folders.of(row.repeats[0]) for row in rows}
        for number, (folder, trial) in enumerate(distinct.items(), 1):
            print(f"Run {number:,} of {len(distinct):,}: {folder}", flush=True)
            light, members_dir = folder not in reported, folders.of_members(trial.request)
            api.train(out=folder, members_dir=members_dir, light=light, **trial.flags)
        entries = [
            Entry(row.title, _shown(row.settings), [Run.open(folders.of(t)) for t in row.repeats])
            for row in rows
        ]
        owner.clear()
        return write_study(entries, out, table, notes)


class _Folders:
    """Where each run goes. One that is there already is known by its flags, whatever its name."""

    def __init__(self, root: Path, varied: set[str]) -> None:
        self._root, self._varied = root, varied - {"name"}
        self._runs: dict[str, Path] = {}
        self._families: dict[str, Path] = {}
        files = sorted([*root.glob("*/run.json"), *root.glob("networks-*/*/run.json")])
        for run in sorted((Run.open(file.parent) for file in files), key=lambda run: run.finished):
            request = Request.of(run.flags)
            self._runs[self._key(request)] = run.path
            if run.path.parent != root:
                self._families[self._key(request, "backbone", "augment")] = run.path.parent

    def of(self, trial: Trial) -> Path:
        """A single network is put where an ensemble will look, so that it is trained only once."""
        from leukemia_tf.experiment.members import folder_name  # Imports TensorFlow.

        key, recipe = self._key(trial.request), trial.request.recipe
        if isinstance(recipe, TransferRecipe):
            name = folder_name("+".join([recipe.backbone, *recipe.augment]))
            return self._runs.setdefault(key, self._family(trial.request) / name)
        readable = folder_name("-".join(_shown(trial.settings).values()))[:80].lstrip(".")
        return self._runs.setdefault(key, self._root / f"{readable}-{key}")

    def of_members(self, request: Request) -> Path | None:
        from leukemia_tf.experiment.members import member_request

        if not isinstance(request.recipe, Combined):
            return None
        return self._family(member_request(request, request.recipe, "any+none"))

    def _family(self, request: Request) -> Path:
        key = self._key(request, "backbone", "augment")
        return self._families.setdefault(key, self._root / f"networks-{key}")

    def _key(self, request: Request, *without: str) -> str:
        flags = {k: v for k, v in request.identity(self._varied).items() if k not in without}
        return digest(json.dumps(flags, sort_keys=True))[:10]


def _shown(settings: dict[str, str]) -> dict[str, str]:
    return {name: ",".join(map(shown_path, text.split(","))) for name, text in settings.items()}


def _trial(
    settings: dict[str, str], overrides: Mapping[str, object]
) -> tuple[Trial, dict[str, str]]:
    """With the flags that it does not use."""
    flags: dict[str, Any] = {**settings, **overrides}
    try:
        request, idle = resolve_leniently(**flags)
    except UserError as error:
        described = " ".join(f"{name}={value}" for name, value in settings.items())
        raise UserError(f"In the study's run {described}: {error}") from error
    if request.split.split == "none":
        raise UserError("--split=none tests no image, so a study would have nothing to show.")
    settings, flags = (
        {k: v for k, v in given.items() if k not in idle} for given in (settings, flags)
    )
    return Trial(settings, flags, Request.of(request.flags)), idle


def _check_splits(requests: list[Request]) -> None:
    for data in dict.fromkeys(request.data for request in requests):
        catalogue = load_catalogue(data)
        for split in dict.fromkeys(request.split for request in requests if request.data == data):
            make_folds(catalogue, split)

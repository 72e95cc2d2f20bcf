"""A study: every run of a grid, each trained once, and their tables."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from leukemia_tf.catalogue.catalogue import load_catalogue
from leukemia_tf.catalogue.splits import make_folds
from leukemia_tf.errors import UserError
from leukemia_tf.experiment import api
from leukemia_tf.experiment.grid import expand
from leukemia_tf.reports.study_report import FORMS, Entry, write_study
from leukemia_tf.runs import output
from leukemia_tf.runs.folder import Run, shown_path
from leukemia_tf.runs.request import Request

# Unless the grid varies them, these do not name a run: a study outlives a move of its images.
_INCIDENTAL = ("images", "labels", "name", "strategy", "beam_pipeline_options")


@dataclasses.dataclass(frozen=True)
class _Trial:
    """One run: what the grid sets, all that `train` is given, and what that resolves to."""

    settings: dict[str, str]
    flags: dict[str, Any]
    request: Request

    def folders(self, root: Path) -> tuple[Path, Path]:
        """Its own folder, and that of its members.

        A single network that is exactly what an ensemble would train as a member is put where
        the ensemble will look, so whichever comes first trains it for both.
        """
        from leukemia_tf.experiment import members  # Imports TensorFlow.

        recipe = self.request.recipe
        networks = (
            root / f"networks-{self._digest(members.member_request(self.request, 'any+none'))}"
        )
        name = "+".join([recipe.backbone, *recipe.augment])
        if self._digest(members.member_request(self.request, name)) == self._digest(self.request):
            return networks / members.folder_name(name), networks
        readable = members.folder_name("-".join(self.settings.values()))[:80].lstrip(".")
        return root / f"{readable}-{self._digest(self.request)}", networks

    def _digest(self, request: Request) -> str:
        ignored = set(_INCIDENTAL) - (self.settings.keys() - {"name"})
        flags = {name: value for name, value in request.flags.items() if name not in ignored}
        return hashlib.sha256(json.dumps(flags, sort_keys=True).encode()).hexdigest()[:10]


def run_study(grid: list[str], overrides: dict[str, object], out: Path, table: str = "") -> Path:
    """Trains what `out` still lacks of the grid, and returns the path of the study's report.

    `overrides` are flags of `train` for every run; they win over the grid. `table` is one of FORMS.
    """
    out, table = Path(out), table or "plain"
    if table not in FORMS:
        raise UserError(f"--table={table}: choose from {', '.join(FORMS)}.")
    rows, notes = expand(grid, overrides)
    # Every line is checked now, and not hours into the study.
    trials = [[_trial(row.settings | seeds, overrides) for seeds in row.repeats] for row in rows]
    for note in notes:
        print(note, flush=True)

    data = trials[0][0].request.data
    with output.claim(out, "study", data.images, data.labels) as owner:
        _check_splits([trial.request for repeats in trials for trial in repeats])
        api.start_tensorflow()
        places = [[trial.folders(out / "runs") for trial in repeats] for repeats in trials]
        # A run that several tables show is trained once.
        distinct = {
            place: trial
            for repeats, row_places in zip(trials, places, strict=True)
            for trial, place in zip(repeats, row_places, strict=True)
        }
        reported = {row_places[0] for row_places in places}
        for number, (place, trial) in enumerate(distinct.items(), 1):
            folder, members_dir = place
            print(f"Run {number:,} of {len(distinct):,}: {folder}", flush=True)
            api.train(
                out=folder, members_dir=members_dir, light=place not in reported, **trial.flags
            )
        entries = [
            Entry(row.title, _shown(row.settings), [Run.open(folder) for folder, _ in row_places])
            for row, row_places in zip(rows, places, strict=True)
        ]
        owner.clear()
        return write_study(entries, out, table, notes)


def _shown(settings: dict[str, str]) -> dict[str, str]:
    return {name: ",".join(map(shown_path, text.split(","))) for name, text in settings.items()}


def _trial(settings: dict[str, str], overrides: Mapping[str, object]) -> _Trial:
    flags: dict[str, Any] = {**settings, **overrides}
    try:
        request = api.resolve(**flags)
    except UserError as error:
        described = " ".join(f"{name}={value}" for name, value in settings.items())
        raise UserError(f"In the study's run {described}: {error}") from error
    if not request.data.images:
        raise UserError("--images is needed: name a folder.")
    if request.split.split == "none":
        raise UserError("--split=none tests no image, so a study would have nothing to show.")
    return _Trial(settings, flags, request)


def _check_splits(requests: list[Request]) -> None:
    for data in dict.fromkeys(request.data for request in requests):
        catalogue = load_catalogue(data)
        for split in dict.fromkeys(request.split for request in requests if request.data == data):
            make_folds(catalogue, split)

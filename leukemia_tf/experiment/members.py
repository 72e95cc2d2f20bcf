"""The runs that an ensemble or a multilevel model combines."""

import dataclasses
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from leukemia_tf.errors import UserError
from leukemia_tf.experiment.model import Model
from leukemia_tf.methods.contract import Member
from leukemia_tf.runs.flagfiles import resolve
from leukemia_tf.runs.folder import Run
from leukemia_tf.runs.request import Request
from leukemia_tf.runs.settings import Combined
from leukemia_tf.runs.tables import read_json

# A member written as BACKBONE+AUGMENT is this recipe, with the settings that the whole passes on.
_MEMBER_RECIPE = "claro_single"


def runs(
    request: Request,
    info: dict[str, Any],
    folder: Path,
    train: Callable[[Request, Path], None],
) -> list[Run]:
    """Opens the members that are run folders, and has `train` make the others under `folder`."""
    recipe = request.recipe
    if not isinstance(recipe, Combined):
        return []
    existing = {
        name: _checked(Run.open(Path(name).expanduser()), info)
        for name in recipe.members
        if name not in recipe.to_train()
    }
    new = {name: member_request(request, recipe, name) for name in recipe.to_train()}
    for name, member in new.items():
        path = folder / folder_name(name)
        print(f"Member {name}: {path}", flush=True)
        train(member, path)
        existing[name] = Run.open(path)
    return [existing[name] for name in recipe.members]


def folder_name(text: str) -> str:
    return re.sub(r"[^\w.+-]+", "_", text)


def of_fold(run: Run, fold: str) -> Member:
    history = read_json(run.fold_dir(fold) / "fit.json")["history"]
    return Member(run.path.name, Model.load(run, fold).method, history)


def member_request(whole: Request, recipe: Combined, name: str) -> Request:
    backbone, *augment = name.split("+")
    shared = {key: getattr(recipe, key) for key in ("seed", "finder", *recipe.passed_on())}
    member = resolve(_MEMBER_RECIPE, name=name, backbone=backbone, augment=augment, **shared)
    return dataclasses.replace(whole, recipe=member.recipe)


def _checked(run: Run, info: dict[str, Any]) -> Run:
    """A member that trained on other folds has seen this run's test images."""
    if run.kind != "train" or not run.finished:
        raise UserError(f"--members: {run.path} is not a finished training.")
    for key, what in (("data_fingerprint", "images or labels"), ("split_fingerprint", "folds")):
        if run.info.get(key) != info[key]:
            raise UserError(
                f"--members: {run.path} was trained on other {what}, so it may have seen this "
                "run's test images. Train it with the same data flags, --split and --split_seed."
            )
    return run

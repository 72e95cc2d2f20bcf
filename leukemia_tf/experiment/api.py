"""The Python API. The tools call it too, so both do the same."""

from __future__ import annotations

import functools
import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leukemia_tf.errors import UserError
from leukemia_tf.runs.flagfiles import resolve
from leukemia_tf.storage import BUILTIN, COMPLETE

if TYPE_CHECKING:
    from leukemia_tf.experiment.model import Model
    from leukemia_tf.runs.folder import Run

__all__ = ["load", "resolve", "start_tensorflow", "train"]


@functools.cache
def start_tensorflow() -> None:
    """Imports TensorFlow without its start-up notices, which no setting of its own silences."""
    stderr = os.dup(2)
    with tempfile.TemporaryFile() as sink:
        os.dup2(sink.fileno(), 2)
        try:
            import tensorflow as tf
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
    tf.get_logger().setLevel("ERROR")
    tf.config.experimental.enable_tensor_float_32_execution(False)  # Scores are float32.
    if tf.config.list_physical_devices("GPU"):
        # One seed must give one result, and cuDNN's quickest kernels do not.
        tf.config.experimental.enable_op_determinism()


def train(
    images: str | os.PathLike = "",
    out: str | os.PathLike = "",
    recipe: str | os.PathLike | None = None,
    *,
    members_dir: str | os.PathLike | None = None,
    light: bool = False,
    **flags: Any,
) -> Path:
    """Trains and scores a recipe, as `leukemia-tf train` does, and returns the run's folder.

    The same call again resumes an unfinished run, and returns at once for a finished one.

    Args:
        recipe: a shipped recipe's name or a flagfile. Any flag of `train` overrides it.
        members_dir: where the members of an ensemble are trained; `out`/members by default.
        light: leave out the audit, the report and the SavedModel, for grids of many runs.
    """
    request = resolve(recipe, images=images or None, **flags)
    for name, value in (("images", request.data.images), ("out", out)):
        if not value:
            raise UserError(f"--{name} is needed: name a folder.")
    from leukemia_tf.catalogue.files import image_folder

    image_folder(request.data.images)
    start_tensorflow()
    from leukemia_tf.experiment.loop import run_experiment

    folder = Path(out).expanduser()
    run_experiment(request, folder, Path(members_dir or folder / "members"), light=light)
    return folder


def finished_run(run: str | os.PathLike) -> Run:
    from leukemia_tf.runs.folder import Run

    opened = Run.open(Path(run).expanduser())
    if not (opened.model_dir / COMPLETE).exists():
        raise UserError(f"{run} is unfinished. Run its `train` command again to resume it.")
    return opened


def load(run: str | os.PathLike = BUILTIN) -> Model:
    """The model of a finished run, of an export, or `builtin`. Loading runs no code from it."""
    opened = finished_run(run)
    start_tensorflow()
    from leukemia_tf.experiment.model import Model

    return Model.load(opened)

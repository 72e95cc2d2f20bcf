"""Each tool's flags, and the call that it makes. Imports wait until then, so --help is instant."""

import dataclasses
import os
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from absl import flags

from leukemia_tf.catalogue.spec import DataSpec
from leukemia_tf.cli import summary
from leukemia_tf.errors import UserError
from leukemia_tf.experiment import api
from leukemia_tf.flags import from_flags
from leukemia_tf.runs.flagfiles import SECTIONS, define_flags, given, parse, recipe_file
from leukemia_tf.runs.settings import Segmented
from leukemia_tf.storage import BUILTIN

_OWN_FLAGS: dict[str, tuple[Any, Any, str]] = {
    "out": (flags.DEFINE_string, "", "The folder to write."),
    "run": (
        flags.DEFINE_string,
        "",
        "The --out folder of a finished `train` or `export`; or builtin.",
    ),
    "recipe": (flags.DEFINE_string, "", "A shipped flagfile, such as 3snet or study_3snet."),
    "class_map": (flags.DEFINE_list, [], "LABEL=CLASS,...; LABEL= leaves that label out."),
    "explain": (flags.DEFINE_bool, False, "Show in the report what the answers rest on."),
    "server": (flags.DEFINE_string, "", "A TF Serving address, such as localhost:8501."),
    "grid": (flags.DEFINE_multi_string, [], "Runs to train: recipe=NAME flag=a|b. Repeatable."),
    "classes": (flags.DEFINE_list, [], "Your own classes, in place of the model's."),
    "port": (flags.DEFINE_integer, 0, "The port on 127.0.0.1. 0: any that is free."),
    "table": (flags.DEFINE_string, "", "The form of the study's table."),
}


@dataclasses.dataclass(frozen=True)
class Tool:
    """`sections` are dataclasses whose fields are flags: all of them, or `only` some."""

    summary: str
    usage: str
    run: Callable[..., None]
    required: tuple[str, ...] = ()
    own: tuple[str, ...] = ()
    sections: tuple[type, ...] = ()
    only: tuple[str, ...] = ()
    takes_arguments: bool = False

    def define(self, values: flags.FlagValues) -> None:
        define_flags(values, self.sections, self.only)
        for name in ("out", *self.own):
            define, default, text = _OWN_FLAGS[name]
            define(name, default, text, flag_values=values)


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _data(settings: dict[str, Any]) -> DataSpec:
    paths = {
        k: os.path.abspath(_path(settings[k])) for k in ("images", "labels") if settings.get(k)
    }
    return from_flags(DataSpec, settings | paths)


def _train(**settings: Any) -> None:
    summary.after_training(api.train(**settings))


def _demo(out: str = "runs/demo") -> None:
    api.start_tensorflow()
    from leukemia_tf.experiment.demo import NEW_PATIENT, run_demo

    predictions = run_demo(_path(out))
    print("A new patient:")
    summary.after_prediction(predictions, _path(out) / NEW_PATIENT)
    summary.after_training(_path(out))


def _audit(out: str, **settings: Any) -> None:
    data = _data(settings)
    from leukemia_tf.experiment.audit import run_audit

    summary.after_audit(data, run_audit(data, _path(out)))


def _evaluate(run: str, out: str, class_map: tuple[str, ...] = (), **settings: Any) -> None:
    data, model = _data(settings), api.load(run)
    from leukemia_tf.experiment.evaluate import evaluate
    from leukemia_tf.runs.folder import Run

    evaluate(Run.open(_path(run)), model, data, class_map, _path(out))
    summary.after_evaluation(_path(run), _path(out))


def _predict(out: str, run: str = "", server: str = "", **settings: Any) -> None:
    data = _data(settings)
    from leukemia_tf.experiment.predict import predict

    explain = settings.get("explain", False)
    predictions = predict(data, _path(out), os.path.expanduser(run), server, explain)
    summary.after_prediction(predictions, _path(out))


def _review(
    out: str, run: str = "", classes: tuple[str, ...] = (), port: int = 0, **settings: Any
) -> None:
    data = _data(settings)
    api.start_tensorflow()
    from leukemia_tf.catalogue.files import image_folder
    from leukemia_tf.review.server import serve

    image_folder(data.images)
    serve(data, api.finished_run(run or BUILTIN), _path(out), classes, port)
    words = f"--images={data.images}", f"--labels={_path(out) / 'labels.csv'}", "--out=DIR"
    print("Next:", shlex.join(["leukemia-tf", "train", *words]))


def _study_flags(recipe: str, filed: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """A recipe of `train` goes under the grid, where a study's own flags go over it."""
    shipped = flags.FlagValues()
    TOOLS["study"].define(shipped)
    parse(shipped, [f"--flagfile={recipe_file(recipe)}"] if recipe else [])
    under: dict[str, Any] = {"recipe": recipe} if recipe else {}
    if "method" in filed:
        under, filed = under | {"flagfile": filed}, {}
    return (given(shipped) if shipped["grid"].present else under) | filed | settings


def _study(out: str, flagfile: dict[str, Any], recipe: str = "", **settings: Any) -> None:
    settings = _study_flags(recipe, flagfile, settings)
    grid, table = settings.pop("grid", []), settings.pop("table", "")
    if not grid:
        raise UserError("A study needs --grid lines, or a file of them: --recipe=study_3snet.")
    from leukemia_tf.experiment.study import run_study

    summary.print_verdict(page := run_study(grid, settings, _path(out), table))
    summary.report(page)


def _weights(*backbones: str, out: str, recipe: str = "") -> None:
    if not backbones and not recipe:
        raise UserError("Name the backbones, or --recipe=NAME for those that it needs.")
    api.start_tensorflow()
    from leukemia_tf.experiment.study import plan
    from leukemia_tf.experiment.weights import fetch_weights

    if recipe:
        settings = _study_flags(recipe, {}, {})
        settings.pop("table", "")
        rows, _ = plan(settings.pop("grid", ["seed=0"]), settings)
        recipes = [row.repeats[0].request.recipe for row in rows]
        backbones += tuple(name for each in recipes for name, _, _ in each.backbones())
    fetch_weights(backbones, _path(out))
    print(f"Next: give --weights={_path(out)} to `train` or `study`.")


def _compare(*runs: str, out: str) -> None:
    from leukemia_tf.reports.comparison_report import write_comparison

    summary.after_comparison(write_comparison([_path(run) for run in runs], _path(out)))


def _measure(images: str, out: str, **settings: Any) -> None:
    from_flags(Segmented, settings), from_flags(DataSpec, settings)  # Refuses values out of range.
    api.start_tensorflow()
    from leukemia_tf.experiment.measure import measure

    gallery = measure(_path(images), _path(out), **settings)
    print(f"Measurements: {_path(out) / 'features.csv'}")
    summary.report(gallery)


def _export(run: str, out: str) -> None:
    model = api.load(run)
    from leukemia_tf.experiment.export import export
    from leukemia_tf.runs.folder import Run

    summary.after_export(export(Run.open(_path(run)), model, _path(out)))


_READING = ("images", "skip_bad", "bit_depth")
TOOLS = {
    "demo": Tool("Train and score a small model on synthetic smears.", "[--out=DIR]", _demo),
    "audit": Tool(
        "Find duplicates, leaks and shortcuts in a data set.",
        "--images=DIR --out=DIR",
        _audit,
        required=("images", "out"),
        sections=(DataSpec,),
    ),
    "train": Tool(
        "Train a recipe, and score it on images that it never saw.",
        "--images=DIR --out=DIR [--recipe=NAME]",
        _train,
        required=("images", "out"),
        own=("recipe",),
        sections=SECTIONS,
    ),
    "compare": Tool(
        "Compare runs that share their folds.",
        "RUN RUN... --out=DIR",
        _compare,
        required=("out",),
        takes_arguments=True,
    ),
    "study": Tool(
        "Train a grid of runs, and tabulate them.",
        "--flagfile=STUDY --images=DIR --out=DIR",
        _study,
        required=("images", "out"),
        own=("recipe", "grid", "table"),
        sections=SECTIONS,
    ),
    "evaluate": Tool(
        "Score a run on another data set.",
        "--run=DIR --images=DIR --out=DIR",
        _evaluate,
        required=("run", "images", "out"),
        own=("run", "class_map"),
        sections=(DataSpec,),
    ),
    "predict": Tool(
        "Classify cells, or count them in whole fields.",
        "--images=DIR --out=DIR [--run=DIR] [--fields]",
        _predict,
        required=("images", "out"),
        own=("run", "server", "explain"),
        sections=(DataSpec,),
        only=(*_READING, "patient_pattern", "fields"),
    ),
    "review": Tool(
        "Confirm and correct the labels of cells, in the browser.",
        "--images=DIR --out=DIR [--run=DIR] [--fields] [--labels=SHEET]",
        _review,
        required=("images", "out"),
        own=("run", "classes", "port"),
        sections=(DataSpec,),
        only=("images", "labels", "fields", "patient_pattern", "bit_depth"),
    ),
    "measure": Tool(
        "Segment cells and tabulate their features.",
        "--images=DIR --out=DIR",
        _measure,
        required=("images", "out"),
        sections=(DataSpec, Segmented),
        only=(*_READING, "segmenter"),
    ),
    "export": Tool(
        "Write a run's model as a TF Serving folder.",
        "--run=DIR --out=DIR",
        _export,
        required=("run", "out"),
        own=("run",),
    ),
    "weights": Tool(
        "Fetch pretrained backbones into a folder, for --weights.",
        "[BACKBONE...] [--recipe=NAME] --out=DIR",
        _weights,
        required=("out",),
        own=("recipe",),
        takes_arguments=True,
    ),
}

"""The loop over folds: split, fit, decide, score and report, the same for every method."""

import contextlib
import dataclasses
import gc
import hashlib
import time
import zlib
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd

from leukemia_tf.catalogue.catalogue import Catalogue, load_catalogue
from leukemia_tf.catalogue.identity import label_is_the_patients
from leukemia_tf.catalogue.splits import Fold, make_folds, split_table, split_warnings
from leukemia_tf.errors import UserError
from leukemia_tf.evaluation.audit import audit
from leukemia_tf.evaluation.metrics import score
from leukemia_tf.experiment import dataset, gallery, members, provenance, released
from leukemia_tf.experiment.description import describe
from leukemia_tf.experiment.model import Model
from leukemia_tf.experiment.weights import check_weights
from leukemia_tf.methods import hardware
from leukemia_tf.methods.contract import Context
from leukemia_tf.methods.decision import Decision
from leukemia_tf.methods.pooling import Pooling
from leukemia_tf.methods.registry import new_method
from leukemia_tf.methods.training import CHECKPOINT
from leukemia_tf.records.image_set import ImageSet
from leukemia_tf.reports.pictures import write_pictures
from leukemia_tf.reports.run_report import write_report
from leukemia_tf.runs import output, ownership
from leukemia_tf.runs.class_map import match_name
from leukemia_tf.runs.folder import Run
from leukemia_tf.runs.predictions import predictions_table
from leukemia_tf.runs.recipes import AdaptedRecipe
from leukemia_tf.runs.request import Request
from leukemia_tf.runs.settings import Combined
from leukemia_tf.runs.tables import read_csv, write_csv, write_json
from leukemia_tf.serving.saved_model import write_saved_model
from leukemia_tf.storage import BUILTIN, COMPLETE


@dataclasses.dataclass(frozen=True)
class _Experiment:
    request: Request
    catalogue: Catalogue
    images: ImageSet
    classes: tuple[str, ...]
    positive_class: str
    out: Path
    members: list[Run]
    parent: Run | None
    learned_from: list[Run]
    reported: str

    def context(self, fold: Fold) -> Context:
        seeds = np.random.SeedSequence([self.request.recipe.seed, zlib.crc32(fold.name.encode())])
        start = Model.load(self.parent) if self.parent else None
        return Context(
            fold=fold.name,
            seed=int(seeds.generate_state(1)[0] >> 1),
            folder=self.out / "folds" / fold.name,
            protocol=self.request.split.protocol,
            members=tuple(members.of_fold(run, fold.name) for run in self.members),
            reported=self.reported == fold.name,
            start=start.method if start else None,
            start_decision=start and start.decision,
        )

    def table(self, rows: np.ndarray, answers: pd.DataFrame, fold: Fold) -> pd.DataFrame:
        return predictions_table(
            self.catalogue.table.iloc[rows],
            answers,
            fold=fold.name,
            level=self.level,
            protocol=self.request.split.protocol,
        )

    @property
    def level(self) -> str:
        return _level(self.request, self.catalogue)


def run_experiment(
    request: Request, out: Path, members_dir: Path, light: bool = False, synthetic: bool = False
) -> None:
    """Fills `out` with a run. Whatever is already finished there is kept."""
    data, flags = request.data, request.flags
    chief = hardware.is_chief(hardware.distribution(flags.get("strategy", "default")))
    init_from = flags.get("init_from", "")
    inputs = data.images, data.labels, init_from, *flags.get("members", ())
    with output.claim(out, "train", *inputs) if chief else contextlib.nullcontext() as owner:
        catalogue = released.as_first_split(load_catalogue(data), out)
        request = released.with_first_finder(request, out)
        folds = _checked_folds(request, catalogue)
        splits = split_table(catalogue, folds)
        info = _info(request, catalogue, folds, splits)
        info["synthetic"] = synthetic
        parent = provenance.parent(init_from, catalogue, folds)
        learned_from = [parent] if parent else []
        if BUILTIN in flags.get("backbone", "").split(","):
            learned_from.append(
                provenance.unseen(Run.open(BUILTIN), "--backbone", catalogue, folds)
            )
        if not light:
            print("\n".join([describe(catalogue), *info["warnings"]]))
            print(f"Device: {info['device']}.", flush=True)
        if owner:
            output.start(owner, info, _identity)
            if output.is_finished(out, light):
                return
            if isinstance(request.recipe, Combined):
                check_weights(request.recipe.backbones())
            write_csv(splits, out / "splits.csv")
            if not light and not (out / "audit.json").exists():
                _write_audit(catalogue, out)

        def train_member(member: Request, folder: Path) -> None:
            run_experiment(member, folder, members_dir, light=True, synthetic=synthetic)

        experiment = _Experiment(
            request,
            catalogue,
            dataset.image_set(catalogue, info["classes"], info["unit"] == "patient"),
            tuple(info["classes"]),
            info["positive_class"],
            out,
            members.runs(request, info, members_dir, train_member),
            parent,
            learned_from,
            "" if light else folds[-1].name,
        )
        model = None
        for fold in folds:
            if not (out / "folds" / fold.name / COMPLETE).exists():
                if model:
                    model = None
                    _free_memory()
                model = _run_fold(experiment, fold, chief)
        if chief:
            _finish(experiment, Run.open(out), model, light)


def _checked_folds(request: Request, catalogue: Catalogue) -> list[Fold]:
    if len(catalogue.classes) < 2:
        raise UserError(
            f"{catalogue.root}: training needs two or more classes, and all "
            f"{len(catalogue.table):,} images are {catalogue.classes[0]}."
        )
    return make_folds(catalogue, request.split)


def _level(request: Request, catalogue: Catalogue) -> str:
    return "image-level" if request.split.protocol == "paper" else catalogue.level


def _classes(request: Request, catalogue: Catalogue) -> tuple[str, ...]:
    """An adapted model keeps the classes for which the new lab has no example."""
    if not isinstance(request.recipe, AdaptedRecipe) or not request.recipe.init_from:
        return catalogue.classes
    old = Run.open(request.recipe.init_from).classes
    return tuple(
        sorted(
            [*catalogue.classes, *(name for name in old if not match_name(name, catalogue.classes))]
        )
    )


def _info(
    request: Request, catalogue: Catalogue, folds: list[Fold], splits: pd.DataFrame
) -> dict[str, Any]:
    classes = _classes(request, catalogue)
    positive = dataset.positive_class(
        request.options.positive_class, catalogue.positive_class, classes
    )
    if request.recipe.target_sensitivity and not (positive and len(classes) == 2):
        raise UserError(
            "--target_sensitivity needs two classes, and --positive_class to name the disease. "
            f"The classes are {', '.join(classes)}."
        )
    by_patient = request.split.protocol != "paper" and label_is_the_patients(catalogue.table)
    return {
        "kind": "train",
        "flags": request.flags,
        "classes": list(classes),
        "positive_class": positive,
        "protocol": request.split.protocol,
        "level": _level(request, catalogue),
        "unit": "patient" if by_patient else "image",
        "folds": [fold.name for fold in folds],
        "data_fingerprint": catalogue.fingerprint,
        "split_fingerprint": hashlib.sha256(splits.to_csv(index=False).encode()).hexdigest(),
        "notes": catalogue.notes,
        "warnings": split_warnings(catalogue, folds) + _calibration_warnings(request, folds),
        "left_out": catalogue.left_out,
        "device": hardware.device(),
    }


def _calibration_warnings(request: Request, folds: list[Fold]) -> list[str]:
    fewest = min(len(fold.validation) for fold in folds)
    if fewest >= 10 or request.recipe.calibrates_out_of_fold:
        return []
    return [
        f"Inner validation has as few as {fewest} images, too few to justify high confidence. "
        "Expect many answers to be marked uncertain."
    ]


def _identity(info: dict[str, Any]) -> dict[str, Any]:
    flags = {f"--{k}": value for k, value in Request.of(info["flags"]).identity().items()}
    return flags | {
        "images and labels": info["data_fingerprint"][:12],
        "split": info["split_fingerprint"][:12],
    }


def _write_audit(catalogue: Catalogue, out: Path) -> None:
    result = audit(catalogue)
    write_json(result, out / "audit.json")
    for finding in result["findings"]:
        if finding["severity"] == "alarm":
            print(f"Audit: {finding['text']}", flush=True)


def _free_memory() -> None:
    """Graphs of the last fold's model sit in reference cycles, and would pile up."""
    keras.backend.clear_session(free_memory=False)
    gc.collect()


def _run_fold(experiment: _Experiment, fold: Fold, chief: bool) -> Model | None:
    started = time.monotonic()
    recipe, catalogue = experiment.request.recipe, experiment.catalogue
    context = experiment.context(fold)
    folder = context.folder
    folder.mkdir(parents=True, exist_ok=True)
    train, validation = map(experiment.images.take, (fold.train, fold.validation))

    method = new_method(recipe, experiment.classes)
    fit = method.fit(train, validation, context)
    if not chief:
        return None
    held_rows = fold.validation if fit.held_out is None else np.r_[fold.train, fold.validation]
    held_out, scores = experiment.images.take(held_rows), fit.held_out or method.predict(validation)
    decision = Decision.fit(method, train, held_out, scores, experiment.positive_class)
    if context.start_decision:
        decision = decision.inheriting(context.start_decision, train.joined(validation).targets)
    answers, pooling = decision.answers(scores, held_out), None
    if train.patients is not None:
        pooling = Pooling.fit(
            method, train.joined(validation), held_out, answers, experiment.positive_class
        )
    model = Model(method, decision, pooling)
    model.save(folder)
    sources = [(run, fold.name) for run in experiment.members]
    sources += [(run, run.folds[-1]) for run in experiment.learned_from]
    provenance.save(catalogue, fold, folder, sources)

    write_csv(experiment.table(held_rows, answers, fold), folder / "validation.csv")
    if len(fold.test):
        answers, embedding = model.answer(experiment.images.take(fold.test))
        predictions = experiment.table(fold.test, answers, fold)
        write_csv(predictions, folder / "predictions.csv")
        if pooling:
            write_csv(model.patients(predictions, embedding), folder / "patients.csv")
    about = {"seconds": time.monotonic() - started, "device": hardware.device()}
    write_json({"history": fit.history, "details": fit.details} | about, folder / "fit.json")
    if context.reported:
        for choice in fit.details.get("choices", ()):
            print(choice)
    output.finish(folder)
    ownership.remove(folder / CHECKPOINT)
    return model


def _gathered(run: Run, name: str, order: str) -> pd.DataFrame | None:
    """The folds' tables of that name, written as one. None unless each tested fold has one."""
    tested = [
        path.with_name(name)
        for fold in run.folds
        for path in run.fold_dir(fold).glob("predictions.csv")
    ]
    if not tested or not all(path.exists() for path in tested):
        return None
    table = pd.concat(map(read_csv, tested)).sort_values(order, kind="stable", ignore_index=True)
    write_csv(table, run.path / name)
    return table


def _finish(experiment: _Experiment, run: Run, last: Model | None, light: bool) -> None:
    def model_of(fold: str) -> Model:
        return last if last and fold == run.folds[-1] else Model.load(run, fold)

    predictions, patients = (
        _gathered(run, "predictions.csv", "image"),
        _gathered(run, "patients.csv", "patient"),
    )
    if predictions is not None:
        metrics = score(predictions, run.classes, experiment.positive_class, patients)
        write_json(metrics, run.path / "metrics.json")
    if not light:
        pictures = gallery.augmentation(experiment.request.recipe, experiment.images)
        if predictions is not None:
            pictures += gallery.mistakes(predictions, patients, experiment.images, model_of)
        last = model_of(run.folds[-1])
        write_pictures(run.path, pictures, last.method.explanation)
        served, target = last.method.serving_model(), run.path / "saved_model" / "1"
        if served and not target.exists():
            write_saved_model(served, last.decision, target, last.pooling)
        write_report(run.path)
    output.finish(run.path)

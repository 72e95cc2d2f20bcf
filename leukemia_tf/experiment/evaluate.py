"""Scores a finished run on images from elsewhere."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from leukemia_tf.catalogue.catalogue import load_catalogue
from leukemia_tf.catalogue.identity import label_is_the_patients
from leukemia_tf.catalogue.seen import NAMESAKE
from leukemia_tf.catalogue.spec import DataSpec
from leukemia_tf.errors import UserError, first_few
from leukemia_tf.evaluation.metrics import score
from leukemia_tf.experiment import dataset, gallery, provenance
from leukemia_tf.experiment.description import describe
from leukemia_tf.experiment.model import Model
from leukemia_tf.reports.pictures import write_pictures
from leukemia_tf.reports.run_report import write_report
from leukemia_tf.runs import output
from leukemia_tf.runs.class_map import map_classes
from leukemia_tf.runs.folder import Run
from leukemia_tf.runs.predictions import predictions_table
from leukemia_tf.runs.tables import write_csv, write_json


def evaluate(run: Run, model: Model, data: DataSpec, class_map: Sequence[str], out: Path) -> None:
    """Images and patients that the model has learned from are named and left out."""
    flags = dataclasses.asdict(data) | {"class_map": list(class_map)}
    with output.claim(out, "evaluate", data.images, data.labels, run.path) as owner:
        output.check_derived(owner, run, flags)
        catalogue = load_catalogue(data)
        mapping = map_classes(catalogue.classes, run.classes, class_map)
        table = catalogue.table.assign(label=catalogue.table["label"].map(mapping))
        seen = provenance.seen_by(run, catalogue)
        unmapped = table.index[table["label"] == ""]
        causes = dict.fromkeys(unmapped, "--class_map drops its class") | seen
        rows = np.setdiff1d(table.index, list(causes)).astype(int)
        remedy = f" {provenance.NAMESAKE_REMEDY}" if NAMESAKE in seen.values() else ""
        if not len(rows):
            raise UserError(
                f"{catalogue.root}: nothing is left to score. {len(seen):,} of its {len(table):,} "
                f"images were seen in training, and --class_map drops {len(unmapped):,}.{remedy}"
            )
        warnings = []
        if seen:
            warnings.append(
                f"{len(seen):,} images are left out because the model has learned from them or "
                f"from their patient: {first_few(table['image'][sorted(seen)])}.{remedy}"
            )
        print("\n".join([describe(catalogue), *warnings]), flush=True)
        left_out = [{"image": table["image"][row], "cause": why} for row, why in causes.items()]
        renamed = [f"{old} as {new}" for old, new in mapping.items() if new and old != new]
        # A model of cell types is scored by cell, even where each patient shows one type.
        of_cells = run.info["level"] == "patient-level" and run.info.get("unit") == "image"
        by_patient = label_is_the_patients(table.iloc[rows]) and not of_cells
        output.start_derived(
            owner,
            run,
            flags,
            level=catalogue.level,
            unit="patient" if by_patient else "image",
            data_fingerprint=catalogue.fingerprint,
            notes=catalogue.notes + ([f"Scored {', '.join(renamed)}."] if renamed else []),
            warnings=warnings,
            left_out=catalogue.left_out + left_out,
        )

        images = dataset.image_set(catalogue).take(rows)
        answers, embedding = model.answer(images)
        marks = {"level": catalogue.level, "protocol": run.info["protocol"]}
        predictions, patients = predictions_table(table.iloc[rows], answers, **marks), None
        write_csv(predictions, out / "predictions.csv")
        if by_patient:
            write_csv(patients := model.patients(predictions, embedding), out / "patients.csv")
        metrics = score(predictions, run.classes, run.info["positive_class"], patients)
        write_json(metrics, out / "metrics.json")
        pictures = gallery.mistakes(predictions, patients, images, lambda _: model)
        write_pictures(out, pictures, model.method.explanation)
        write_report(out)
        output.finish(out)
